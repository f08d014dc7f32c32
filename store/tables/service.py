"""The processes that supervise runs, and how far each schedule has been followed."""

from datetime import datetime

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from store.tables.pipelines import pipeline_reference


class NodeRow(SQLModel, table=True):
    """A service, a standby, a cluster worker, or a command that supervises its own run."""

    __tablename__ = "node"

    id: str = Field(primary_key=True)
    role: str
    host: str
    pid: int
    started_at: datetime
    lease_until: datetime
    queues: list[str] = Field(default_factory=list, sa_type=JSON)
    address: str | None = None
    """Where its API listens."""


class ScheduleProgressRow(SQLModel, table=True):
    """Every slot up to `reached` is dealt with. Runs cannot tell this, as old ones are removed."""

    __tablename__ = "schedule_mark"

    pipeline_id: int = pipeline_reference(primary_key=True)
    trigger: str = Field(primary_key=True)
    reached: datetime
