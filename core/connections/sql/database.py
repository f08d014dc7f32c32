"""What the reader and the writer need from a database. Each dialect fills in the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from core.connections.failures import ConnectionFailure, Obstacle
from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.keys import Key

ROUND = "pipedeck_round"
HINTS = {
    Obstacle.UNREACHABLE: "Check that the server is running, and the url's host and port.",
    Obstacle.REFUSED_LOGIN: "Check the url's user, password and database.",
    Obstacle.NO_PERMISSION: "Ask the database's owner to grant this to the url's user, or use another user.",
    Obstacle.BUSY: "Another program may be holding a lock. The next run tries again.",
}


@dataclass(frozen=True)
class SqlColumn:
    name: str
    declared: str
    required: bool = False
    automatic: bool = False
    """The database fills the column in when a row does not give it."""
    computed: bool = False
    """The database always computes the value, and takes none."""
    fixed: bool = False
    """A new row may bring its value, but no update may change it: an identity column of PostgreSQL."""
    is_loose: bool = False
    """Text that differs, as in case or accents, may be equal in this column."""
    collation: str | None = None
    """The SQL name of the one to compare by, where `declared` does not give it."""
    strict: bool = False
    """The column belongs to a STRICT table of SQLite."""


@dataclass(frozen=True)
class TableLayout:
    """A table's columns, and the column names of each unique index, the primary key first."""

    columns: tuple[SqlColumn, ...] = ()
    unique_keys: tuple[frozenset[str], ...] = ()
    is_view: bool = False
    has_row_security: bool = False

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
    host: str
    most_inline_bytes = 0
    """How many bytes of rows a statement can hold."""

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
            raise self.diagnose(error, f"Could not {action} {self.label}") from error

    def failure(self, message: str, obstacle: Obstacle | None, hint: str = "") -> PipedeckError:
        message = " ".join(message.split())
        if obstacle is None:
            return PipedeckError(message, hint)
        return ConnectionFailure(message, hint or HINTS[obstacle], obstacle, self.host)

    def policy_failure(self, table: str, done: str) -> PipedeckError:
        return self.failure(
            f"The row-level security of {table} keeps some rows from being {done}, so nothing was changed.",
            Obstacle.NO_PERMISSION,
        )

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def listed(self, names: Sequence[str], alias: str = "") -> str:
        return ", ".join(alias + self.quote(name) for name in names)

    def collated(self, alias: str, column: SqlColumn) -> str:
        """Name a staged column so that it compares as the table's own does."""
        name = f"{alias}.{self.quote(column.name)}"
        return f"{name} COLLATE {column.collation}" if column.collation else name

    def locate(self, name: str) -> str:
        """Return the SQL for a table's name, which may start with its schema and a dot."""
        return ".".join(self.quote(part) for part in name.split(".", 1))

    def create(self, table: str, columns: Sequence[SqlColumn], key: Key) -> None:
        self.execute(f"CREATE TABLE {table} {self.definition(columns, key, temporary=False)}")

    def definition(self, columns: Sequence[SqlColumn], key: Key, *, temporary: bool) -> str:
        """What follows a table's name in the statement that creates it."""
        parts = [f"{self.quote(column.name)} {column.declared}" for column in columns]
        if key.unique:
            parts.append(f"PRIMARY KEY ({self.listed(key.columns)})")
        return f"({', '.join(parts)})"

    def indexed(self, columns: Sequence[SqlColumn], key: Key) -> str:
        """List the key's columns for an index."""
        return self.listed(key.columns)

    def add_column(self, table: str, column: SqlColumn) -> None:
        self.execute(f"ALTER TABLE {table} ADD COLUMN {self.quote(column.name)} {column.declared}")

    def can_widen(self, column: SqlColumn) -> bool:
        return False

    def widen(self, table: str, column: SqlColumn) -> None:
        """Turn a column of whole numbers, for which `can_widen` holds, into one of decimals."""
        raise NotImplementedError

    @property
    def has_temporary_tables(self) -> bool:
        """Whether this user may create them. One who may not has the rows written into each statement."""
        return True

    def stage(self, columns: Sequence[SqlColumn], rows: pa.Table) -> str:
        """Return SQL that stands for these rows until the next call, or the end of the transaction."""
        if not self.has_temporary_tables:
            self.check_inline_size(rows.nbytes)
            return self.inline(columns, rows)
        staged = self.create_temporary(ROUND, columns, Key())
        self.insert(staged, rows)
        return staged

    def inline(self, columns: Sequence[SqlColumn], rows: pa.Table) -> str:
        """Return a subquery that holds the rows. A column that they lack is empty."""
        raise NotImplementedError

    def check_inline_size(self, size: int) -> None:
        if size > self.most_inline_bytes:
            raise self.failure(
                f"Writing so many rows at once to {self.label} needs the right to create temporary tables.",
                Obstacle.NO_PERMISSION,
            )

    def create_temporary(self, name: str, columns: Sequence[SqlColumn], key: Key) -> str:
        table = self.vacate(name)
        self.execute(f"CREATE TEMPORARY TABLE {table} {self.definition(columns, key, temporary=True)}")
        return table

    def insert_from(self, table: str, names: Sequence[str], query: str) -> None:
        self.execute(f"INSERT INTO {table} ({self.listed(names)}) {query}")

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

    def unrounded(self, source: str, values: Mapping[str, Any]) -> tuple[str, list[str]]:
        """Return the SELECT list that gives the values of `source` in full, and the 4-byte floats that it widens."""
        return "*", []

    def in_order(self, query: str, values: Mapping[str, Any]) -> str:
        """Return the query in a form that keeps its ORDER BY as a subquery."""
        return query

    def update_from(self, table: str, source: str, names: Sequence[str], condition: str) -> int:
        """Copy columns from the rows `s` of `source` to the rows `t` of `table`, and count those."""
        assignments = ", ".join(f"{name} = s.{name}" for name in map(self.quote, names))
        return self.change(f"UPDATE {table} AS t SET {assignments} FROM {source} AS s WHERE {condition}")

    def respell(self, table: str, source: str, names: Sequence[str], condition: str) -> int:
        """As `update_from`, for columns of a key whose new values are equal to the old under their collation."""
        return self.update_from(table, source, names, condition)

    @abstractmethod
    def tables(self) -> list[str]:
        """Name the tables and views that the user can see, as a step would."""

    @abstractmethod
    def may_write(self, table: str | None) -> bool:
        """Whether the user may add rows to the table, or create it. With None, any table will do."""

    @abstractmethod
    def vacate(self, name: str) -> str:
        """Drop the temporary table of this name, if there is one, and return the SQL for the name."""

    @abstractmethod
    def materialize(self, name: str, query: str) -> str:
        """Return SQL that stands for the answer to a query, for use beside the tables that the query reads."""

    @abstractmethod
    def misfits(self, column: SqlColumn, values: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
        """Give masks of the values of the right type that the column would still refuse or alter."""

    @abstractmethod
    def cascades(self, table: str) -> list[str]:
        """Name the other tables whose rows are deleted or changed when a row of this one is deleted."""

    @abstractmethod
    def delete_matching(self, table: str, source: str, condition: str) -> int:
        """Delete and count the rows `t` of `table` that match a row `s` of `source`."""

    @abstractmethod
    def diagnose(self, error: Exception, failed: str) -> PipedeckError:
        """Explain a driver's error. `failed` begins the message."""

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
