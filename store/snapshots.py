"""Copies a whole store as it was at one moment, between SQLite and PostgreSQL in either direction."""

from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import (
    JSON,
    Column,
    Connection,
    Integer,
    MetaData,
    Table,
    Text,
    cast,
    column,
    func,
    select,
    table,
    text,
)
from sqlalchemy import type_coerce as read_as

from store.database import Store
from store.errors import UnreadableStore
from store.migrations.upgrade import migrate, stored_revision

_ROWS_AT_ONCE = 2000
_NOT_COPIED = ("alembic_version", "node")
"""Each store has its own revision and its own live processes."""


def take_snapshot(store: Store, path: Path) -> None:
    """Write the store, at its present revision, to a SQLite file. Nobody has to wait meanwhile."""
    path.unlink(missing_ok=True)
    with closing(Store(path)) as snapshot, store.read() as db:
        if not store.shared:
            db.connection().exec_driver_sql("VACUUM INTO ?", (str(path),))
            return
        source = db.connection(execution_options={"isolation_level": "REPEATABLE READ"})
        migrate(snapshot, stored_revision(source) or "head")
        with snapshot.write() as into:
            _copy(source, into.connection(), _tables(into.connection()))


def replace_contents(source: Connection, target: Connection) -> int:
    """Make `target` hold what `source` holds, within the caller's transaction. Returns the count of rows."""
    tables = _tables(target)
    if target.dialect.name == "postgresql":
        target.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
    last_revision = target.scalar(text("SELECT coalesce(max(revision), 0) FROM pipeline"))
    for each in reversed(tables):
        target.execute(each.delete())
    rows = _copy(source, target, tables)
    # No run that is under way may save into the new contents, and whoever follows revisions reads all again.
    target.execute(text("UPDATE run SET node_id = NULL WHERE status = 'running'"))
    target.execute(text("UPDATE pipeline SET revision = revision + :last + 1"), {"last": last_revision})
    return rows


def is_in_use(connection: Connection) -> bool:
    """Whether it holds more than the settings that opening a store leaves."""
    tables = (each for each in _tables(connection) if each.name != "setting")
    return any(connection.scalar(select(1).select_from(each).limit(1)) for each in tables)


def is_sound(store: Store) -> bool:
    """Whether every page of a SQLite store can be read. One that opens may still be damaged further in."""
    with suppress(UnreadableStore), store.read() as db:
        return store.shared or db.connection().scalar(text("PRAGMA quick_check(1)")) == "ok"
    return False


def last_run_id(connection: Connection) -> int:
    return _counter(connection, Table("run", MetaData(), Column("id", Integer)).c.id)


def _tables(connection: Connection) -> list[Table]:
    """Ours, parents first. On PostgreSQL the database may hold other tables too."""
    found = MetaData()
    if connection.dialect.name == "sqlite":
        found.reflect(connection)
    else:
        from store.tables.catalog import all_tables

        found = all_tables()
    return [each for each in found.sorted_tables if each.name not in _NOT_COPIED]


def _copy(source: Connection, target: Connection, tables: list[Table]) -> int:
    are_alike = source.dialect.name == target.dialect.name == "sqlite"
    count = 0
    for each in tables:
        count += sum((_copy_as_stored if are_alike else _copy_converted)(source, target, each))
        if (counter := each.autoincrement_column) is not None and not counter.foreign_keys:
            _raise_counter(target, counter, max(_counter(source, counter), _counter(target, counter)))
    return count


def _copy_as_stored(source: Connection, target: Connection, each: Table) -> Iterator[int]:
    """Gives the size of each batch. With `_copy_converted` in its place, a restore takes 1.7 times as long."""
    query = str(select(each).order_by(*each.primary_key).compile(source))
    insert = str(each.insert().compile(target))
    for rows in source.exec_driver_sql(query).partitions(_ROWS_AT_ONCE):
        target.exec_driver_sql(insert, list(map(tuple, rows)))
        yield len(rows)


def _copy_converted(source: Connection, target: Connection, each: Table) -> Iterator[int]:
    # JSON travels as text, which is faster, and keeps SQL's NULL apart from JSON's.
    columns = [column(one.name, None if isinstance(one.type, JSON) else one.type) for one in each.columns]
    insert = table(each.name, *columns).insert()
    for rows in _read(source, each):
        target.execute(insert, rows)
        yield len(rows)


def _read(source: Connection, each: Table) -> Iterator[list[dict[str, Any]]]:
    as_text = read_as if source.dialect.name == "sqlite" else cast
    in_json = {one.name for one in each.columns if isinstance(one.type, JSON)}
    columns = [as_text(one, Text).label(one.name) if one.name in in_json else one for one in each.columns]
    query = select(*columns).order_by(*each.primary_key).execution_options(yield_per=_ROWS_AT_ONCE)
    for rows in source.execute(query).mappings().partitions():
        yield [{name: _portable(value, name in in_json) for name, value in row.items()} for row in rows]


def _portable(value: Any, is_json: bool) -> Any:
    if isinstance(value, datetime):  # SQLite keeps UTC with no zone.
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return str(value) if is_json and value is not None else value


def _counter(connection: Connection, key: Column[Any]) -> int:
    """The highest id ever given, which may be that of a row since deleted."""
    names = {"table": key.table.name, "key": key.name}
    if connection.dialect.name == "sqlite":
        given = connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :table"), names)
    else:
        query = "SELECT pg_sequence_last_value(pg_get_serial_sequence(:table, :key))"
        given = connection.scalar(text(query), names)
    return max(given or 0, connection.scalar(select(func.max(key))) or 0)


def _raise_counter(connection: Connection, key: Column[Any], to: int) -> None:
    values = {"table": key.table.name, "key": key.name, "to": to}
    if connection.dialect.name == "sqlite":
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:table, :to)"), values)
    elif to:
        connection.execute(text("SELECT setval(pg_get_serial_sequence(:table, :key), :to)"), values)
