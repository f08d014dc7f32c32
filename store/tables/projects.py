"""Projects and the samples that were sent to them."""

from datetime import datetime

from sqlalchemy import JSON, Index
from sqlmodel import Field, SQLModel


class ProjectRow(SQLModel, table=True):
    __tablename__ = "project"

    # Chosen by the caller, because steps from Edge Impulse name projects by their number there.
    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    name: str = Field(unique=True)
    created: datetime


class SampleRow(SQLModel, table=True):
    """A file that a step sent. Of those with equal content only the first is in the project.

    The others are kept so that the content stays when the first one's item changes.
    """

    __tablename__ = "sample"
    __table_args__ = (
        Index("ix_sample_digest", "project_id", "digest"),
        Index("ix_sample_item", "project_id", "item"),
        Index("ix_sample_group", "project_id", "group_name"),
        {"sqlite_autoincrement": True},
    )

    id: int = Field(default=None, primary_key=True)
    project_id: int = Field(foreign_key="project.id")
    sender: str
    item: str
    file: str
    digest: str
    label: str
    category: str
    by_split: bool
    group_name: str | None = None
    item_metadata: dict[str, str] = Field(sa_type=JSON)
