"""Opens a store, and brings its tables to the newest revision."""

import sqlite3
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection

from store import snapshots
from store.database import Store
from store.errors import UnreadableStore
from store.migrations.upgrade import known_revisions, migrate, stored_revision


def open_store(location: str | Path, backups: Path | None = None) -> Store:
    """A store of an older revision is first copied into `backups`."""
    store = Store(location)
    try:
        _bring_up_to_date(store, backups)
    except BaseException:
        store.close()
        raise
    return store


def _bring_up_to_date(store: Store, backups: Path | None) -> None:
    with store.read() as db:
        revision = stored_revision(db.connection())
        if revision is not None and revision not in known_revisions():
            raise UnreadableStore(
                f"The store was made by a newer pipedeck (its revision is {revision}), and was left untouched.",
                "Upgrade pipedeck, or restore a backup from before the upgrade.",
            )
        if not store.shared:
            _use_write_ahead_log(db.connection())
    if revision == known_revisions()[-1]:
        return
    if revision and backups:
        _keep_copy(store, revision, backups)
    migrate(store, "head")


def _keep_copy(store: Store, revision: str, backups: Path) -> None:
    """Other processes may be doing the same, and one may migrate the store meanwhile."""
    backups.mkdir(mode=0o700, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=backups) as scratch:
        snapshots.take_snapshot(store, copy := Path(scratch, "store.db"))
        with store.read() as db:
            if stored_revision(db.connection()) == revision:
                copy.replace(backups / f"store-{revision}.db")


def _use_write_ahead_log(connection: Connection) -> None:
    """The change does not wait for a lock, and two first commands may well start together."""
    for _ in range(100):
        try:
            connection.connection.cursor().execute("PRAGMA journal_mode=WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                return
            time.sleep(0.05)
        else:
            return
