"""Runs and their steps."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger
from sqlmodel import Field, SQLModel

from store.tables.pipelines import PipelineRow


class RunRow(SQLModel, table=True):
    __tablename__ = "run"
    __table_args__ = {"sqlite_autoincrement": True}

    id: int = Field(default=None, primary_key=True)
    pipeline_id: int = Field(foreign_key=f"{PipelineRow.__tablename__}.id", ondelete="CASCADE", index=True)
    version: int
    trigger: str
    status: str
    queued_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    new: int = Field(default=0, sa_type=BigInteger)
    changed: int = Field(default=0, sa_type=BigInteger)
    unchanged: int = Field(default=0, sa_type=BigInteger)
    rejected: int = Field(default=0, sa_type=BigInteger)
    error: str | None = None
    hint: str | None = None
    cause: str | None = None
    steps: list[dict[str, Any]] = Field(default_factory=list, sa_type=JSON)
    """A report for each step. They are always read and written together, so they share the run's row."""
