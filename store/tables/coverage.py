"""How many readings each series brought in each hour."""

from sqlmodel import Field

from store.tables.pipelines import PipelineRow
from store.tables.row import Row


class CoverageRow(Row, table=True):
    __tablename__ = "coverage"

    pipeline_id: int = Field(
        foreign_key=f"{PipelineRow.__tablename__}.id", ondelete="CASCADE", primary_key=True
    )
    step: str = Field(primary_key=True)
    day: int = Field(primary_key=True)
    """Counted from 1970, in UTC."""
    packed: bytes
    """Every series of the step, compressed."""
