"""Queries on incidents and their members."""

from collections.abc import Sequence
from datetime import datetime

from sqlmodel import Session, col, delete, exists, select

from store.tables.notices import IncidentRow, MemberRow
from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow

_OPEN = col(IncidentRow.closed_at).is_(None)
_PRESENT = col(MemberRow.left_at).is_(None)
_NEWEST_FIRST = col(IncidentRow.id).desc()


def by_id(db: Session, incident_id: int) -> IncidentRow | None:
    return db.get(IncidentRow, incident_id)


def latest(db: Session, cause: str) -> IncidentRow | None:
    return db.exec(
        select(IncidentRow).where(IncidentRow.cause == cause).order_by(_NEWEST_FIRST).limit(1)
    ).first()


def still_open(db: Session) -> Sequence[IncidentRow]:
    return db.exec(select(IncidentRow).where(_OPEN).order_by(_NEWEST_FIRST)).all()


def closed(db: Session, limit: int) -> Sequence[IncidentRow]:
    return db.exec(select(IncidentRow).where(~_OPEN).order_by(_NEWEST_FIRST).limit(limit)).all()


def deserted(db: Session) -> Sequence[IncidentRow]:
    """Open incidents that no pipeline is part of any more."""
    occupied = exists().where(col(MemberRow.incident_id) == IncidentRow.id, _PRESENT)
    return db.exec(select(IncidentRow).where(_OPEN, ~occupied)).all()


def membership(db: Session, pipeline_id: int) -> MemberRow | None:
    """The pipeline's part in the incident that it is in now."""
    return db.exec(select(MemberRow).where(MemberRow.pipeline_id == pipeline_id, _PRESENT)).first()


def is_muted(db: Session, pipeline_id: int, now: datetime) -> bool:
    query = select(IncidentRow.id).join(MemberRow).where(MemberRow.pipeline_id == pipeline_id, _PRESENT)
    return db.exec(query.where(col(IncidentRow.muted_until) > now)).first() is not None


def last_hint(db: Session, pipeline_id: int) -> str | None:
    failures = select(RunRow.hint).where(RunRow.pipeline_id == pipeline_id, col(RunRow.error).is_not(None))
    return db.exec(failures.order_by(col(RunRow.id).desc()).limit(1)).first()


def members(db: Session, incident_ids: Sequence[int]) -> Sequence[tuple[MemberRow, PipelineRow]]:
    """All who are or were in these incidents, in the order of joining."""
    query = select(MemberRow, PipelineRow).join(PipelineRow)
    query = query.where(col(MemberRow.incident_id).in_(incident_ids))
    return db.exec(query.order_by(col(MemberRow.joined_at), PipelineRow.name)).all()


def forget_closed(db: Session, before: datetime) -> None:
    db.exec(delete(IncidentRow).where(col(IncidentRow.closed_at) < before))


def has_joined(db: Session, pipeline_id: int, cause: str, since: datetime) -> bool:
    query = select(MemberRow.incident_id).join(IncidentRow).where(MemberRow.pipeline_id == pipeline_id)
    return db.exec(query.where(IncidentRow.cause == cause, MemberRow.joined_at >= since)).first() is not None
