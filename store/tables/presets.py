"""The presets that users have added."""

from sqlmodel import Field, SQLModel


class PresetRow(SQLModel, table=True):
    __tablename__ = "preset"

    name: str = Field(primary_key=True)
    text: str
    """As YAML."""
