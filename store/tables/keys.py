"""Keys for the HTTP API."""

from datetime import datetime

from sqlmodel import Field

from store.tables.pipelines import PipelineRow
from store.tables.row import Row


class KeyRow(Row, table=True):
    """Only a digest is kept, so a copy of the store opens nothing."""

    __tablename__ = "api_key"

    name: str = Field(primary_key=True)
    digest: str = Field(unique=True)
    start: str
    scope: str
    pipeline_id: int | None = Field(
        default=None, foreign_key=f"{PipelineRow.__tablename__}.id", ondelete="CASCADE"
    )
    created_at: datetime
    last_used_at: datetime | None = None
