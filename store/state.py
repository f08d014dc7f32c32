"""Queries on state."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import bindparam, delete
from sqlmodel import Session, col, select

from store.tables.state import StateRow
from store.upsert import upsert

Changes = Mapping[tuple[str, str, str], Any]
"""New values by step, kind and key. None removes the entry."""


def load(db: Session, pipeline_id: int, step: str, kind: str) -> dict[str, Any]:
    query = select(StateRow.key, StateRow.value).where(
        StateRow.pipeline_id == pipeline_id, StateRow.step == step, StateRow.kind == kind
    )
    return dict(db.exec(query).all())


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
