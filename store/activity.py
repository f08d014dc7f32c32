"""Queries on who did what."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import tuple_
from sqlmodel import Session, col, delete, or_, select

from store.tables.activity import ActivityRow


def latest(
    db: Session,
    limit: int,
    *,
    subject: str | None = None,
    who: str | None = None,
    since: datetime | None = None,
    pipeline_id: int | None = None,
) -> Sequence[ActivityRow]:
    """Newest first. `who` may be an API key's bare name."""
    query = select(ActivityRow).order_by(col(ActivityRow.id).desc()).limit(limit)
    if subject is not None:
        query = query.where(ActivityRow.subject == subject)
    if who is not None:
        query = query.where(col(ActivityRow.who).in_([who, f"key {who}"]))
    if since is not None:
        query = query.where(ActivityRow.at >= since)
    if pipeline_id is not None:
        query = query.where(ActivityRow.pipeline_id == pipeline_id)
    return db.exec(query).all()


def concerning(
    db: Session,
    pipeline_ids: Collection[int],
    subjects: Collection[tuple[str, str]],
    since: datetime,
    until: datetime,
) -> Sequence[ActivityRow]:
    """What was done to these pipelines, or to these subjects, each a kind and a name. Oldest first."""
    is_about = or_(
        col(ActivityRow.pipeline_id).in_(pipeline_ids),
        tuple_(col(ActivityRow.kind), col(ActivityRow.subject)).in_(subjects),
    )
    query = select(ActivityRow).where(is_about, col(ActivityRow.at).between(since, until))
    return db.exec(query.order_by(col(ActivityRow.id))).all()


def forget(db: Session, before: datetime) -> None:
    db.exec(delete(ActivityRow).where(col(ActivityRow.at) < before))
