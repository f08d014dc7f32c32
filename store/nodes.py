"""Queries on the processes that supervise runs, and on their leases."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import bindparam, func
from sqlmodel import Session, col, delete, select

from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow
from store.tables.service import NodeRow

# Built once, as a run asks before each request that it sends to a platform.
_LEASE_OF_RUN = (
    select(col(NodeRow.lease_until), col(PipelineRow.state_epoch))
    .select_from(RunRow)
    .join(NodeRow, col(NodeRow.id) == RunRow.node_id)
    .outerjoin(PipelineRow, col(PipelineRow.id) == RunRow.pipeline_id)
    .where(RunRow.id == bindparam("run_id"), RunRow.status == "running")
)


def store_time(db: Session) -> datetime:
    """The one clock for leases, since the clocks of several machines may disagree."""
    if db.get_bind().dialect.name == "sqlite":
        return datetime.now(UTC)
    now: datetime = db.exec(select(func.clock_timestamp())).one()
    return now


def all_nodes(db: Session) -> Sequence[NodeRow]:
    return db.exec(select(NodeRow).order_by(col(NodeRow.started_at))).all()


def remove(db: Session, node_ids: Sequence[str]) -> None:
    if node_ids:
        db.exec(delete(NodeRow).where(col(NodeRow.id).in_(node_ids)))


def holds_lease(db: Session, node_id: str) -> bool:
    until = db.connection().scalar(select(NodeRow.lease_until).where(NodeRow.id == node_id))
    return until is not None and bool(until > store_time(db))


def epoch_under_lease(db: Session, run_id: int) -> int | None:
    """The epoch of the run's pipeline's state, or None if the run no longer holds its lease."""
    row = db.connection().execute(_LEASE_OF_RUN, {"run_id": run_id}).first()
    return (row.state_epoch or 0) if row and row.lease_until > store_time(db) else None
