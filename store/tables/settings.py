"""A workspace's settings and secrets."""

from datetime import datetime

from sqlmodel import Field, SQLModel


class SettingRow(SQLModel, table=True):
    __tablename__ = "setting"

    key: str = Field(primary_key=True)
    value: str


class SecretRow(SQLModel, table=True):
    __tablename__ = "secret"

    name: str = Field(primary_key=True)
    token: str
    """The value, encrypted with a key that is kept outside the store."""
    updated_at: datetime
