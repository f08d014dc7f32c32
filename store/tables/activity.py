"""What people and programs have changed or set going."""

from datetime import datetime

from sqlmodel import Field, SQLModel


class ActivityRow(SQLModel, table=True):
    """It names its subject and refers to no other row, so it outlasts what it is about."""

    __tablename__ = "activity"
    __table_args__ = {"sqlite_autoincrement": True}

    id: int = Field(default=None, primary_key=True)
    at: datetime = Field(index=True)
    who: str
    action: str
    kind: str
    """What the subject is, such as pipeline or connection."""
    subject: str
    detail: str = ""
    pipeline_id: int | None = Field(default=None, index=True)
