"""A store's revisions. Alembic is imported only when there is something to migrate."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

from store.database import Store

if TYPE_CHECKING:
    from alembic.config import Config

FOLDER = Path(__file__).parent


def known_revisions() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))


def stored_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    return config


def migrate(store: Store, revision: str) -> None:
    """All or nothing, and once if several processes try."""
    from alembic import command

    if not store.shared:
        # SQLite alters a table by dropping it, which would delete the rows that refer to it.
        store.close()
        with store.read() as db:
            db.connection().exec_driver_sql("PRAGMA foreign_keys=OFF")
    try:
        with store.write() as db:
            command.upgrade(alembic_config(db.connection()), revision)
    finally:
        store.close()
