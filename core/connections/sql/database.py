"""What the reader and the writer need from a database. Each dialect fills in the rest."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.keys import Key

CHECK_THE_SERVER = "Check that the server is running, and the url's host, port, user, password and database."
END_THE_LOCK = "Another program may be holding a lock. The next run tries again."
ASK_FOR_RIGHTS = "Ask the database's owner to grant this to the url's user, or use another user."


@dataclass(frozen=True)
class SqlColumn:
    name: str
    declared: str
    required: bool = False
    automatic: bool = False
    """The database fills the column in when a row does not give it."""


@dataclass(frozen=True)
class TableLayout:
    """A table's columns, and the column names of each unique index, the primary key first."""

    columns: tuple[SqlColumn, ...] = ()
    unique_keys: tuple[frozenset[str], ...] = ()

    def find(self, name: str) -> SqlColumn | None:
        """Return the column of that name, or else one that differs only in letter case."""
        alike = [column for column in self.columns if column.name.lower() == name.lower()]
        exact = [column for column in alike if column.name == name]
        return next(iter(exact or alike), None)


def with_percent_marks(query: str, words: Iterable[str]) -> str:
    """The query for a driver that marks a bound value as %(name)s, and reads any other % as such a mark."""
    query = query.replace("%", "%%")
    for word in words:
        query = query.replace(word, f"%({word})s")
    return query


class Database(ABC):
    """One connection. Arguments named `table` are SQL, as `locate` returns it."""

    driver_error: type[Exception]
    connection: Any
    label: str
    """Names the database in messages, and holds no password."""

    def close(self) -> None:
        self.connection.close()

    def execute(self, statement: str) -> list[Any]:
        cursor = self.connection.cursor()
        cursor.execute(statement)
        return list(cursor.fetchall()) if cursor.description else []

    def change(self, statement: str) -> int:
        """Return how many rows the statement wrote."""
        cursor = self.connection.cursor()
        cursor.execute(statement)
        return int(cursor.rowcount)

    @contextmanager
    def explaining(self, action: str) -> Iterator[None]:
        """Turn the driver's errors into ours; `action` completes "Could not ..."."""
        try:
            yield
        except self.driver_error as error:
            reason, hint, cause = self.diagnose(error)
            message = f"Could not {action} {self.label}: {' '.join(reason.split())}"
            raise PipedeckError(message, hint=hint, cause=cause) from error

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def listed(self, names: Sequence[str], alias: str = "") -> str:
        return ", ".join(alias + self.quote(name) for name in names)

    def locate(self, name: str) -> str:
        """Return the SQL for a table's name, which may start with its schema and a dot."""
        return ".".join(self.quote(part) for part in name.split(".", 1))

    def create(self, table: str, columns: Sequence[SqlColumn], key: Key, *, temporary: bool = False) -> None:
        parts = [f"{self.quote(column.name)} {column.declared}" for column in columns]
        if key.unique:
            parts.append(f"PRIMARY KEY ({self.listed(key.columns)})")
        kind = "TEMPORARY TABLE" if temporary else "TABLE"
        self.execute(f"CREATE {kind} {table} ({', '.join(parts)}) {self.table_options(key)}")

    def drop_temporary(self, table: str) -> None:
        self.execute(f"DROP TABLE IF EXISTS {table}")

    def table_options(self, key: Key) -> str:
        return ""

    def widen(self, table: str, column: SqlColumn, declared: str) -> None:
        self.execute(f"ALTER TABLE {table} ALTER COLUMN {self.quote(column.name)} TYPE {declared}")

    def longest_text(self, column: SqlColumn) -> int | None:
        limit = re.match(r"(?:var)?char(?:acter)?(?: varying)?\((\d+)\)", column.declared.lower())
        return int(limit[1]) if limit else None

    def unstorable(self, column: SqlColumn, values: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """Mark the values of the right type that the column would still refuse or alter."""
        return None

    def as_list(self, documents: pa.ChunkedArray, column: SqlColumn) -> pa.ChunkedArray:
        """Spell the JSON of nested values for the column, if that is an array."""
        return documents

    def spelled_for(self, table: str, rows: pa.Table, key: Key) -> pa.Table:
        """Return the rows in the form that `table` stores them in."""
        return rows

    def upsert_directly(self, table: str, rows: pa.Table, key: Key) -> Counts | None:
        """Upsert without a staging table, or do nothing and return None."""
        return None

    def narrowing(self, rows: pa.Table, key: Key) -> list[str]:
        """Return conditions on `t` that all rows with these keys meet, if that speeds up a join."""
        return []

    def update_from(self, table: str, source: str, names: Sequence[str], condition: str) -> int:
        """Copy columns from the rows `s` of `source` to the rows `t` of `table`, and count those."""
        assignments = ", ".join(f"{name} = s.{name}" for name in map(self.quote, names))
        return self.change(f"UPDATE {table} AS t SET {assignments} FROM {source} AS s WHERE {condition}")

    @abstractmethod
    def delete_matching(self, table: str, source: str, condition: str) -> int:
        """Delete and count the rows `t` of `table` that match a row `s` of `source`."""

    @abstractmethod
    def diagnose(self, error: Exception) -> tuple[str, str, str | None]:
        """Return the reason, a hint and the cause of a driver's error."""

    @abstractmethod
    def transaction(self, lock: str | None) -> AbstractContextManager[None]:
        """Commit all or nothing, while other pipelines wait to write to the table `lock`."""

    @abstractmethod
    def layout(self, table: str) -> TableLayout:
        """Describe a table. One that does not exist has no columns."""

    @abstractmethod
    def declare(self, kind: pa.DataType, key_columns: int) -> str | None:
        """Return the SQL type for a new column, or None until its type is known.

        `key_columns` is the size of the key that the column belongs to, or 0.
        """

    @abstractmethod
    def holds(self, column: SqlColumn, offered: pa.DataType) -> pa.DataType:
        """Return the type that a column stores when it is given values of the type `offered`."""

    @abstractmethod
    def comparable(self, expression: str, column: SqlColumn) -> str:
        """Wrap an expression so that it equals only the very same value, whatever the collation."""

    @abstractmethod
    def same(self, left: str, right: str) -> str:
        """Return SQL that compares two lists of expressions, where NULL equals NULL."""

    @abstractmethod
    def insert(self, table: str, rows: pa.Table) -> None: ...

    @abstractmethod
    def select(self, query: str, values: Mapping[str, Any]) -> AbstractContextManager[Any]:
        """Open a cursor that streams a query's rows and can change nothing.

        Each key of `values` is a word in the query that stands for a bound value.
        """
