"""Queries on pipelines, their versions and their changes of health."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlmodel import Session, Text, and_, cast, col, delete, func, select, update

from store.tables.pipelines import HealthChangeRow, PipelineRow, VersionRow

HEALTH_CHANGES_KEPT = 100
_LARGEST_INTEGER = 2**31 - 1
_REVISIONS = select(PipelineRow.id, PipelineRow.revision)
IS_CURRENT = and_(VersionRow.pipeline_id == PipelineRow.id, VersionRow.version == PipelineRow.version)


def by_id(db: Session, pipeline_id: int) -> PipelineRow | None:
    return db.get(PipelineRow, pipeline_id) if 0 < pipeline_id <= _LARGEST_INTEGER else None


def by_name(db: Session, name: str) -> PipelineRow | None:
    return db.exec(select(PipelineRow).where(PipelineRow.name == name)).first()


def by_ids(db: Session, ids: Collection[int]) -> Sequence[PipelineRow]:
    return db.exec(select(PipelineRow).where(col(PipelineRow.id).in_(ids))).all()


def every(db: Session) -> Sequence[PipelineRow]:
    return db.exec(select(PipelineRow).order_by(PipelineRow.name)).all()


def names(db: Session) -> list[str]:
    return list(db.exec(select(PipelineRow.name).order_by(PipelineRow.name)))


def revisions(db: Session) -> dict[int, int]:
    return dict(db.connection().execute(_REVISIONS).all())


def edition(db: Session) -> tuple[Any, ...]:
    """Changes when a pipeline is added, edited or deleted, and not when it runs."""
    query = select(func.count(), func.max(PipelineRow.id), func.sum(PipelineRow.version))
    return tuple(db.exec(query).one())


def secrets_in_use(db: Session) -> Sequence[tuple[str, Sequence[str]]]:
    """Each pipeline's name, with the secrets that it names."""
    return db.exec(select(PipelineRow.name, PipelineRow.secrets).order_by(PipelineRow.name)).all()


def document(db: Session, pipeline_id: int, version: int) -> dict[str, Any]:
    return db.get_one(VersionRow, (pipeline_id, version)).document


def with_documents(db: Session, paused: bool) -> Sequence[tuple[PipelineRow, dict[str, Any]]]:
    """Oldest first, each with its current document."""
    query = select(PipelineRow, col(VersionRow.document)).join(VersionRow, IS_CURRENT)
    return db.exec(query.where(PipelineRow.paused == paused).order_by(col(PipelineRow.id))).all()


def documents_with_word(db: Session, word: str) -> list[dict[str, Any]]:
    """The current documents that may have this ASCII word as a key or a value. The others are not parsed."""
    query = select(VersionRow.document).join(PipelineRow, IS_CURRENT)
    return [
        dict(found) for found in db.exec(query.where(cast(VersionRow.document, Text).contains(f'"{word}"')))
    ]


def versions(db: Session, pipeline_id: int) -> Sequence[VersionRow]:
    """Oldest first."""
    query = select(VersionRow).where(VersionRow.pipeline_id == pipeline_id)
    return db.exec(query.order_by(col(VersionRow.version))).all()


def save(db: Session, pipeline: PipelineRow | None, document: dict[str, Any], now: datetime) -> PipelineRow:
    """Store the document as the pipeline's next version, or as a new pipeline."""
    if pipeline is None:
        pipeline = PipelineRow(name=document["name"], created_at=now, anchor=now)
    else:
        pipeline.name, pipeline.version = document["name"], pipeline.version + 1
    db.add(pipeline)
    db.flush()
    db.add(VersionRow(pipeline_id=pipeline.id, version=pipeline.version, saved_at=now, document=document))
    return pipeline


def due_for_recheck(db: Session, now: datetime) -> Sequence[PipelineRow]:
    return db.exec(select(PipelineRow).where(col(PipelineRow.recheck_at) <= now)).all()


def with_pause_over(db: Session, now: datetime) -> Sequence[PipelineRow]:
    """One that a restore has held since stays paused."""
    is_over = col(PipelineRow.paused_until) <= now
    return db.exec(select(PipelineRow).where(is_over, col(PipelineRow.hold).is_(None))).all()


def recheck_all(db: Session, now: datetime) -> None:
    db.exec(update(PipelineRow).values(recheck_at=now))


def add_health_change(db: Session, change: HealthChangeRow) -> None:
    db.add(change)
    own = col(HealthChangeRow.pipeline_id) == change.pipeline_id
    newest = select(HealthChangeRow.id).where(own).order_by(col(HealthChangeRow.id).desc())
    too_old = newest.offset(HEALTH_CHANGES_KEPT).limit(1).scalar_subquery()
    db.exec(delete(HealthChangeRow).where(own, col(HealthChangeRow.id) <= too_old))


def health_changes(db: Session, pipeline_id: int, limit: int) -> Sequence[HealthChangeRow]:
    """Newest first."""
    query = select(HealthChangeRow).where(HealthChangeRow.pipeline_id == pipeline_id)
    return db.exec(query.order_by(col(HealthChangeRow.id).desc()).limit(limit)).all()


def remove_health_changes(db: Session, before: datetime) -> None:
    db.exec(delete(HealthChangeRow).where(col(HealthChangeRow.at) < before))
