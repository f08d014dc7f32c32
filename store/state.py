"""Queries on state and on the history of manual changes to it."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete
from sqlalchemy.orm import defer
from sqlmodel import Session, col, func, select

from store.tables.state import IS_PROBLEM, StateEditRow, StateRow
from store.upsert import upsert

CLEARED = "cleared"
"""Starts the summary of an edit that clears state."""

Changes = Mapping[tuple[str, str, str], Any]
"""New values by step, kind and key. None removes the entry."""

# Built once, as a poll asks a dozen times, and building takes longer than asking.
_OF_KIND = select(StateRow.step, StateRow.key, StateRow.value).where(
    StateRow.pipeline_id == bindparam("pipeline_id"), StateRow.kind == bindparam("kind")
)
_OF_STEP = _OF_KIND.where(StateRow.step == bindparam("step"))


def load(db: Session, pipeline_id: int, step: str, kind: str) -> dict[str, Any]:
    rows = db.connection().execute(_OF_STEP, {"pipeline_id": pipeline_id, "kind": kind, "step": step})
    return {key: value for _, key, value in rows}


def of_kind(db: Session, pipeline_id: int, kind: str) -> dict[str, dict[str, Any]]:
    """The entries of each step that has any."""
    found: dict[str, dict[str, Any]] = {}
    for step, key, value in db.connection().execute(_OF_KIND, {"pipeline_id": pipeline_id, "kind": kind}):
        found.setdefault(step, {})[key] = value
    return found


def by_pipeline(db: Session, kind: str, only: int | None = None) -> dict[int, dict[str, dict[str, Any]]]:
    """The entries of one kind, by pipeline and step."""
    return _by_pipeline(db, StateRow.kind == kind, only)


def problems(db: Session, only: int | None = None) -> dict[int, dict[str, dict[str, Any]]]:
    """What steps have reported as wrong, by pipeline, step and name."""
    return _by_pipeline(db, IS_PROBLEM, only)


def _by_pipeline(db: Session, condition: Any, only: int | None) -> dict[int, dict[str, dict[str, Any]]]:
    query = select(StateRow.pipeline_id, StateRow.step, StateRow.key, StateRow.value).where(condition)
    found: dict[int, dict[str, dict[str, Any]]] = {}
    for pipeline_id, step, key, value in db.exec(
        query if only is None else query.where(StateRow.pipeline_id == only)
    ):
        found.setdefault(pipeline_id, {}).setdefault(step, {})[key] = value
    return found


def sizes(db: Session, pipeline_id: int) -> dict[tuple[str, str], int]:
    """How many entries there are, by step and kind."""
    query = select(StateRow.step, StateRow.kind, func.count()).where(StateRow.pipeline_id == pipeline_id)
    return {(step, kind): size for step, kind, size in db.exec(query.group_by(StateRow.step, StateRow.kind))}


def save(db: Session, pipeline_id: int, changes: Changes) -> None:
    rows = [
        {"pipeline_id": pipeline_id, "step": step, "kind": kind, "key": key, "value": value}
        for (step, kind, key), value in changes.items()
    ]
    upsert(db, StateRow, [row for row in rows if row["value"] is not None])
    if removed := [row for row in rows if row["value"] is None]:
        names = ("pipeline_id", "step", "kind", "key")
        matches = [col(getattr(StateRow, name)) == bindparam(name) for name in names]
        db.connection().execute(delete(StateRow).where(*matches), removed)


def replace(db: Session, pipeline_id: int, step: str, kind: str, entries: Mapping[str, Any]) -> None:
    own = col(StateRow.pipeline_id) == pipeline_id, col(StateRow.step) == step, col(StateRow.kind) == kind
    db.connection().execute(delete(StateRow).where(*own))
    save(db, pipeline_id, {(step, kind, key): value for key, value in entries.items()})


def edits(db: Session, pipeline_id: int) -> Sequence[StateEditRow]:
    """Newest first."""
    query = select(StateEditRow).where(StateEditRow.pipeline_id == pipeline_id)
    query = query.options(defer(StateEditRow.before))  # type: ignore[arg-type]
    return db.exec(query.order_by(col(StateEditRow.id).desc())).all()


def is_cleared_since(db: Session, pipeline_id: int, since: datetime) -> bool:
    query = select(StateEditRow.id).where(StateEditRow.pipeline_id == pipeline_id, StateEditRow.at > since)
    return db.exec(query.where(col(StateEditRow.summary).startswith(CLEARED))).first() is not None
