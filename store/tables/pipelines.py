"""Pipelines, every version that was saved of them, and their changes of health."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, literal_column
from sqlmodel import Field, SQLModel


class PipelineRow(SQLModel, table=True):
    """Holds all that a list or the scheduler needs, so that neither reads a document or a finished run."""

    __tablename__ = "pipeline"
    __table_args__ = {"sqlite_autoincrement": True}  # State belongs to the id, so none is reused.

    id: int = Field(default=None, primary_key=True)
    name: str = Field(unique=True)
    original_id: int | None = None
    """The first pipeline of those that were duplicated from one another."""
    version: int = 1
    created_at: datetime
    paused: bool = False
    paused_until: datetime | None = None
    hold: str | None = None
    """Why it may not run, even by hand, until it is resumed."""
    resumed_at: datetime | None = None
    pauses: list[Any] = Field(default_factory=list, sa_type=JSON, sa_column_kwargs={"server_default": "[]"})
    """The start and end of its latest pauses."""
    revision: int = Field(
        default=0, sa_type=BigInteger, sa_column_kwargs={"onupdate": literal_column("revision") + 1}
    )
    """Rises with every update, so that a screen reads only the rows that changed."""
    state_epoch: int = 0
    """Rises with every manual change to state. A run that began before one may not save state."""

    # Copied from the current version.
    description: str = ""
    tags: list[str] = Field(default_factory=list, sa_type=JSON)
    secrets: list[str] = Field(default_factory=list, sa_type=JSON)
    limits: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    every_seconds: float | None = None
    cron: str | None = None
    anchor: datetime
    """When the schedule was last changed. Intervals count from here."""
    resync_seconds: float | None = None
    resync_anchor: datetime | None = None
    """When the nightly resync was turned on."""

    # What its runs have come to.
    consecutive_failures: int = 0
    failing_since: datetime | None = None
    runs_behind: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    """How many runs in a row have left a target behind."""
    last_success: datetime | None = None
    last_error: str | None = None
    last_hint: str | None = None
    last_cause: str | None = None
    last_rows: int | None = Field(default=None, sa_type=BigInteger)
    recent: str = ""
    """A letter for each of the latest runs, oldest first."""
    series_summary: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    """How many series are watched, and how many were silent when its health was last stored."""
    rejects: dict[str, Any] = Field(
        default_factory=dict, sa_type=JSON, sa_column_kwargs={"server_default": "{}"}
    )
    """For each step that has rejects, their number and its latest runs."""
    health: str = "new"
    """The status that was last announced. The true one is always worked out from the facts and the clock."""
    recheck_at: datetime | None = Field(default=None, index=True)
    """When time alone will bring a problem."""

    @property
    def family_id(self) -> int:
        return self.original_id or self.id


def pipeline_reference(**options: Any) -> Any:
    """A column that names a pipeline. Its row is deleted with the pipeline."""
    return Field(foreign_key="pipeline.id", ondelete="CASCADE", **options)


class VersionRow(SQLModel, table=True):
    __tablename__ = "pipeline_version"

    pipeline_id: int = pipeline_reference(primary_key=True)
    version: int = Field(primary_key=True)
    saved_at: datetime
    document: dict[str, Any] = Field(sa_type=JSON)


class HealthChangeRow(SQLModel, table=True):
    __tablename__ = "health_change"

    id: int = Field(default=None, primary_key=True)
    pipeline_id: int = pipeline_reference(index=True)
    at: datetime
    before: str
    after: str
    reason: str
