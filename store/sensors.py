"""Queries on alarms and on flagged periods."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, delete, insert, update
from sqlmodel import Session, col, func, select

from store.tables.sensors import AlarmRow, FlaggedPeriodRow

_ACTIVE = col(AlarmRow.until).is_(None)


def alarms_since(db: Session, pipeline_id: int, step: str, time: int) -> Sequence[AlarmRow]:
    """Those that are active, or that ended at this time or later. Oldest first."""
    query = select(AlarmRow).where(AlarmRow.pipeline_id == pipeline_id, AlarmRow.step == step)
    return db.exec(query.where(_ACTIVE | (col(AlarmRow.until) >= time)).order_by(col(AlarmRow.since))).all()


def last_ends(db: Session, pipeline_id: int, step: str) -> dict[tuple[str, str], int]:
    """When the latest alarm that is over ended, by sensor and side."""
    query = select(AlarmRow.sensor, AlarmRow.side, func.max(AlarmRow.until))
    query = query.where(AlarmRow.pipeline_id == pipeline_id, AlarmRow.step == step, ~_ACTIVE)
    ends = db.exec(query.group_by(AlarmRow.sensor, AlarmRow.side))
    return {(sensor, side): until for sensor, side, until in ends if until is not None}


def active_alarms(db: Session) -> Sequence[AlarmRow]:
    return db.exec(select(AlarmRow).where(_ACTIVE)).all()


def open_alarms(db: Session) -> Sequence[AlarmRow]:
    return db.exec(select(AlarmRow).where(_ACTIVE | col(AlarmRow.awaits_acknowledgement))).all()


def unacknowledged_alarms(db: Session, pipeline_id: int) -> Sequence[AlarmRow]:
    query = select(AlarmRow).where(AlarmRow.pipeline_id == pipeline_id, col(AlarmRow.awaits_acknowledgement))
    return db.exec(query).all()


def alarms_between(db: Session, first: int, last: int, pipeline_id: int | None = None) -> Sequence[AlarmRow]:
    query = select(AlarmRow).where(AlarmRow.since <= last, _ACTIVE | (col(AlarmRow.until) > first))
    return db.exec(query if pipeline_id is None else query.where(AlarmRow.pipeline_id == pipeline_id)).all()


def alarm(db: Session, alarm_id: int) -> AlarmRow | None:
    return db.get(AlarmRow, alarm_id)


def add_alarms(db: Session, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        db.connection().execute(insert(AlarmRow), rows)


def change_alarms(db: Session, fields_by_id: Mapping[int, Mapping[str, Any]]) -> None:
    """Only these fields are written, so that an acknowledgement made meanwhile stays."""
    for alarm_id, fields in fields_by_id.items():
        db.connection().execute(update(AlarmRow).where(col(AlarmRow.id) == alarm_id), fields)


def end_alarms(db: Session, pipeline_id: int, step: str, time: int) -> None:
    own = col(AlarmRow.pipeline_id) == pipeline_id, col(AlarmRow.step) == step
    db.connection().execute(update(AlarmRow).where(*own, _ACTIVE).values(until=time))


def delete_alarms(db: Session, ids: Iterable[int]) -> None:
    if rows := [{"gone": each} for each in ids]:
        db.connection().execute(delete(AlarmRow).where(col(AlarmRow.id) == bindparam("gone")), rows)


def flagged_periods(db: Session, pipeline_id: int | None = None) -> Sequence[FlaggedPeriodRow]:
    """Oldest first."""
    query = select(FlaggedPeriodRow).order_by(col(FlaggedPeriodRow.id))
    return db.exec(
        query if pipeline_id is None else query.where(FlaggedPeriodRow.pipeline_id == pipeline_id)
    ).all()


def delete_flagged_period(db: Session, period_id: int) -> None:
    db.connection().execute(delete(FlaggedPeriodRow).where(col(FlaggedPeriodRow.id) == period_id))


def copy_sensors(db: Session, original_id: int, duplicate_id: int) -> None:
    for model in (AlarmRow, FlaggedPeriodRow):
        for row in db.exec(
            select(model).where(model.pipeline_id == original_id).order_by(col(model.id))
        ).all():
            fields: dict[str, Any] = row.model_dump(exclude={"id"}) | {"pipeline_id": duplicate_id}
            db.add(model(**fields))
