"""One table of a database, kept in a shape that can take the rows on offer."""

import hashlib
from collections.abc import Callable, Sequence

import pyarrow as pa

from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.sql.database import Database, SqlColumn
from core.connections.sql.row_fitter import EXACT_IN_A_DOUBLE, RowFitter
from core.errors import PipedeckError
from core.tables.keys import Key


class TargetTable:
    """Valid for one transaction: another pipeline may change the table before the next."""

    def __init__(self, database: Database, table: str, announce: Callable[[str], None]) -> None:
        self.database, self.table, self._announce = database, table, announce
        self.layout = database.layout(table)

    @property
    def exists(self) -> bool:
        return bool(self.layout.columns)

    def is_unique(self, key: Key) -> bool:
        columns = [self.layout.find(name) for name in key.columns]
        return frozenset(column and column.name for column in columns) in self.layout.unique_keys

    def own_key(self, offered: Sequence[str]) -> Key | None:
        """A unique key of the table whose columns are all required and offered, under the offered names."""
        required = {}
        # SQLite does not call the columns of a primary key required, but fills them in.
        primary = {column.name for column in self.layout.columns if column.automatic}
        primary &= next(iter(self.layout.unique_keys), frozenset())
        for name in offered:
            column = self.layout.find(name)
            if column and (column.required or column.name in primary):
                required[column.name] = name
        for key in self.layout.unique_keys:
            if key <= required.keys():
                return Key(tuple(required[name] for name in sorted(key)), unique=True)
        return None

    @property
    def fitter(self) -> RowFitter:
        def may_widen(column: SqlColumn) -> bool:
            return self.can_widen(column) and not self._has_huge_numbers(column)

        return RowFitter(self.database, self.table, self.layout, may_widen)

    def can_widen(self, column: SqlColumn) -> bool:
        is_new = self.layout.find(column.name) is None
        return is_new or (self.database.can_widen(column) and not self.layout.is_view)

    def _has_huge_numbers(self, column: SqlColumn) -> bool:
        """Whether widening would round what is stored."""
        if self.layout.find(column.name) is None:
            return False
        beyond = (
            f"{self.database.quote(column.name)} NOT BETWEEN -{EXACT_IN_A_DOUBLE} AND {EXACT_IN_A_DOUBLE}"
        )
        return bool(self.database.execute(f"SELECT 1 FROM {self.table} WHERE {beyond} LIMIT 1"))

    def adapt(self, columns: Sequence[SqlColumn]) -> list[SqlColumn]:
        """Add and widen columns as needed, and return these columns as the table then has them."""
        if not self.exists:
            return list(columns)
        stored = {column.name: column for column in self.layout.columns}
        differing = [column for column in columns if column != stored.get(column.name)]
        for column in differing:
            if column.name not in stored:
                self.database.add_column(self.table, column)
                self._announce(f"added the column {column.name} to {self.table}")
            elif self._holds_only_whole(stored[column.name]) and not self._holds_only_whole(column):
                self.database.widen(self.table, stored[column.name])
                self._announce(
                    f"widened the column {column.name} of {self.table} from whole numbers to decimals"
                )
        if differing:
            self.layout = self.database.layout(self.table)
        return [self.layout.find(column.name) or column for column in columns]

    def _holds_only_whole(self, column: SqlColumn) -> bool:
        return bool(pa.types.is_integer(self.database.holds(column, pa.float64())))

    def create(self, columns: Sequence[SqlColumn], key: Key) -> None:
        self.database.create(self.table, columns, key)
        if key.columns and not key.unique:
            self.database.execute(f"CREATE INDEX {self._index(columns, key)}")

    def require_unique(self, key: Key) -> None:
        """Give a table that exists already the unique index that finding a row by its key relies on."""
        if self.is_unique(key):
            return
        names, words = self.database.listed(key.columns), ", ".join(key.columns)
        if wider := [other for other in self.layout.unique_keys if other > set(key.columns)]:
            raise PipedeckError(
                f"The key of {self.table} is {', '.join(sorted(wider[0]))}, but that of the rows is {words}.",
                "Set this step's `key` to the table's.",
            )
        filled = " AND ".join(f"{self.database.quote(name)} IS NOT NULL" for name in key.columns)
        repeats = f"SELECT {names} FROM {self.table} WHERE {filled} GROUP BY {names} HAVING count(*) > 1"
        if repeated := self.database.execute(f"{repeats} LIMIT 1"):
            raise PipedeckError(
                f"{self.table} has several rows for one {words}, such as {', '.join(map(str, repeated[0]))}, "
                "so that cannot be its key.",
                "Remove the repeats, set a `key` that tells them apart, or use `mode: append` with no `key`.",
            )
        if not self.layout.is_view:
            self._add_unique_index(key)
            self._announce(f"added a unique index on {words} to {self.table}")

    def _add_unique_index(self, key: Key) -> None:
        statement = f"CREATE UNIQUE INDEX {self._index(self.layout.columns, key)}"
        try:
            with self.database.explaining(f"add a unique index to {self.table} in"):
                self.database.execute(statement)
        except ConnectionFailure as failure:
            if failure.obstacle is Obstacle.NO_PERMISSION:
                failure.hint = f"Ask the table's owner to run: {statement}"
            raise

    def _index(self, columns: Sequence[SqlColumn], key: Key) -> str:
        digest = hashlib.sha256(f"{self.table}{key}".encode()).hexdigest()[:12]
        return f"pipedeck_key_{digest} ON {self.table} ({self.database.indexed(columns, key)})"
