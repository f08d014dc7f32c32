"""Queries that list runs for people. Dry runs are in none of the lists."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlmodel import Session, col, not_, select

from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow

_UNFINISHED = (
    select(RunRow.pipeline_id, RunRow.id, RunRow.status, RunRow.started_at)
    .where(col(RunRow.status).in_(["queued", "running"]), not_(col(RunRow.dry)))
    .order_by(col(RunRow.status), col(RunRow.id).desc())
)


def latest(
    db: Session,
    pipeline_id: int | None,
    limit: int,
    before: int | None = None,
    statuses: Collection[str] = (),
) -> Sequence[tuple[RunRow, str]]:
    """Newest first, each with its pipeline's name."""
    query = select(RunRow, PipelineRow.name).join(PipelineRow).where(not_(col(RunRow.dry)))
    if pipeline_id is not None:
        query = query.where(RunRow.pipeline_id == pipeline_id)
    if before is not None:
        query = query.where(RunRow.id < before)
    if statuses:
        # Nearly every run succeeds. Kept off the index of statuses, those are found without sorting them all.
        column = col(RunRow.status)
        query = query.where((column.concat("") if "succeeded" in statuses else column).in_(statuses))
    return db.exec(query.order_by(col(RunRow.id).desc()).limit(limit)).all()


def unfinished(db: Session) -> dict[int, tuple[int, str, datetime | None]]:
    """By pipeline, the id, status and start of its running run, or else of the next in its queue."""
    return {
        pipeline: (run, status, start)
        for pipeline, run, status, start in db.connection().execute(_UNFINISHED)
    }


def run_ids(db: Session, pipeline_id: int) -> Sequence[int]:
    return db.exec(select(RunRow.id).where(RunRow.pipeline_id == pipeline_id)).all()
