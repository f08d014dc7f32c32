"""Copies rows from a store that is about to be replaced into the backup that replaces it."""

from collections.abc import Collection
from typing import Any

from sqlmodel import Session, SQLModel, col, delete, select

from store.tables.coverage import CoverageRow
from store.tables.deliveries import (
    BatchRow,
    ChannelRow,
    DestinationRow,
    JournalRow,
    PlatformRow,
    PlatformUseRow,
    SentFileRow,
    SentSpansRow,
)
from store.tables.keys import KeyRow
from store.tables.sensors import AlarmRow, FlaggedPeriodRow
from store.tables.state import StateRow
from store.upsert import upsert

_ROWS_AT_ONCE = 2000


def carry_deliveries(live: Session, saved: Session, family_id: int, pipeline_ids: Collection[int]) -> None:
    """Added to what the backup has, since destinations that were cleared by mistake still exist."""
    platforms = live.exec(select(PlatformRow.id).where(PlatformRow.family_id == family_id)).all()
    logs = (JournalRow, SentFileRow, SentSpansRow, BatchRow)
    for log in logs:  # The later log holds all that the earlier did.
        saved.exec(delete(log).where(col(log.platform_id).in_(platforms)))
    _carry(live, saved, ChannelRow, col(ChannelRow.family_id) == family_id)
    _carry(live, saved, PlatformRow, col(PlatformRow.id).in_(platforms))
    _carry(live, saved, PlatformUseRow, col(PlatformUseRow.pipeline_id).in_(pipeline_ids))
    for model in (DestinationRow, *logs):
        _carry(live, saved, model, col(model.platform_id).in_(platforms))


def carry_state(live: Session, saved: Session, pipeline_id: int) -> None:
    for model in (StateRow, CoverageRow, AlarmRow, FlaggedPeriodRow):
        own = col(model.pipeline_id) == pipeline_id
        saved.exec(delete(model).where(own))
        _carry(live, saved, model, own)


def carry_keys(live: Session, saved: Session, pipeline_ids: Collection[int]) -> None:
    """In place of the backup's own. A key for one pipeline comes along only with that pipeline."""
    saved.exec(delete(KeyRow))
    limit = col(KeyRow.pipeline_id)
    _carry(live, saved, KeyRow, limit.is_(None) | limit.in_(pipeline_ids))


def _carry(live: Session, saved: Session, model: type[SQLModel], which: Any) -> None:
    table = SQLModel.metadata.tables[str(model.__tablename__)]
    query = table.select().where(which).order_by(*table.primary_key)
    found = live.connection().execute(query.execution_options(yield_per=_ROWS_AT_ONCE))
    for rows in found.mappings().partitions():
        upsert(saved, model, [dict(row) for row in rows])
