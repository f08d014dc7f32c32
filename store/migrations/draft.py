"""Writes the next migration from what the tables changed: `python -m store.migrations.draft "Add a column"`."""

import sys

from alembic import command
from sqlalchemy import create_engine

from store.migrations.upgrade import alembic_config, known_revisions
from store.tables.catalog import all_tables

if __name__ == "__main__":
    with create_engine("sqlite://").begin() as connection:
        config = alembic_config(connection)
        config.attributes["metadata"] = all_tables()
        command.upgrade(config, "head")
        command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{len(known_revisions()) + 1:04}")
