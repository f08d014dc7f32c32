"""Projects, what steps offer to them, their samples and their snapshots."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Index
from sqlmodel import Field, SQLModel


class ProjectRow(SQLModel, table=True):
    __tablename__ = "project"

    # Chosen by the caller, because steps from Edge Impulse name projects by their number there.
    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    name: str = Field(unique=True)
    created: datetime
    # Goes up by one with each change to its samples.
    revision: int = Field(default=0, sa_column_kwargs={"server_default": "0"})


class OfferRow(SQLModel, table=True):
    """A file that a step has offered to a project. One that is withdrawn stays, so that it keeps its side."""

    __tablename__ = "sample"
    __table_args__ = (Index("ix_sample_item", "project_id", "item"), {"sqlite_autoincrement": True})

    id: int = Field(default=None, primary_key=True)
    project_id: int = Field(foreign_key="project.id")
    sender: str
    item: str
    file: str
    digest: str
    label: str
    # The side that the step asked for, or that the split drew.
    category: str
    by_split: bool
    group_name: str | None = None
    item_metadata: dict[str, str] = Field(sa_type=JSON)
    size: int | None = Field(default=None, sa_type=BigInteger)
    lineage: list[Any] | None = Field(default=None, sa_type=JSON(none_as_null=True))
    run_id: int | None = None
    # The shares under which the side was drawn.
    drawn_under: str | None = None
    # Why the step left it out, and why it cannot stand beside other offers.
    left_out: str | None = None
    clash: str | None = None


class SampleRow(SQLModel, table=True):
    """A sample as the project had it from one revision until another. Those with no `until` are in it now."""

    __tablename__ = "sample_version"
    __table_args__ = (Index("ix_sample_version_until", "project_id", "until"), {"sqlite_autoincrement": True})

    id: int = Field(default=None, primary_key=True)
    project_id: int = Field(foreign_key="project.id")
    since: int
    until: int | None = None
    digest: str
    item: str
    file: str
    label: str
    category: str
    group_name: str | None = None
    item_metadata: dict[str, str] = Field(sa_type=JSON)
    lineage: list[Any] | None = Field(default=None, sa_type=JSON(none_as_null=True))
    run_id: int | None = None


class SnapshotRow(SQLModel, table=True):
    """A name for one revision of a project."""

    __tablename__ = "project_snapshot"

    project_id: int = Field(primary_key=True, foreign_key="project.id")
    tag: str = Field(primary_key=True)
    revision: int
    created: datetime
    # One that a run made expires. One that a person tagged does not.
    expires: bool
