"""What pipelines remember between runs."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index, text
from sqlmodel import Field, SQLModel

from store.tables.pipelines import pipeline_reference

IS_PROBLEM = text("kind = 'problem'")


class StateRow(SQLModel, table=True):
    __tablename__ = "state"
    # Every look at the list asks for the few problems among all the entries.
    __table_args__ = (
        Index("problems_of_pipeline", "pipeline_id", sqlite_where=IS_PROBLEM, postgresql_where=IS_PROBLEM),
    )

    pipeline_id: int = pipeline_reference(primary_key=True)
    step: str = Field(primary_key=True)
    kind: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    value: Any = Field(sa_type=JSON)


class StateEditRow(SQLModel, table=True):
    """A manual change to state, with what it takes to undo it."""

    __tablename__ = "state_edit"

    id: int = Field(default=None, primary_key=True)
    pipeline_id: int = pipeline_reference(index=True)
    at: datetime
    summary: str
    before: dict[str, Any] = Field(sa_type=JSON)
    undoes: int | None = None
    undone: bool = False
