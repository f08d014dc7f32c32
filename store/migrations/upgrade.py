"""Brings a store to the newest revision. Alembic is imported only when there is something to do."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

if TYPE_CHECKING:
    from alembic.config import Config

    from store.database import Store

FOLDER = Path(__file__).parent


def known_revisions() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))


def stored_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    return config


def bring_up_to_date(store: "Store") -> None:
    with store.read() as db:
        if stored_revision(db.connection()) == known_revisions()[-1]:
            return
    from alembic import command

    with store.write() as db:
        command.upgrade(alembic_config(db.connection()), "head")
