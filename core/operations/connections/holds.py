"""Putting a connection on hold. Its pipelines wait in the queue, and so catch up when the hold ends."""

from datetime import datetime

from sqlmodel import Session

from core.activity import Subject, record
from core.engine.reports import RunStatus, Trigger
from core.operations.changing import announce_health
from core.operations.connections.listing import ConnectionSummary, get_connection
from core.operations.moments import until_in_words
from core.pipelines.library import find_connection
from core.service.nodes.presence import wake_supervisors
from core.service.queue import new_run, window_of
from core.workspace import Workspace
from store import connections, runs
from store.tables.pipelines import PipelineRow


def hold_connection(
    workspace: Workspace, name: str, until: datetime | None = None, note: str | None = None
) -> ConnectionSummary:
    """With no `until`, it lasts until it is released."""
    now, note = workspace.clock.now(), " ".join((note or "").split()) or None
    detail = ": ".join(filter(None, [until_in_words(workspace, until), note]))
    with workspace.store.write() as db:
        row = find_connection(db, name)
        is_new = not connections.is_held(row, now)
        row.held_at, row.held_until, row.hold_note = now if is_new else row.held_at, until, note
        for pipeline in connections.users(db, row.name):
            if is_new:
                _queue_catch_up(db, workspace, pipeline)
            announce_health(db, workspace, pipeline)
        record(db, workspace, "hold", Subject("connection", row.name), detail)
    wake_supervisors(workspace)
    return get_connection(workspace, name)


def release_connection(workspace: Workspace, name: str) -> ConnectionSummary:
    """It also ends a pause that the server has asked for, and has a refused login tried again."""
    now = workspace.clock.now()
    with workspace.store.write() as db:
        row = find_connection(db, name)
        if connections.is_held(row, now):
            row.held_until = now
        row.refused_at = None  # The refusal stands until one pipeline's try has gone well.
        connections.traffic(db, row.name).paused_until = None
        for pipeline in connections.users(db, row.name):
            announce_health(db, workspace, pipeline)
        record(db, workspace, "release", Subject("connection", row.name))
    wake_supervisors(workspace)
    return get_connection(workspace, name)


def _queue_catch_up(db: Session, workspace: Workspace, pipeline: PipelineRow) -> None:
    """A run in flight is stopped and queued again. One that has failed need not wait for its next slot."""
    active = runs.active(db, pipeline.id)
    for run in active:
        if run.status == RunStatus.RUNNING and not run.stop_requested:
            run.stop_requested = True
            again = new_run(workspace, pipeline, Trigger(run.trigger), window_of(run))
            again.options = run.options
            runs.add(db, again)
    is_scheduled = bool(pipeline.every_seconds or pipeline.cron) and not pipeline.paused
    if pipeline.consecutive_failures and is_scheduled and not active:
        runs.add(db, new_run(workspace, pipeline, Trigger.SCHEDULE))
