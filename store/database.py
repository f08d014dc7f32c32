"""The connection to the store, and its two kinds of transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event
from sqlmodel import Session

from store.migrations.upgrade import bring_up_to_date


class Store:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @classmethod
    def open(cls, location: str | Path) -> "Store":
        """Open a SQLite file or a PostgreSQL URL, with its tables up to date."""
        url = URL.create("sqlite", database=str(location)) if isinstance(location, Path) else location
        store = cls(create_engine(url))
        if store.engine.dialect.name == "sqlite":
            event.listen(store.engine, "connect", _configure_sqlite)
        bring_up_to_date(store)
        return store

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self.engine) as db:
            yield db

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One short transaction, committed on leaving. Never hold it over a network call."""
        with Session(self.engine, expire_on_commit=False) as db, db.begin():
            if self.engine.dialect.name == "sqlite":
                # A transaction that reads first and writes later fails at once if another has committed.
                db.connection().exec_driver_sql("BEGIN IMMEDIATE")
            yield db

    def close(self) -> None:
        self.engine.dispose()


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None
    for pragma in ("busy_timeout=60000", "journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
