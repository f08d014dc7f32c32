"""Keys for the HTTP API."""

from datetime import datetime

from sqlmodel import Field, SQLModel

from store.tables.pipelines import pipeline_reference


class KeyRow(SQLModel, table=True):
    """Only a digest is kept, so a copy of the store opens nothing."""

    __tablename__ = "api_key"

    name: str = Field(primary_key=True)
    digest: str = Field(unique=True)
    start: str
    scope: str
    pipeline_id: int | None = pipeline_reference(default=None)
    created_at: datetime
    last_used_at: datetime | None = None
