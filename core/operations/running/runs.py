"""Starting and stopping runs, and reading what they did."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from core.datasets.reports import RunReport, run_report
from core.engine.records.log import LogLine, read_log
from core.engine.reports import ACCEPT, FRESH, RunStatus, StepReport, Trigger
from core.errors import RequestError
from core.operations.lookup import PipelineRef, find_pipeline, find_run, require_series
from core.operations.moments import require_order
from core.pipelines.definition import Document
from core.pipelines.library import SavedLibrary
from core.pipelines.saving import saved_document
from core.pipelines.schedule import DAY
from core.service import queue
from core.service.nodes.leases import recover_lost_runs
from core.service.outcome import UNFINISHED
from core.service.queue import stop_run as stop_run
from core.tables.window import Window
from core.workspace import Workspace
from store import pipelines, runs
from store.tables.runs import RunRow

MOST_RUNS = 10_000


@dataclass(frozen=True)
class Run:
    id: int
    pipeline_id: int | None
    pipeline: str | None
    """None for the preview of a pipeline that was never saved."""
    version: int
    trigger: Trigger
    status: RunStatus
    dry: bool
    stop_requested: bool
    window: Window | None
    host: str | None
    queued_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    seconds: float | None
    """How long it worked, once it has ended."""
    new: int
    changed: int
    unchanged: int
    rejected: int
    late_readings: int | None
    """How many readings a resync recovered."""
    error: str | None
    hint: str | None
    cause: str | None
    steps: tuple[StepReport, ...]

    @property
    def is_over(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def lacks_target(self) -> bool:
        """Then `new` counts the rows that its last steps gave, and none was written."""
        return bool(self.new) and not any(step.new for step in self.steps)

    @property
    def can_be_accepted(self) -> bool:
        """Whether it failed because it gave less than expected."""
        return not self.dry and f"--{ACCEPT}" in (self.hint or "")

    @property
    def report(self) -> RunReport:
        """What it did to a dataset or a project."""
        return run_report(step.notes for step in self.steps)


Progress = Callable[[Run], None]


def list_runs(
    workspace: Workspace,
    pipeline: PipelineRef | None = None,
    limit: int = 50,
    before: int | None = None,
    statuses: Collection[RunStatus] = (),
) -> list[Run]:
    """Newest first, for one pipeline or all. `before` is the id of the last run of the page before."""
    recover_lost_runs(workspace)
    with workspace.store.read() as db:
        pipeline_id = None if pipeline is None else find_pipeline(db, pipeline).id
        found = runs.latest(db, pipeline_id, min(limit, MOST_RUNS), before, statuses)
        return [describe(row, name) for row, name in found]


def get_run(workspace: Workspace, run_id: int) -> Run:
    recover_lost_runs(workspace)
    with workspace.store.read() as db:
        row = find_run(db, run_id)
        pipeline = pipelines.by_id(db, row.pipeline_id) if row.pipeline_id else None
        return describe(row, pipeline.name if pipeline else None)


def run_log(workspace: Workspace, run_id: int, offset: int = 0) -> tuple[list[LogLine], int]:
    """The lines from `offset` on, and the offset at which to go on."""
    return read_log(workspace.run_folder(run_id), offset)


def start_run(
    workspace: Workspace,
    pipeline: PipelineRef,
    trigger: Trigger = Trigger.MANUAL,
    window: Window | None = None,
    options: Mapping[str, Any] | None = None,
) -> Run:
    """Queue a run and leave it to the service. Raises `queue.Busy` if the same is queued or running."""
    return get_run(
        workspace, queue.queue_run(workspace, _id_of(workspace, pipeline), trigger, window, options)
    )


def start_or_join(workspace: Workspace, pipeline: PipelineRef) -> Run:
    """Queue a run, unless the schedule has just done so."""
    try:
        return start_run(workspace, pipeline)
    except queue.Busy as busy:
        return get_run(workspace, busy.run_id)


def start_accepting(workspace: Workspace, pipeline: PipelineRef, refused: Run | None = None) -> Run:
    """Queue a run that publishes what falls short of expectations, for the same window as the refused one."""
    if refused and refused.window and refused.trigger != Trigger.REPLAY:
        return start_run(workspace, pipeline, refused.trigger, refused.window, {ACCEPT: True})
    return start_run(workspace, pipeline, options={ACCEPT: True})


def start_dry_run(
    workspace: Workspace,
    pipeline: PipelineRef | None,
    draft: Document | None = None,
    row_limit: int | None = None,
    fresh: bool = False,
) -> Run:
    """Queue a run that writes and remembers nothing: of the saved pipeline, or of a draft as it was typed."""
    if draft is not None:
        from core.operations.authoring.editing import prepare_draft  # It imports the steps.

        draft = prepare_draft(workspace, pipeline, draft)
    pipeline_id = None if pipeline is None else _id_of(workspace, pipeline)
    options = {FRESH: True} if fresh else None
    return get_run(workspace, queue.queue_dry_run(workspace, pipeline_id, draft, row_limit, options))


def start_afresh(workspace: Workspace, dry_run: Run) -> Run:
    """Queue the same dry run again, with no saved page."""
    with workspace.store.read() as db:
        row = find_run(db, dry_run.id)
    return get_run(
        workspace, queue.queue_dry_run(workspace, row.pipeline_id, row.draft, row.row_limit, {FRESH: True})
    )


def run_to_end(
    workspace: Workspace,
    pipeline: PipelineRef,
    trigger: Trigger = Trigger.MANUAL,
    window: Window | None = None,
    progress: Progress | None = None,
    accept: bool = False,
) -> Run:
    """Queue a run and wait for it. If no service is alive, this process supervises it."""
    options = {ACCEPT: True} if accept else None
    try:
        run_id = queue.queue_run(workspace, _id_of(workspace, pipeline), trigger, window, options)
    except queue.Busy as busy:
        if busy.status != RunStatus.QUEUED:
            raise
        run_id = busy.run_id  # One that is queued already, perhaps by a dead service, serves as well.
    return wait_for(workspace, run_id, progress)


def wait_for(workspace: Workspace, run_id: int, progress: Progress | None = None) -> Run:
    """Ctrl+C stops the run, whoever supervises it."""
    from core.service.waiting import wait_for_run  # It imports the supervisor, which a list does without.

    try:
        wait_for_run(workspace, run_id, (lambda row: progress(describe(row, None))) if progress else None)
    except KeyboardInterrupt:
        stop_run(workspace, run_id)
        raise
    return get_run(workspace, run_id)


def stop_runs(workspace: Workspace, pipeline: PipelineRef) -> list[int]:
    """Ask its queued and running runs to stop, and give their ids."""
    return queue.stop_pipeline(workspace, _id_of(workspace, pipeline))


def resync_window(workspace: Workspace, pipeline: PipelineRef) -> Window:
    """The window of a resync by hand: as long as the nightly one, and ending now."""
    with workspace.store.read() as db:
        seconds = find_pipeline(db, pipeline).resync_seconds
    now = workspace.clock.now()
    return backfill_window(workspace, pipeline, now - (timedelta(seconds=seconds) if seconds else DAY), now)


def backfill_window(
    workspace: Workspace, pipeline: PipelineRef, since: datetime, until: datetime, series: Sequence[str] = ()
) -> Window:
    """The window to run with, once it is known that the pipeline can be asked for it."""
    from core.pipelines.graph import build_graph  # These import the steps.
    from core.pipelines.validation import read_definition, why_no_window

    require_order(since, until)
    if since > workspace.clock.now():
        raise RequestError("That range is in the future.", "Give one that has begun.")
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        nodes = build_graph(read_definition(saved_document(db, row)), SavedLibrary(db))
        if reason := why_no_window(nodes):
            raise RequestError(f"{row.name} cannot have a resync or a backfill: {reason}.")
        require_series(db, row, series)
    return Window(since, until, tuple(series))


def describe(row: RunRow, pipeline: str | None) -> Run:
    steps = tuple(StepReport(**stored) for stored in row.steps)
    worked = row.finished_at - row.started_at if row.finished_at and row.started_at else None
    late = sum(step.notes.get("late_readings", 0) for step in steps)
    return Run(
        id=row.id,
        pipeline_id=row.pipeline_id,
        pipeline=pipeline,
        version=row.version,
        trigger=Trigger(row.trigger),
        status=RunStatus(row.status),
        dry=row.dry,
        stop_requested=row.stop_requested,
        window=queue.window_of(row),
        host=row.host,
        queued_at=row.queued_at,
        started_at=row.started_at,
        finished_at=row.finished_at,
        seconds=None if worked is None else worked.total_seconds(),
        new=row.new,
        changed=row.changed,
        unchanged=row.unchanged,
        rejected=row.rejected,
        late_readings=late if row.trigger == Trigger.RESYNC else None,
        error=row.error,
        hint=row.hint,
        cause=row.cause,
        steps=steps,
    )


def _id_of(workspace: Workspace, pipeline: PipelineRef) -> int:
    with workspace.store.read() as db:
        return find_pipeline(db, pipeline).id
