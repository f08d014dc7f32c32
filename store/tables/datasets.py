"""Datasets and their items."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, UniqueConstraint
from sqlmodel import Field, SQLModel


class DatasetRow(SQLModel, table=True):
    __tablename__ = "dataset"
    __table_args__ = {"sqlite_autoincrement": True}

    id: int = Field(default=None, primary_key=True)
    name: str = Field(unique=True)
    kind: str
    created: datetime
    # The rows of a dataset of rows are in a file of their own.
    row_count: int = Field(default=0, sa_type=BigInteger)
    row_shape: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)


class ItemRow(SQLModel, table=True):
    __tablename__ = "item"
    __table_args__ = (UniqueConstraint("dataset_id", "name"), {"sqlite_autoincrement": True})

    id: int = Field(default=None, primary_key=True)
    dataset_id: int = Field(foreign_key="dataset.id")
    name: str
    created: datetime
    file_count: int
    size: int = Field(sa_type=BigInteger)
    # The last run that added the item or changed it.
    run_id: int | None = Field(default=None, index=True)
    # A digest of the item as it was delivered, so that delivering it again keeps what blocks have added.
    delivered: str
    source: str
    # The pipeline that it came from, which may be deleted by now. None if it was added by hand.
    pipeline_id: int | None = None
    # The step of that pipeline. None if an earlier version stored the item.
    step: str | None = None
    lineage: list[Any] | None = Field(default=None, sa_type=JSON(none_as_null=True))
    folder: str
    files: list[Any] = Field(sa_type=JSON)
    item_metadata: dict[str, str] = Field(sa_type=JSON)
    # The metadata as it was delivered, and what each block step has changed in it since. None until one does.
    annotations: dict[str, Any] | None = Field(default=None, sa_type=JSON(none_as_null=True))


class RemovalRow(SQLModel, table=True):
    """An item that a person took out of a dataset or a project, which pipelines do not put back."""

    __tablename__ = "item_removal"

    # `dataset` or `project`, and its id.
    holder: str = Field(primary_key=True)
    holder_id: int = Field(primary_key=True)
    name: str = Field(primary_key=True)
    source: str


class FieldRow(SQLModel, table=True):
    """An item's metadata and file names, one to a row, as filters and checklists search them."""

    __tablename__ = "item_field"
    __table_args__ = {"sqlite_with_rowid": False}

    field: str = Field(primary_key=True)
    item_id: int = Field(primary_key=True, index=True, foreign_key="item.id")
    position: int = Field(primary_key=True)
    text: str
    number: float | None = None
