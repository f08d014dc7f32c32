"""Queries on pipelines and their versions."""

from datetime import datetime
from typing import Any

from sqlmodel import Session, select

from store.tables.pipelines import PipelineRow, VersionRow


def by_id(db: Session, pipeline_id: int) -> PipelineRow | None:
    return db.get(PipelineRow, pipeline_id)


def by_name(db: Session, name: str) -> PipelineRow | None:
    return db.exec(select(PipelineRow).where(PipelineRow.name == name)).first()


def document(db: Session, pipeline_id: int, version: int) -> dict[str, Any]:
    return db.get_one(VersionRow, (pipeline_id, version)).document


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
