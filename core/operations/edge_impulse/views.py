"""Pipelines and runs as API callers see them: with their steps as those were given."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any

from sqlmodel import Session

from core.datasets.numbering import as_id
from core.engine.reports import StepReport, Trigger
from core.errors import NotFound
from core.operations.edge_impulse.round_trip import GivenStep, fed, given_steps
from core.operations.lookup import find_pipeline, find_run
from core.operations.monitoring.overview import PipelineSummary, summaries_of
from core.operations.running import runs
from core.operations.running.runs import Run
from core.pipelines.definition import Document
from core.pipelines.notices import Notices
from core.pipelines.saving import saved_document
from core.service import queue
from core.service.nodes.leases import recover_lost_runs
from core.workspace import Workspace
from store import notices, pipelines
from store.runs import by_id, last_finished
from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow

_STOP_WAIT = timedelta(seconds=15)
_SHOWN_ELSEWHERE = ("name", "description", "every", "steps", "imported")


@dataclass(frozen=True)
class StepView:
    given: GivenStep
    reports: list[StepReport]
    """Of the steps that it became. Empty until the run starts."""


@dataclass(frozen=True)
class RunView:
    run: Run
    steps: list[StepView]


@dataclass(frozen=True)
class Fed:
    """A dataset or a project that a pipeline writes to. It is empty until the first run makes it."""

    name: str
    id: int = 0
    count: int = 0
    passed: int = 0
    failed: int = 0


@dataclass(frozen=True)
class PipelineView:
    summary: PipelineSummary
    created_at: datetime
    interval: str | None
    steps: list[dict[str, Any]]
    settings: Document
    notify: Notices
    recipient_ids: list[int]
    dataset: Fed | None
    project: Fed | None
    current_run: RunView | None
    last_run: RunView | None


def list_pipelines(workspace: Workspace, paused: bool, project_id: int | None = None) -> list[PipelineView]:
    """Those that are paused, or else all the others, oldest first."""
    recover_lost_runs(workspace)
    with workspace.store.read() as db:
        views = _views(db, workspace, pipelines.with_documents(db, paused))
    return [view for view in views if not project_id or (view.project and view.project.id == project_id)]


def get_pipeline(workspace: Workspace, pipeline_id: int) -> PipelineView:
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline_id)
        return _views(db, workspace, [(row, saved_document(db, row))])[0]


def get_run(workspace: Workspace, pipeline_id: int, run_id: int) -> RunView:
    with workspace.store.read() as db:
        row, pipeline = find_run(db, run_id), find_pipeline(db, pipeline_id)
        if row.pipeline_id != pipeline.id or row.dry:
            raise NotFound(f"{pipeline.name} has no run {run_id}.")
        return _run(row, pipeline, given_steps(pipelines.document(db, pipeline.id, row.version)))


def start_run(workspace: Workspace, pipeline_id: int, ignore_last_success: bool) -> RunView:
    options = {"ignore_last_success": True} if ignore_last_success else {}
    return get_run(
        workspace, pipeline_id, queue.queue_run(workspace, pipeline_id, Trigger.API, options=options)
    )


def stop(workspace: Workspace, pipeline_id: int) -> None:
    """Wait for the runs to end, as the caller's next request may be to run again or to delete."""
    deadline = time.monotonic() + _STOP_WAIT.total_seconds()
    for run_id in runs.stop_runs(workspace, pipeline_id):
        while not runs.get_run(workspace, run_id).is_over and time.monotonic() < deadline:
            time.sleep(0.02)


def _views(
    db: Session, workspace: Workspace, found: Sequence[tuple[PipelineRow, Document]]
) -> list[PipelineView]:
    summaries = summaries_of(db, [row for row, _ in found], workspace.timezone, workspace.clock.now())
    # Read after the summaries, so that a run which ends meanwhile shows twice rather than not at all.
    last = last_finished(db, {row.id for row, _ in found})
    recipients, target = notices.recipients(db), cache(partial(_fed, workspace))

    def view(row: PipelineRow, document: Document, summary: PipelineSummary) -> PipelineView:
        steps, notify = given_steps(document), Notices.model_validate(document.get("notify") or {})

        def shown(run: RunRow | None) -> RunView | None:
            if run and run.version != row.version:
                return _run(run, row, given_steps(pipelines.document(db, row.id, run.version)))
            return _run(run, row, steps) if run else None

        return PipelineView(
            summary=summary,
            created_at=row.created_at,
            interval=summary.schedule if row.every_seconds else None,
            steps=[step.settings for step in steps],
            settings=_own_settings(document),
            notify=notify,
            recipient_ids=[recipients[address] for address in notify.email.to if address in recipients],
            dataset=target("dataset", fed(document["steps"], "dataset")),
            project=target("project", fed(document["steps"], "project")),
            current_run=shown(by_id(db, summary.active.id)) if summary.active else None,
            last_run=shown(last.get(row.id)),
        )

    return [view(*each, summary) for each, summary in zip(found, summaries, strict=True)]


def _run(row: RunRow, pipeline: PipelineRow, given: list[GivenStep]) -> RunView:
    run = runs.describe(row, pipeline.name)
    reports = {report.id: report for report in run.steps}
    steps = [StepView(step, [reports[s["id"]] for s in step.became if s["id"] in reports]) for step in given]
    return RunView(run, steps)


def _own_settings(document: Document) -> Document:
    """Without what the reply says in other fields, so that sending it all back contradicts nothing."""
    settings = {key: value for key, value in document.items() if key not in _SHOWN_ELSEWHERE}
    alerts = (settings.pop("notify", None) or {}).get("alert_webhook")
    return settings | ({"notify": {"alert_webhook": alerts}} if alerts else {})


def _fed(workspace: Workspace, kind: str, name: str | None) -> Fed | None:
    if name is None:
        return None
    from core.operations.data.datasets import get_dataset
    from core.operations.data.projects import get_project

    try:
        if kind == "dataset":
            dataset = get_dataset(workspace, name)
            return Fed(name, 0, dataset.count, dataset.passed, dataset.failed)
        project = get_project(workspace, name)
        return Fed(project.name, project.id, project.count)
    except NotFound:
        return Fed(name, as_id(name) or 0)
