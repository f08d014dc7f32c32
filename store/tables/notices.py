"""The outbox, the incidents that fill it, and the people who can be named by number."""

from datetime import datetime

from sqlalchemy import JSON, false
from sqlmodel import Field, SQLModel

from store.tables.pipelines import pipeline_reference


class IncidentRow(SQLModel, table=True):
    __tablename__ = "incident"
    __table_args__ = {"sqlite_autoincrement": True}

    id: int = Field(default=None, primary_key=True)
    cause: str = Field(index=True)
    opened_at: datetime
    closed_at: datetime | None = Field(default=None, index=True)
    recovery_sent: bool = Field(default=False, index=True, sa_column_kwargs={"server_default": false()})
    """An incident that is over waits with this until one of its pipelines has no other problem."""
    muted_until: datetime | None = None
    muted_by: str | None = None
    note: str | None = None
    repeated_at: datetime | None = None
    """When its alert was last sent again, as nobody had acknowledged it."""
    escalated_at: datetime | None = None


class MemberRow(SQLModel, table=True):
    """One pipeline's part in an incident."""

    __tablename__ = "incident_member"

    incident_id: int = Field(foreign_key="incident.id", ondelete="CASCADE", primary_key=True)
    pipeline_id: int = pipeline_reference(primary_key=True, index=True)
    problems: list[str] = Field(default_factory=list, sa_type=JSON, sa_column_kwargs={"server_default": "[]"})
    """The keys of those of its problems that belong to this incident."""
    health: str
    reason: str
    silent: int
    """How many of its series are silent."""
    error: str | None = None
    hint: str | None = None
    joined_at: datetime
    left_at: datetime | None = None
    left_as: str | None = None
    """The pipeline's status since it left."""
    recovered: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    """Whether all is well with the pipeline."""


class NoticeRow(SQLModel, table=True):
    """One message for one address. Secrets in the address and headers stay references until it is sent."""

    __tablename__ = "notice"
    __table_args__ = {"sqlite_autoincrement": True}

    id: int = Field(default=None, primary_key=True)
    uid: str
    kind: str
    incident_id: int | None = Field(default=None, foreign_key="incident.id", ondelete="SET NULL", index=True)
    channel: str
    address: str
    headers: dict[str, str] = Field(sa_type=JSON)
    subject: str
    body: str
    attachments: list[str] | None = Field(default=None, sa_type=JSON)
    """Paths, which are read when the mail is sent."""
    created_at: datetime
    due_at: datetime
    claimed_until: datetime | None = None
    attempts: int = 0
    error: str | None = None
    delivered_at: datetime | None = Field(default=None, index=True)


class RecipientRow(SQLModel, table=True):
    __tablename__ = "recipient"
    __table_args__ = {"sqlite_autoincrement": True}  # A script's old id must never reach someone else.

    id: int = Field(default=None, primary_key=True)
    address: str = Field(unique=True)
