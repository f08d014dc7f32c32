"""The base of every table."""

from sqlmodel import SQLModel


class Row(SQLModel):
    # A table's rows are never validated, and building their validators would slow every command's start.
    model_config = {"defer_build": True}
