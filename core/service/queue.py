"""Puts runs in the queue, and stops them."""

from collections.abc import Mapping
from typing import Any

from sqlmodel import Session

from core.activity import Subject, record
from core.engine.reports import ACCEPT, RunStatus, Trigger
from core.errors import Conflict, NotFound
from core.service.nodes.leases import recover_lost_runs
from core.service.nodes.presence import wake_supervisors
from core.service.outcome import UNFINISHED, Cutoff, record_ending
from core.tables.window import Window
from core.workspace import Workspace
from store import pipelines, runs
from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow

HOLD_HINT = "Remove those rows from the target, or accept them twice, and then use `pipedeck resume`."


class Busy(Conflict):
    """The pipeline already has a run, `run_id`, that does what was asked."""

    def __init__(self, pipeline: PipelineRow, run: RunRow) -> None:
        super().__init__(
            f"{pipeline.name} is already {run.status} (run {run.id}).",
            "Wait for that run to end, or stop it.",
        )
        self.run_id, self.status = run.id, RunStatus(run.status)


def queue_run(
    workspace: Workspace,
    pipeline_id: int,
    trigger: Trigger = Trigger.MANUAL,
    window: Window | None = None,
    options: Mapping[str, Any] | None = None,
) -> int:
    """Return the new run's id. A replay or one with a window waits its turn; asking twice for the same raises Busy."""
    recover_lost_runs(workspace)  # A run in the way may have died with its supervisor.
    with workspace.store.write() as db:
        pipeline = _pipeline(db, pipeline_id)
        if pipeline.hold:
            raise Conflict(f"{pipeline.name} is {pipeline.hold}.", HOLD_HINT)
        for other in runs.active(db, pipeline_id):
            if _purpose(other.trigger, window_of(other), other.options) == _purpose(trigger, window, options):
                raise Busy(pipeline, other)
        run = new_run(workspace, pipeline, trigger, window)
        run.options = dict(options or {})
        runs.add(db, run)
        action = "run" if trigger in (Trigger.MANUAL, Trigger.API) else trigger
        record(db, workspace, action, Subject.of(pipeline))
    wake_supervisors(workspace)
    return run.id


def queue_dry_run(
    workspace: Workspace,
    pipeline_id: int | None,
    draft: dict[str, Any] | None = None,
    row_limit: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> int:
    """Try a saved pipeline, or a checked draft of a saved or a new one. Nothing is written or remembered."""
    with workspace.store.write() as db:
        pipeline = None if pipeline_id is None else _pipeline(db, pipeline_id)
        run = new_run(workspace, pipeline, Trigger.MANUAL)
        run.dry, run.draft, run.row_limit = True, draft, row_limit
        run.options = dict(options or {})
        runs.add(db, run)
    wake_supervisors(workspace)
    return run.id


def stop_run(workspace: Workspace, run_id: int) -> bool:
    """Stop a queued run now, or have a running one ended by its supervisor. False if it was over."""
    recover_lost_runs(workspace)
    with workspace.store.write() as db:
        run = runs.by_id(db, run_id)
        if run is None or run.status not in UNFINISHED:
            return False
        if run.pipeline_id and not (run.dry or run.stop_requested):
            record(db, workspace, "stop", Subject.of(_pipeline(db, run.pipeline_id)), f"run {run.id}")
        run.stop_requested = True
        if run.status == RunStatus.QUEUED:
            record_ending(db, workspace, run, Cutoff(RunStatus.STOPPED))
    wake_supervisors(workspace)
    return True


def stop_pipeline(workspace: Workspace, pipeline_id: int) -> list[int]:
    """Stop its queued and running runs, and return their ids, oldest first."""
    with workspace.store.read() as db:
        run_ids = [run.id for run in runs.active(db, pipeline_id)]
    # Newest first, or a queued run would start in the place of the stopped one.
    return sorted(run_id for run_id in reversed(run_ids) if stop_run(workspace, run_id))


def withdraw_scheduled(db: Session, workspace: Workspace, pipeline_id: int) -> None:
    """Stop the catch-up that waits behind a busy run, or for a free worker."""
    for run in runs.active(db, pipeline_id):
        if run.status == RunStatus.QUEUED and run.trigger == Trigger.SCHEDULE:
            record_ending(
                db, workspace, run, Cutoff(RunStatus.STOPPED, "The pipeline was paused before it began.")
            )


def new_run(
    workspace: Workspace, pipeline: PipelineRow | None, trigger: Trigger, window: Window | None = None
) -> RunRow:
    return RunRow(
        pipeline_id=pipeline.id if pipeline else None,
        version=pipeline.version if pipeline else 0,
        trigger=trigger,
        status=RunStatus.QUEUED,
        queued_at=workspace.clock.now(),
        since=window.since if window else None,
        until=window.until if window else None,
        series=list(window.series) if window else [],
    )


def window_of(run: RunRow) -> Window | None:
    return Window(run.since, run.until, tuple(run.series)) if run.since and run.until else None


def _purpose(trigger: str, window: Window | None, options: Mapping[str, Any] | None) -> object:
    """Equal for runs that do the same."""
    options = dict(options or {})
    return (window, options) if trigger == Trigger.REPLAY else (window, ACCEPT in options)


def _pipeline(db: Session, pipeline_id: int) -> PipelineRow:
    if pipeline := pipelines.by_id(db, pipeline_id):
        return pipeline
    raise NotFound(f"There is no pipeline {pipeline_id}.", "It may just have been deleted.")
