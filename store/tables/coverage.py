"""How many readings each series brought in each hour."""

from sqlmodel import Field, SQLModel

from store.tables.pipelines import pipeline_reference


class CoverageRow(SQLModel, table=True):
    __tablename__ = "coverage"

    pipeline_id: int = pipeline_reference(primary_key=True)
    step: str = Field(primary_key=True)
    day: int = Field(primary_key=True)
    """Counted from 1970, in UTC."""
    packed: bytes
    """Every series of the step, compressed."""
