"""Named connections, the pipelines that use each, and the traffic that their runs share."""

from datetime import date, datetime
from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from store.tables.pipelines import pipeline_reference


class ConnectionRow(SQLModel, table=True):
    __tablename__ = "connection"

    name: str = Field(primary_key=True)
    document: dict[str, Any] = Field(sa_type=JSON)
    saved_at: datetime
    typed_secrets: list[str] = Field(default_factory=list, sa_type=JSON)
    """The secrets that were made for credentials typed into it. They go when it does."""

    # Copied from the document.
    kind: str = ""
    host: str = ""
    secrets: list[str] = Field(default_factory=list, sa_type=JSON)
    rate: float | None = None
    requests_at_once: int | None = None
    runs_at_once: int | None = None
    expires: date | None = None

    # Its latest hold, which may be over.
    held_at: datetime | None = None
    held_until: datetime | None = None
    hold_note: str | None = None

    # What became of its login.
    login_changed_at: datetime | None = None
    trying_since: datetime | None = None
    """Set while one run tries the login for all."""
    accepted_at: datetime | None = None
    refused_since: datetime | None = None
    refused_at: datetime | None = None
    refusal: str | None = None
    """The server's words, once a refusal counts for all pipelines."""
    refusals: int = 0
    verdicts: dict[str, bool] = Field(default_factory=dict, sa_type=JSON)
    """By pipeline's id, whether its last login was accepted."""

    test_failure: str | None = None
    """Why a test failed or a run did not reach the server, until a login works."""
    reminded_of: date | None = None
    """The `expires` date for which the reminder was sent."""


class ConnectionUseRow(SQLModel, table=True):
    """A pipeline names the connection, or runs one that does."""

    __tablename__ = "connection_use"

    pipeline_id: int = pipeline_reference(primary_key=True)
    connection: str = Field(foreign_key="connection.name", primary_key=True, index=True)


class TrafficRow(SQLModel, table=True):
    """Written for each request, so it is kept apart from the connection's row."""

    __tablename__ = "traffic"

    key: str = Field(primary_key=True)
    """A connection's name, or a description of one that has none."""
    free_at: datetime | None = None
    paused_until: datetime | None = None
    """As the server asked, with Retry-After."""
    in_flight: list[Any] = Field(default_factory=list, sa_type=JSON)
    """For each request: a token, its run's id if it has one, and the Unix time at which it began."""
