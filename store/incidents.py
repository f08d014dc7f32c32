"""Queries on incidents and their members."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import false
from sqlmodel import Session, col, delete, exists, select

from store.tables.notices import IncidentRow, MemberRow
from store.tables.pipelines import PipelineRow, VersionRow
from store.tables.runs import RunRow

_OPEN = col(IncidentRow.closed_at).is_(None)
_PRESENT = col(MemberRow.left_at).is_(None)
_UNTOLD = col(IncidentRow.recovery_sent) == false()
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


def awaiting_recovery(db: Session) -> Sequence[IncidentRow]:
    """Incidents that are over and have a pipeline that is well, of which nobody has been told. Newest first."""
    recovered = exists().where(col(MemberRow.incident_id) == IncidentRow.id, col(MemberRow.recovered))
    return db.exec(select(IncidentRow).where(~_OPEN, _UNTOLD, recovered).order_by(_NEWEST_FIRST)).all()


def memberships(db: Session, pipeline_id: int) -> Sequence[tuple[MemberRow, IncidentRow]]:
    """The pipeline's part in each incident whose recovery is still to be sent."""
    query = select(MemberRow, IncidentRow).join(IncidentRow)
    return db.exec(query.where(MemberRow.pipeline_id == pipeline_id, _UNTOLD)).all()


def present_members(db: Session) -> Sequence[MemberRow]:
    return db.exec(select(MemberRow).where(_PRESENT)).all()


def has_inherited_mute(db: Session, incident: IncidentRow) -> bool:
    earlier = select(IncidentRow.id).where(IncidentRow.cause == incident.cause, IncidentRow.id < incident.id)
    return db.exec(earlier.where(IncidentRow.muted_until == incident.muted_until)).first() is not None


def is_muted(db: Session, pipeline_id: int, now: datetime) -> bool:
    """Whether the incident about the pipeline's failing runs is muted. One about a silent series does not count."""
    query = select(IncidentRow.id).join(MemberRow).where(MemberRow.pipeline_id == pipeline_id, _PRESENT)
    query = query.where(col(MemberRow.error).is_not(None))
    return db.exec(query.where(col(IncidentRow.muted_until) > now)).first() is not None


def members(db: Session, incident_ids: Sequence[int]) -> Sequence[tuple[MemberRow, PipelineRow]]:
    """All who are or were in these incidents, in the order of joining."""
    query = select(MemberRow, PipelineRow).join(PipelineRow)
    query = query.where(col(MemberRow.incident_id).in_(incident_ids))
    return db.exec(query.order_by(col(MemberRow.joined_at), PipelineRow.name)).all()


def busy_pipelines(db: Session) -> dict[int, str]:
    """Whether each member with an unfinished run is queued or running. `running` sorts last, and so wins."""
    query = select(MemberRow.pipeline_id, RunRow.status).join(
        RunRow, col(RunRow.pipeline_id) == MemberRow.pipeline_id
    )
    query = query.where(_PRESENT, col(RunRow.status).in_(["queued", "running"]), ~col(RunRow.dry))
    return dict(db.exec(query.order_by(RunRow.status)).all())


def last_saved(db: Session, incident_id: int) -> datetime:
    """When any of its pipelines was last saved."""
    query = select(VersionRow.saved_at).join(MemberRow, col(MemberRow.pipeline_id) == VersionRow.pipeline_id)
    query = query.where(MemberRow.incident_id == incident_id)
    return db.exec(query.order_by(col(VersionRow.saved_at).desc()).limit(1)).one()


def forget_closed(db: Session, before: datetime) -> None:
    db.exec(delete(IncidentRow).where(col(IncidentRow.closed_at) < before))
