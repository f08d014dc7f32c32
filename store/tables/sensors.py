"""Alarms, and the periods that people have flagged. Times of readings are in microseconds since 1970."""

from datetime import datetime

from sqlalchemy import BigInteger, Double, Index
from sqlmodel import Field, SQLModel

from store.tables.pipelines import pipeline_reference


class AlarmRow(SQLModel, table=True):
    """One stretch of time in which a sensor was beyond a limit."""

    __tablename__ = "alarm"
    __table_args__ = (
        Index("alarms_by_end", "pipeline_id", "step", "until"),
        {
            "sqlite_autoincrement": True
        },  # An id that someone is about to acknowledge must not pass to another.
    )

    id: int = Field(default=None, primary_key=True)
    pipeline_id: int = pipeline_reference()
    step: str
    sensor: str
    side: str
    """above or below, with a number after it if the sensor has several such limits."""
    unit: str | None = None
    since: int = Field(sa_type=BigInteger)
    until: int | None = Field(default=None, sa_type=BigInteger)
    level: int
    limit: float = Field(sa_type=Double)
    level_since: int = Field(sa_type=BigInteger)
    worst: int
    worst_limit: float = Field(sa_type=Double)
    peak: float = Field(sa_type=Double)
    peak_at: int = Field(sa_type=BigInteger)
    awaits_acknowledgement: bool = Field(index=True)
    """False from the start for one that lay in the past when it was found."""
    acknowledged_at: datetime | None = None
    note: str | None = None


class FlaggedPeriodRow(SQLModel, table=True):
    __tablename__ = "flagged_period"
    __table_args__ = {"sqlite_autoincrement": True}

    id: int = Field(default=None, primary_key=True)
    pipeline_id: int = pipeline_reference(index=True)
    sensor: str
    first: int = Field(sa_type=BigInteger)
    last: int = Field(sa_type=BigInteger)
    flag: int
    note: str
    flagged_at: datetime
