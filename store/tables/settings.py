"""A workspace's settings and secrets."""

from datetime import datetime

from sqlmodel import Field

from store.tables.row import Row


class SettingRow(Row, table=True):
    __tablename__ = "setting"

    key: str = Field(primary_key=True)
    value: str


class SecretRow(Row, table=True):
    __tablename__ = "secret"

    name: str = Field(primary_key=True)
    token: str
    """The value, encrypted with a key that is kept outside the store."""
    updated_at: datetime
