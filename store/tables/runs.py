"""Runs and their steps."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Index, Integer
from sqlmodel import Field, SQLModel

from store.tables.pipelines import pipeline_reference


class RunRow(SQLModel, table=True):
    __tablename__ = "run"
    __table_args__ = (
        Index("runs_of_pipeline", "pipeline_id", "id"),
        Index("runs_by_status", "status", "pipeline_id"),
        Index("one_run_per_slot", "pipeline_id", "trigger", "slot", unique=True),
        Index("one_running_run", "occupies", unique=True),
        {"sqlite_autoincrement": True},
    )

    id: int = Field(default=None, primary_key=True, sa_type=BigInteger().with_variant(Integer, "sqlite"))
    pipeline_id: int | None = pipeline_reference()
    """None for the preview of a pipeline that was never saved."""
    version: int
    """The latest when the run was queued, and then the latest when it started."""
    trigger: str
    status: str
    queued_at: datetime
    started_at: datetime | None = None
    progressed_at: datetime | None = None
    """When a long run was last seen to get on."""
    finished_at: datetime | None = None

    # What was asked for.
    slot: datetime | None = None
    dry: bool = False
    draft: dict[str, Any] | None = Field(default=None, sa_type=JSON(none_as_null=True))
    row_limit: int | None = None
    since: datetime | None = None
    until: datetime | None = None
    series: list[str] = Field(default_factory=list, sa_type=JSON)
    options: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)

    # Who has it.
    node_id: str | None = None
    """The run's lease is that of this node."""
    host: str | None = None
    occupies: int | None = None
    """The pipeline's id while this is its one running run. A dry run occupies none."""
    stop_requested: bool = False

    # What came of it.
    new: int = Field(default=0, sa_type=BigInteger)
    changed: int = Field(default=0, sa_type=BigInteger)
    unchanged: int = Field(default=0, sa_type=BigInteger)
    rejected: int = Field(default=0, sa_type=BigInteger)
    error: str | None = None
    hint: str | None = None
    cause: str | None = None
    steps: list[dict[str, Any]] = Field(default_factory=list, sa_type=JSON)
    """A report for each step. They are always read and written together, so they share the run's row."""
    size: int = Field(default=0, sa_type=BigInteger)
    """The bytes on disk of its log and recorded rows."""
