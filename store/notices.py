"""Queries on the outbox and on recipients."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement
from sqlmodel import Session, and_, col, delete, exists, or_, select, update

from store.tables.notices import IncidentRow, NoticeRow, RecipientRow

_UNDELIVERED = col(NoticeRow.delivered_at).is_(None)


def _muted(now: datetime) -> ColumnElement[bool]:
    return and_(
        col(NoticeRow.kind) == "alert",
        exists().where(col(IncidentRow.id) == NoticeRow.incident_id, col(IncidentRow.muted_until) > now),
    )


def _unclaimed(now: datetime) -> ColumnElement[bool]:
    return or_(col(NoticeRow.claimed_until).is_(None), col(NoticeRow.claimed_until) <= now)


def sendable(
    db: Session, now: datetime, due_by: datetime | None, channels: Collection[str]
) -> Sequence[tuple[int, str]]:
    """The id and address of each notice that nobody is sending and no mute holds, oldest first."""
    query = select(NoticeRow.id, NoticeRow.address).where(_UNDELIVERED, _unclaimed(now), ~_muted(now))
    query = query.where(col(NoticeRow.channel).in_(channels))
    if due_by:
        query = query.where(NoticeRow.due_at <= due_by)
    return db.exec(query.order_by(col(NoticeRow.id))).all()


def claim(db: Session, notice_id: int, now: datetime, until: datetime) -> NoticeRow | None:
    """Take the notice for one attempt, unless another process has it or has delivered it."""
    taken = db.exec(
        update(NoticeRow)
        .where(col(NoticeRow.id) == notice_id, _UNDELIVERED, _unclaimed(now))
        .values(claimed_until=until, attempts=NoticeRow.attempts + 1)
    )
    return db.get(NoticeRow, notice_id) if taken.rowcount else None


def mark_delivered(db: Session, notice_id: int, now: datetime) -> None:
    db.exec(update(NoticeRow).where(col(NoticeRow.id) == notice_id).values(delivered_at=now, error=None))


def mark_failed(db: Session, notice_id: int, error: str, retry_at: datetime) -> None:
    query = update(NoticeRow).where(col(NoticeRow.id) == notice_id)
    db.exec(query.values(error=error, due_at=retry_at, claimed_until=None))


def postpone(db: Session, address: str, error: str, now: datetime, retry_at: datetime) -> None:
    """Hold all that waits for an address which cannot be reached, so that it later arrives in order."""
    query = update(NoticeRow).where(col(NoticeRow.address) == address, _UNDELIVERED, _unclaimed(now))
    db.exec(query.values(error=error, due_at=retry_at))


def undelivered(db: Session, now: datetime) -> Sequence[tuple[NoticeRow, bool]]:
    """Each notice that is still to go, oldest first, and whether a mute holds it."""
    return db.exec(select(NoticeRow, _muted(now)).where(_UNDELIVERED).order_by(col(NoticeRow.id))).all()


def delivered(db: Session, limit: int) -> Sequence[NoticeRow]:
    return db.exec(
        select(NoticeRow).where(~_UNDELIVERED).order_by(col(NoticeRow.id).desc()).limit(limit)
    ).all()


def of_incident(db: Session, incident_id: int) -> Sequence[NoticeRow]:
    query = select(NoticeRow).where(NoticeRow.incident_id == incident_id)
    return db.exec(query.order_by(col(NoticeRow.id))).all()


def discard(db: Session, notice_ids: Collection[int]) -> int:
    """Drop these undelivered notices, or all of them if none is named."""
    chosen = [col(NoticeRow.id).in_(notice_ids)] if notice_ids else []
    return db.exec(delete(NoticeRow).where(_UNDELIVERED, *chosen)).rowcount


def forget_delivered(db: Session, before: datetime) -> None:
    """An incident keeps its notices, since they say who has been told."""
    db.exec(
        delete(NoticeRow).where(col(NoticeRow.delivered_at) < before, col(NoticeRow.incident_id).is_(None))
    )


def recipients(db: Session) -> dict[str, int]:
    return dict(db.exec(select(RecipientRow.address, RecipientRow.id).order_by(col(RecipientRow.id))).all())


def add_recipient(db: Session, address: str) -> None:
    db.add(RecipientRow(address=address))


def remove_recipient(db: Session, recipient_id: int) -> None:
    db.exec(delete(RecipientRow).where(col(RecipientRow.id) == recipient_id))
