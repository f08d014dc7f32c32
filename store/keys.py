"""Queries on API keys."""

from collections.abc import Sequence
from datetime import datetime

from sqlmodel import Session, col, select, update

from store.tables.keys import KeyRow
from store.tables.pipelines import PipelineRow


def with_pipeline_names(db: Session) -> Sequence[tuple[KeyRow, str | None]]:
    return db.exec(select(KeyRow, PipelineRow.name).outerjoin(PipelineRow).order_by(KeyRow.name)).all()


def by_name(db: Session, name: str) -> KeyRow | None:
    return db.get(KeyRow, name)


def by_digest(db: Session, digest: str) -> KeyRow | None:
    return db.exec(select(KeyRow).where(KeyRow.digest == digest)).first()


def mark_used(db: Session, digest: str, now: datetime) -> None:
    db.exec(update(KeyRow).where(col(KeyRow.digest) == digest).values(last_used_at=now))
