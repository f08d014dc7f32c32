"""What was created in, and sent to, the platforms that cannot upsert."""

from typing import Any

from sqlalchemy import JSON, BigInteger, UniqueConstraint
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


class PlatformUseRow(SQLModel, table=True):
    __tablename__ = "platform_use"

    pipeline_id: int = pipeline_reference(primary_key=True)
    step: str = Field(primary_key=True)
    platform_id: int = Field(foreign_key="platform.id", ondelete="CASCADE", index=True)
    place: str | None = None
    """Stands for where the step sends. While that stays the same, so does its platform."""


class DestinationRow(SQLModel, table=True):
    __tablename__ = "destination"

    platform_id: int = Field(foreign_key="platform.id", ondelete="CASCADE", primary_key=True)
    series: str = Field(primary_key=True)
    idempotency_key: str
    """Empty while no request to create it can have arrived."""
    remote_id: Any = Field(default=None, sa_type=JSON)
    """None until its creation is answered, and then that answer, as an object, until the id is found in it."""


class ChannelRow(SQLModel, table=True):
    """One step's share of what an address was sent."""

    __tablename__ = "channel"

    family_id: int = Field(primary_key=True)
    name: str = Field(primary_key=True)
    address: str
    step: str
    body: str
    schemes: list[dict[str, Any]] = Field(sa_type=JSON)
    """Each way in which its rows were keyed and digested."""


class JournalRow(SQLModel, table=True):
    """A confirmed request's entries, until they move into a file."""

    __tablename__ = "sent_journal"

    platform_id: int = Field(foreign_key="platform.id", ondelete="CASCADE", primary_key=True)
    number: int = Field(primary_key=True, sa_type=BigInteger)
    scheme: str
    entries: bytes


class SentFileRow(SQLModel, table=True):
    __tablename__ = "sent_file"

    name: str = Field(primary_key=True)
    platform_id: int = Field(foreign_key="platform.id", ondelete="CASCADE", index=True)
    scheme: str
    entries: int
    first_at: int = Field(sa_type=BigInteger)
    last_at: int = Field(sa_type=BigInteger)
    last_number: int = Field(sa_type=BigInteger)


class SentSpansRow(SQLModel, table=True):
    """By series, the first and last time of the readings that version 0.1 had sent and forgotten."""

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
