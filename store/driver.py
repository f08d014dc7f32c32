"""The PostgreSQL store as a library sees it that speaks to psycopg itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import inspect

from store.database import Store


def conninfo(store: Store) -> str:
    return psycopg.conninfo.make_conninfo(**_arguments(store))


def _arguments(store: Store) -> dict[str, Any]:
    _, arguments = store.engine.dialect.create_connect_args(store.engine.url)
    return {name: value for name, value in arguments.items() if name != "context"}


@contextmanager
def driver_transaction(store: Store) -> Iterator[psycopg.Connection[Any]]:
    with store.write() as db:
        yield db.connection().connection.driver_connection  # type: ignore[misc]


def install_once(store: Store, table: str, script: str) -> None:
    """Run the script that makes a library's tables, unless `table` is there."""
    with store.write() as db:
        if not inspect(db.connection()).has_table(table):
            db.connection().exec_driver_sql(script, execution_options={"no_parameters": True})
