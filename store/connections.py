"""Queries on connections, their users and their traffic."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Any

from sqlalchemy import bindparam, func, or_
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, delete, select
from sqlmodel.sql.sqltypes import UTCDateTime

from store.tables.connections import ConnectionRow, ConnectionUseRow, TrafficRow
from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow

_USERS = select(ConnectionUseRow.pipeline_id).join(ConnectionRow)
PACED_PIPELINES = _USERS.where(col(ConnectionRow.rate).is_not(None))


def by_name(db: Session, name: str) -> ConnectionRow | None:
    return db.get(ConnectionRow, name)


def every(db: Session) -> Sequence[ConnectionRow]:
    return db.exec(select(ConnectionRow).order_by(ConnectionRow.name)).all()


def names(db: Session) -> list[str]:
    return list(db.exec(select(ConnectionRow.name).order_by(ConnectionRow.name)))


def ending_unannounced(db: Session, by: date) -> Sequence[ConnectionRow]:
    """Those whose key ends by this day, and of whose date nobody has been reminded."""
    expires = col(ConnectionRow.expires)
    query = select(ConnectionRow).where(expires <= by, expires.is_distinct_from(ConnectionRow.reminded_of))
    return db.exec(query).all()


def is_held(connection: ConnectionRow, now: datetime) -> bool:
    return connection.held_at is not None and (connection.held_until is None or connection.held_until > now)


def users(db: Session, name: str) -> Sequence[PipelineRow]:
    query = select(PipelineRow).join(ConnectionUseRow).where(ConnectionUseRow.connection == name)
    return db.exec(query.order_by(PipelineRow.name)).all()


def user_names(db: Session) -> dict[str, list[str]]:
    """By connection."""
    found = defaultdict(list)
    query = select(ConnectionUseRow.connection, PipelineRow.name).join(PipelineRow)
    for connection, pipeline in db.exec(query.order_by(PipelineRow.name)):
        found[connection].append(pipeline)
    return found


def used_by(db: Session, pipeline_id: int) -> Sequence[ConnectionRow]:
    query = select(ConnectionRow).join(ConnectionUseRow).where(ConnectionUseRow.pipeline_id == pipeline_id)
    return db.exec(query.order_by(ConnectionRow.name)).all()


def ever_held(db: Session, only: int | None) -> dict[int, list[ConnectionRow]]:
    """By pipeline, its connections that are on hold or have been."""
    query = select(ConnectionUseRow.pipeline_id, ConnectionRow).join(ConnectionRow)
    query = query.where(col(ConnectionRow.held_at).is_not(None))
    if only is not None:
        query = query.where(ConnectionUseRow.pipeline_id == only)
    found = defaultdict(list)
    for pipeline_id, connection in db.exec(query):
        found[pipeline_id].append(connection)
    return found


def set_uses(db: Session, pipeline_id: int, connections: Collection[str]) -> bool:
    """Return whether they differ from the stored ones."""
    own = col(ConnectionUseRow.pipeline_id) == pipeline_id
    if set(db.exec(select(ConnectionUseRow.connection).where(own))) == set(connections):
        return False
    db.exec(delete(ConnectionUseRow).where(own))
    db.add_all(ConnectionUseRow(pipeline_id=pipeline_id, connection=name) for name in connections)
    return True


def _waiting_pipelines() -> Any:
    now = bindparam("now", type_=UTCDateTime())
    use, run = aliased(ConnectionUseRow), aliased(RunRow)
    running = select(func.count()).select_from(use).join(run, col(run.occupies) == use.pipeline_id)
    is_full = (
        running.where(use.connection == ConnectionRow.name).scalar_subquery() >= ConnectionRow.runs_at_once
    )
    until = col(ConnectionRow.held_until)
    is_on_hold = col(ConnectionRow.held_at).is_not(None) & or_(until.is_(None), until > now)
    paused = select(TrafficRow.key).where(col(TrafficRow.paused_until) > now)
    closed = select(ConnectionRow.name).where(or_(is_on_hold, col(ConnectionRow.name).in_(paused), is_full))
    return select(ConnectionUseRow.pipeline_id).where(col(ConnectionUseRow.connection).in_(closed))


WAITING_PIPELINES = _waiting_pipelines()
"""Those that a connection keeps from starting at the time `now`: it is held, asked to pause, or full."""


def traffic(db: Session, key: str) -> TrafficRow:
    """A new row is not stored until it is added."""
    return db.get(TrafficRow, key) or TrafficRow(key=key)


def still_running(db: Session, run_ids: Collection[int]) -> set[int]:
    return set(db.exec(select(RunRow.id).where(col(RunRow.id).in_(run_ids), RunRow.status == "running")))


def remove(db: Session, connection: ConnectionRow) -> None:
    db.exec(delete(TrafficRow).where(col(TrafficRow.key) == connection.name))
    db.delete(connection)


def forget_idle_traffic(db: Session, before: datetime) -> None:
    is_idle = col(TrafficRow.free_at) < before
    pause = col(TrafficRow.paused_until)
    db.exec(delete(TrafficRow).where(is_idle, or_(pause.is_(None), pause < before)))
