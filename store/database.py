"""The connection to the store, and its two kinds of transaction."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, NullPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, OperationalError
from sqlmodel import Session

from store.errors import StoreError, UnreadableStore, install_hint

_BEGIN_WRITING = {
    # A transaction that reads first and writes later would fail at once if another had committed.
    "sqlite": "BEGIN IMMEDIATE",
    # Writers take turns here too, so one piece of code is right on both. A frozen one loses its turn.
    "postgresql": "SELECT set_config('idle_in_transaction_session_timeout', '15s', true), "
    "pg_advisory_xact_lock(hashtext('pipedeck'), hashtext(current_schema()))",
}
_POSTGRES_DEFAULTS = {"connect_timeout": "10", "tcp_user_timeout": "20000", "application_name": "pipedeck"}
_RECOVERS = "A running service goes on by itself."
_SQLITE = {
    "SQLITE_READONLY": ("is read-only", "Check the permissions of the file and of its folder."),
    "SQLITE_CANTOPEN": ("cannot be opened", "Check that its folder exists and that you may write to it."),
    "SQLITE_IOERR": ("cannot be read or written", f"The disk may be full or failing. {_RECOVERS}"),
    "SQLITE_BUSY": ("has been held by another process for a minute", "Look for one that is frozen."),
}
_DISK_FULL, _READ_ONLY, _NOT_PERMITTED = "53100", "25006", "42501"


class Store:
    def __init__(self, location: str | Path) -> None:
        """Reach a SQLite file or a PostgreSQL URL as it is. Most callers want `opening.open_store`."""
        self.location = location
        self.engine = _sqlite(location) if isinstance(location, Path) else _postgres(location)

    @property
    def shared(self) -> bool:
        """Whether other machines can reach it."""
        return not isinstance(self.location, Path)

    @property
    def is_read_only(self) -> bool:
        return isinstance(self.location, Path) and not os.access(self.location, os.W_OK)

    @contextmanager
    def read(self) -> Iterator[Session]:
        with self._faults_in_words(), Session(self.engine) as db:
            yield db

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One short transaction, committed on leaving. Never hold it over a network call, or open another."""
        with self._faults_in_words(), Session(self.engine, expire_on_commit=False) as db, db.begin():
            db.connection().exec_driver_sql(_BEGIN_WRITING[self.engine.dialect.name])
            yield db

    def close(self) -> None:
        """Close the connections. Using the store again opens new ones."""
        self.engine.dispose()

    @contextmanager
    def _faults_in_words(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            if (fault := _store_fault(error, self.engine.url)) is None:
                raise
            self.close()  # A file that was opened read-only would stay so.
            raise fault from error


def _sqlite(path: Path) -> Engine:
    if sqlite3.sqlite_version_info < (3, 34):
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and pipedeck needs 3.34 or later.",
            "Install pipedeck with a Python that has a newer one, such as uv's or conda-forge's.",
        )
    if not path.exists():
        # SQLite gives its log the same mode. Closing a store that is in use would drop its locks.
        path.touch(0o600)
    url = URL.create("sqlite", database=str(path))
    if os.access(path.parent, os.W_OK):
        engine = create_engine(url, max_overflow=-1)
    else:
        engine = create_engine(url, creator=partial(_connect_in_read_only_folder, path), poolclass=NullPool)
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def _connect_in_read_only_folder(path: Path) -> sqlite3.Connection:
    """SQLite would make its log and the log's index beside the store. Which of them exist may change."""
    log, index = (path.with_name(path.name + ending).exists() for ending in ("-wal", "-shm"))
    uri = path.absolute().as_uri()
    if not log:
        return sqlite3.connect(f"{uri}?immutable=1", uri=True)
    if index:
        return sqlite3.connect(path)
    # A sole user of the log keeps its index in memory. Nobody is writing, so no lock is needed.
    connection = sqlite3.connect(f"{uri}?mode=ro&vfs=unix-none", uri=True)
    connection.execute("PRAGMA locking_mode=EXCLUSIVE")
    return connection


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None
    for pragma in (
        "busy_timeout=60000",
        "synchronous=FULL",  # With less, a power cut could undo the record of what was sent.
        "foreign_keys=ON",
        "journal_size_limit=8000000",
    ):
        connection.execute(f"PRAGMA {pragma}")


def _postgres(text: str) -> Engine:
    example = "Write it as postgresql://user:password@host/database."
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise StoreError("The store's URL cannot be read.", example) from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise StoreError(f"A store's URL must name PostgreSQL, not {url.get_backend_name()}.", example)
    if "@" in (url.host or ""):
        raise StoreError("The store's URL has more than one @.", "In a password, write @ as %40.")
    url = url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query})
    try:
        return create_engine(url, pool_size=2, max_overflow=-1, pool_pre_ping=True)
    except ImportError as error:
        raise StoreError("A PostgreSQL store needs its driver.", install_hint("postgres")) from error


def _store_fault(error: DBAPIError, url: URL) -> StoreError | None:
    """In words, why the store cannot be used. None if it is the statement that is wrong."""
    sqlite_code = "_".join(getattr(error.orig, "sqlite_errorname", "").split("_")[:2])
    postgres_code = getattr(error.orig, "sqlstate", None)
    if sqlite_code == "SQLITE_FULL" or postgres_code == _DISK_FULL:
        return StoreError("The disk that holds the store is full.", f"Free some space. {_RECOVERS}", "disk")
    if sqlite_code in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
        hint = "Put a backup in its place with `pipedeck restore FILE`."
        return UnreadableStore(f"The store {url.database} is damaged.", hint)
    if sqlite_code in _SQLITE:
        fault, hint = _SQLITE[sqlite_code]
        return StoreError(f"The store {url.database} {fault}.", hint)
    if isinstance(error, DataError) and "NUL" in str(error.orig):
        return StoreError(
            "A name holds a NUL character, which a PostgreSQL store cannot keep.",
            "Look for a damaged heading in the source.",
        )
    unusable = isinstance(error, OperationalError) or postgres_code in (_READ_ONLY, _NOT_PERMITTED)
    if not sqlite_code and (unusable or error.connection_invalidated):
        reason = " ".join(str(error.orig).partition("\n")[0].split()).rpartition("failed: ")[2]
        return StoreError(
            f"The store {address(url)} cannot be used: {reason.rstrip('.')}.",
            f"Check the database server and PIPEDECK_DATABASE_URL. {_RECOVERS}",
        )
    return None


def address(url: URL) -> str:
    """Where a PostgreSQL store is, with nothing that could be a password."""
    return URL.create("postgresql", url.username, None, url.host, url.port, url.database).render_as_string()
