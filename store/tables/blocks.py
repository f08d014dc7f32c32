"""The scripts that may run as steps."""

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel


class BlockRow(SQLModel, table=True):
    """What was said on registering a block. The rest is read from its folder whenever it is used."""

    __tablename__ = "block"

    # Chosen by the caller, because steps from Edge Impulse name blocks by their number there.
    id: int = Field(default=None, primary_key=True, sa_column_kwargs={"autoincrement": False})
    name: str = Field(unique=True)
    folder: str
    mode: str | None = None
    interpreter: str | None = None
    command: list[str] = Field(sa_type=JSON)
    secrets: list[str] = Field(sa_type=JSON)
    # Patterns of the files that count as part of it, besides those that its script names.
    uses: list[str] = Field(default_factory=list, sa_type=JSON, sa_column_kwargs={"server_default": "[]"})
