"""Stores a version of a pipeline, and copies to its row what lists and the scheduler need."""

from datetime import datetime, timedelta

from sqlmodel import Session

from core.health.records import stored_limits
from core.pipelines.definition import Definition, Document
from core.pipelines.schedule import longest_gap
from core.templates import secrets_in
from store import pipelines
from store.tables.pipelines import PipelineRow


def save_version(db: Session, pipeline: PipelineRow | None, document: Document, now: datetime) -> PipelineRow:
    """The document must have been checked, and must hold no credential."""
    definition = Definition.model_validate(document)
    pipeline = pipelines.save(db, pipeline, document | {"name": definition.name}, now)
    pipeline.description, pipeline.tags = definition.description, definition.tags
    pipeline.secrets = sorted(secrets_in([document.get("notify"), document.get("alarms"), definition.steps]))
    pipeline.limits = stored_limits(
        definition.health.limits(longest_gap(definition.interval, definition.cron))
    )

    schedule = _seconds(definition.interval), definition.cron
    if schedule != (pipeline.every_seconds, pipeline.cron):
        pipeline.every_seconds, pipeline.cron = schedule
        pipeline.anchor = now
    pipeline.resync_seconds = _seconds(definition.resync_window)
    pipeline.resync_anchor = (pipeline.resync_anchor or now) if definition.resync_window else None
    return pipeline


def saved_document(db: Session, pipeline: PipelineRow) -> Document:
    return pipelines.document(db, pipeline.id, pipeline.version)


def saved_definition(db: Session, name: str) -> Definition | None:
    pipeline = pipelines.by_name(db, name)
    return Definition.model_validate(saved_document(db, pipeline)) if pipeline else None


def _seconds(span: timedelta | None) -> float | None:
    return span.total_seconds() if span else None
