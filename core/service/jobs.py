"""Takes a run from the queue, as a job that holds all that a worker needs to begin."""

from dataclasses import dataclass
from typing import Any

from sqlmodel import Session

from core.engine.reports import RunStatus, Trigger
from core.health.records import record_start
from core.service.nodes.leases import LeaseHolder
from core.service.queue import window_of
from core.tables.window import Window
from core.workspace import Workspace
from store import connections, pipelines, runs
from store.tables.pipelines import PipelineRow

UNSAVED = 0
"""The id under which a draft of a new pipeline runs. No pipeline has it, so it has no state."""


@dataclass(frozen=True)
class Job:
    run_id: int
    document: dict[str, Any]
    trigger: Trigger
    window: Window | None
    dry: bool
    row_limit: int | None
    options: dict[str, Any]
    pipeline_id: int
    family_id: int
    state_epoch: int
    secrets: list[str]


def claim(workspace: Workspace, run_id: int, node: LeaseHolder) -> Job | None:
    """Start the run, on its pipeline's latest version. None if it cannot start now, or is taken."""
    with workspace.store.write() as db:
        if (run := runs.if_startable(db, run_id, workspace.clock.now())) is None or not node.holds_lease(db):
            return None
        pipeline = pipelines.by_id(db, run.pipeline_id or UNSAVED)
        run.status, run.started_at = RunStatus.RUNNING, workspace.clock.now()
        run.node_id, run.host, run.hint = node.id, node.host, None
        run.occupies = None if run.dry else run.pipeline_id
        run.version = pipeline.version if pipeline else 0
        if pipeline and not run.dry:
            record_start(pipeline, run.started_at)
        return Job(
            run_id=run.id,
            document=run.draft or pipelines.document(db, run.pipeline_id or UNSAVED, run.version),
            trigger=Trigger(run.trigger),
            window=window_of(run),
            dry=run.dry,
            row_limit=run.row_limit,
            options=run.options,
            pipeline_id=pipeline.id if pipeline else UNSAVED,
            family_id=pipeline.family_id if pipeline else UNSAVED,
            state_epoch=pipeline.state_epoch if pipeline else 0,
            secrets=_secrets_of(db, pipeline) if pipeline else [],
        )


def _secrets_of(db: Session, pipeline: PipelineRow) -> list[str]:
    shared = [name for connection in connections.used_by(db, pipeline.id) for name in connection.secrets]
    return [*pipeline.secrets, *shared]
