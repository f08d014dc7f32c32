"""Queries that find and remove old history. State is never among it."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import func, not_
from sqlmodel import Session, col, delete, select

from store.tables.pipelines import HealthChangeRow
from store.tables.runs import RunRow

ROW_BYTES = 1000
"""About what a run takes in the store itself."""
_weight = col(RunRow.size) + ROW_BYTES


def usage(db: Session) -> list[int]:
    """The bytes that each pipeline's runs take."""
    sums = select(func.sum(_weight)).where(not_(col(RunRow.dry))).group_by(col(RunRow.pipeline_id))
    return [int(total) for total in db.exec(sums)]


def expired_runs(db: Session, before: datetime, bytes_each: int) -> Sequence[int]:
    """Finished runs that are too old, or past their pipeline's share. Its latest always stays."""
    newest_first = {"partition_by": col(RunRow.pipeline_id), "order_by": col(RunRow.id).desc()}
    ranked = (
        select(
            col(RunRow.id),
            col(RunRow.finished_at),
            func.row_number().over(**newest_first).label("place"),  # type: ignore[arg-type]
            func.sum(_weight).over(**newest_first).label("kept"),  # type: ignore[arg-type]
        )
        .where(not_(col(RunRow.dry)), col(RunRow.finished_at).is_not(None))
        .subquery()
    )
    unwanted = (ranked.c.finished_at < before) | (ranked.c.kept > bytes_each)
    return db.exec(select(ranked.c.id).where(ranked.c.place > 1, unwanted)).all()


def expired_dry_runs(db: Session, before: datetime) -> Sequence[int]:
    return db.exec(select(RunRow.id).where(col(RunRow.dry), col(RunRow.finished_at) < before)).all()


def run_ids(db: Session) -> set[int]:
    return set(db.exec(select(RunRow.id)))


def remove_runs(db: Session, ids: Sequence[int]) -> None:
    db.exec(delete(RunRow).where(col(RunRow.id).in_(ids)))


def remove_health_changes(db: Session, before: datetime) -> None:
    db.exec(delete(HealthChangeRow).where(col(HealthChangeRow.at) < before))
