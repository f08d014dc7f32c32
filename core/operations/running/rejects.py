"""The rows that a pipeline has set aside, and retrying or dismissing them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.activity import Subject, record
from core.engine.records.recording import REASON
from core.engine.records.rejects import (
    BOOKKEEPING,
    LINE,
    OUTDATED,
    PLACE,
    TO_RETRY,
    has_lost_its_line,
    step_of,
    stored_rejects,
)
from core.engine.reports import RunStatus
from core.errors import Conflict
from core.health.records import record_rejects
from core.health.reject_files import count_rejects
from core.operations.changing import changing
from core.operations.lookup import PipelineRef, find_pipeline, require_step
from core.operations.running.runs import list_runs
from core.tables.origins import describe
from core.words import counted
from core.workspace import Workspace


@dataclass(frozen=True)
class Reject:
    step: str
    reason: str
    origin: str | None
    retry_next_run: bool
    row: dict[str, Any]


@dataclass(frozen=True)
class Rejects:
    total: int
    rejects: list[Reject]


def list_rejects(
    workspace: Workspace, pipeline: PipelineRef, step: str | None = None, limit: int | None = None
) -> Rejects:
    """By step, oldest first."""
    found: list[Reject] = []
    total = 0
    for path, table in stored_rejects(_folder(workspace, pipeline, step), step):
        total += len(table)
        cause = "an edit to its line" if has_lost_its_line(path) else "a later row"
        for row in table.slice(0, None if limit is None else limit - len(found)).records():
            reason = f"{row[REASON]}; outdated by {cause}" if path.suffix == OUTDATED else row[REASON]
            cells = {name: value for name, value in row.items() if name not in BOOKKEEPING}
            found.append(
                Reject(step_of(path), reason, describe(row[PLACE], row[LINE]), path.suffix == TO_RETRY, cells)
            )
    return Rejects(total, found)


def retry_rejects(workspace: Workspace, pipeline: PipelineRef, step: str | None = None) -> int:
    """Have the next run give them to the step that rejected them. Those that fail again are kept again.

    One that a later row or an edit has outdated is left out.
    """
    count = 0
    for path, table in stored_rejects(idle_folder(workspace, pipeline, step), step):
        if path.suffix != OUTDATED:
            path.replace(path.with_suffix(TO_RETRY))
            count += len(table)
    with changing(workspace, pipeline) as (db, row):
        record(db, workspace, "retry", Subject.of(row), counted(count, "reject"))
    return count


def dismiss_rejects(workspace: Workspace, pipeline: PipelineRef, step: str | None = None) -> int:
    count = 0
    for path, table in stored_rejects(idle_folder(workspace, pipeline, step), step):
        path.unlink()
        count += len(table)
    with changing(workspace, pipeline) as (db, row):
        record(db, workspace, "dismiss", Subject.of(row), counted(count, "reject"))
        record_rejects(row, count_rejects(workspace.rejects_folder(row.id)))
    return count


def _folder(workspace: Workspace, pipeline: PipelineRef, step: str | None) -> Path:
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        folder = workspace.rejects_folder(row.id)
        if step and not any(stored_rejects(folder, step)):  # A step that was taken out may have left some.
            require_step(db, row, step)
    return folder


def idle_folder(workspace: Workspace, pipeline: PipelineRef, step: str | None) -> Path:
    if running := list_runs(workspace, pipeline, limit=1, statuses=[RunStatus.RUNNING]):
        name = running[0].pipeline
        raise Conflict(f"{name} is running, and may be using its rejects.", "Wait for it, or stop it.")
    return _folder(workspace, pipeline, step)
