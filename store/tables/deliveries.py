"""What was created in, and sent to, the platforms that cannot upsert."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, UniqueConstraint, false
from sqlmodel import Field, SQLModel

from store.tables.pipelines import pipeline_reference


class PlatformRow(SQLModel, table=True):
    """One address, as a pipeline and its duplicates share it."""

    __tablename__ = "platform"
    __table_args__ = (UniqueConstraint("family_id", "address"), {"sqlite_autoincrement": True})

    id: int = Field(default=None, primary_key=True)
    family_id: int
    address: str
    held_by: int | None = None
    """The run whose turn it is. It counts only while that run is running."""
    pruned_before: int = 0


class PlatformUseRow(SQLModel, table=True):
    __tablename__ = "platform_use"

    pipeline_id: int = pipeline_reference(primary_key=True)
    step: str = Field(primary_key=True)
    platform_id: int = Field(foreign_key="platform.id", ondelete="CASCADE", index=True)
    caught_up_at: datetime
    """The ledger is kept from here back, so that a pipeline that was paused resends nothing."""
    place: str | None = None
    """Stands for where the step sends. While that stays the same, so does its platform."""
    rereading: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    """Whether state was cleared or rewound, and the pipeline has not caught up since."""


class DestinationRow(SQLModel, table=True):
    __tablename__ = "destination"

    platform_id: int = Field(foreign_key="platform.id", ondelete="CASCADE", primary_key=True)
    series: str = Field(primary_key=True)
    idempotency_key: str
    remote_id: Any = Field(default=None, sa_type=JSON)
    """None until its creation is answered, and then that answer, as an object, until the id is found in it."""


class SentRow(SQLModel, table=True):
    __tablename__ = "sent"
    __table_args__ = {"sqlite_with_rowid": False}

    platform_id: int = Field(foreign_key="platform.id", ondelete="CASCADE", primary_key=True)
    key: bytes = Field(primary_key=True)
    digest: bytes
    seen: int
    """The last day, counted from 1970, on which the row was sent or was read again."""


class SentSpansRow(SQLModel, table=True):
    """Between which times each series was sent. This outlasts the ledger."""

    __tablename__ = "sent_spans"

    platform_id: int = Field(foreign_key="platform.id", ondelete="CASCADE", primary_key=True)
    channel: str = Field(primary_key=True)
    spans: dict[str, Any] = Field(sa_type=JSON)


class BatchRow(SQLModel, table=True):
    """A request that may or may not have arrived."""

    __tablename__ = "saved_batch"

    platform_id: int = Field(foreign_key="platform.id", ondelete="CASCADE", primary_key=True)
    channel: str = Field(primary_key=True)
    batch: dict[str, Any] = Field(sa_type=JSON)
