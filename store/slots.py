"""Queries on how far each schedule has been followed."""

from collections.abc import Collection
from datetime import datetime

from sqlmodel import Session, col, select, update

from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow
from store.tables.service import ScheduleProgressRow
from store.upsert import upsert


def reached(db: Session, pipeline_ids: Collection[int]) -> dict[tuple[int, str], datetime]:
    query = select(ScheduleProgressRow.pipeline_id, ScheduleProgressRow.trigger, ScheduleProgressRow.reached)
    rows = db.exec(query.where(col(ScheduleProgressRow.pipeline_id).in_(pipeline_ids)))
    return {(pipeline_id, trigger): until for pipeline_id, trigger, until in rows}


def save_reached(db: Session, pipeline_id: int, trigger: str, reached: datetime) -> None:
    upsert(db, ScheduleProgressRow, [{"pipeline_id": pipeline_id, "trigger": trigger, "reached": reached}])


def last_scheduled(db: Session, pipeline_id: int, trigger: str) -> RunRow | None:
    own = select(RunRow).where(RunRow.pipeline_id == pipeline_id, RunRow.trigger == trigger)
    query = own.where(col(RunRow.slot).is_not(None)).order_by(col(RunRow.slot).desc())
    return db.exec(query.limit(1)).first()


def pull_back(db: Session, later_than: datetime, to: datetime) -> None:
    """Bring each schedule's times that lie in the future to the present, and free the slots between."""
    moved = db.exec(
        update(ScheduleProgressRow).where(col(ScheduleProgressRow.reached) > later_than).values(reached=to)
    )
    if moved.rowcount:
        db.exec(update(RunRow).where(col(RunRow.slot) > to).values(slot=None))
    for name in ("anchor", "resumed_at", "resync_anchor"):
        db.exec(update(PipelineRow).where(getattr(PipelineRow, name) > later_than).values({name: to}))
