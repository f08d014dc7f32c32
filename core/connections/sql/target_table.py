"""One table of a database, kept in a shape that can take the rows on offer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.sql.database import Database, SqlColumn, TableLayout
from core.connections.sql.fitting import convert_exactly
from core.errors import PipedeckError
from core.tables.keys import Key, missing_key_faults
from core.tables.spelling import is_number, plain

EXACT_IN_A_DOUBLE = 2**53


@dataclass(frozen=True)
class Fitted:
    """The rows that a table can hold, under its own column names and types."""

    rows: pa.Table
    columns: list[SqlColumn]
    key: Key
    faults: pa.ChunkedArray | None
    """For each row that was offered, why it was left out. None if all of them fit."""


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
        for name in offered:
            column = self.layout.find(name)
            if column and column.required:
                required[column.name] = name
        for key in self.layout.unique_keys:
            if key <= required.keys():
                return Key(tuple(required[name] for name in sorted(key)), unique=True)
        return None

    def fit(self, rows: pa.Table, key: Key, model: TableLayout) -> Fitted:
        """Convert the rows, adding and widening columns for them. `model` has columns to imitate."""
        columns: dict[str, SqlColumn] = {}
        arrays, faults, own_names = [], missing_key_faults(rows, key), {}
        for name, offered in zip(rows.column_names, rows.columns, strict=True):
            values = plain(offered)
            kind = offered.type if pa.types.is_nested(offered.type) else values.type
            key_columns = len(key.columns) if name in key.columns else 0
            column = self._column_for(name, kind, key_columns, model)
            if column is None:
                continue
            if columns.setdefault(column.name, column) is not column:
                raise PipedeckError(
                    f"Two columns would both be stored as {column.name} in {self.table}.",
                    "Rename one of them with a select step.",
                )
            columns[column.name] = column = self._widened(column, values)
            values = self.database.as_list(values, column) if pa.types.is_nested(kind) else values
            converted = convert_exactly(values, self.database.holds(column, values.type))
            faults += self._faults(column, values, converted)
            arrays.append(converted)
            own_names[name] = column.name
        self.add_columns(list(columns.values()))
        fitted, fault = pa.table(arrays, list(columns)), pc.coalesce(*faults) if faults else None
        return Fitted(
            fitted if fault is None else fitted.filter(fault.is_null()),
            list(columns.values()),
            replace(key, columns=tuple(own_names[name] for name in key.columns if name in own_names)),
            fault,
        )

    def fit_keys(self, keys: pa.Table) -> Fitted:
        """Convert keys without changing the table. A key that the table cannot hold is left out."""
        columns, arrays = [], []
        can_be_held = pa.repeat(True, keys.num_rows)
        for name, offered in zip(keys.column_names, keys.columns, strict=True):
            values, column = plain(offered), self.layout.find(name)
            if column is None:
                can_be_held = pc.and_(can_be_held, values.is_null())
                continue
            converted = convert_exactly(values, self.database.holds(column, values.type))
            for fault in self._faults(column, values, converted):
                can_be_held = pc.and_(can_be_held, fault.is_null())
            columns.append(SqlColumn(column.name, column.declared))
            arrays.append(converted)
        rows = pa.table(
            [values.filter(can_be_held) for values in arrays], [column.name for column in columns]
        )
        return Fitted(rows, columns, Key(tuple(rows.column_names)), None)

    def add_columns(self, columns: Sequence[SqlColumn]) -> None:
        if not self.exists:
            return
        for column in columns:
            if not self.layout.find(column.name):
                name = self.database.quote(column.name)
                self.database.execute(f"ALTER TABLE {self.table} ADD COLUMN {name} {column.declared}")
                self._announce(f"added the column {column.name} to {self.table}")

    def widen(self, column: SqlColumn, declared: str) -> None:
        self.database.widen(self.table, column, declared)
        self._announce(f"widened the column {column.name} of {self.table} from whole numbers to decimals")

    def require_unique(self, key: Key, index: str) -> None:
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
        self.database.execute(f"CREATE UNIQUE INDEX {index} ON {self.table} ({names})")
        self._announce(f"added a unique index on {words} to {self.table}")

    def _column_for(
        self, name: str, kind: pa.DataType, key_columns: int, model: TableLayout
    ) -> SqlColumn | None:
        existing, imitated = self.layout.find(name), model.find(name)
        if existing or imitated:
            found = [column for column in (existing, imitated) if column]
            return replace(found[0], required=any(column.required for column in found))
        declared = self.database.declare(kind, key_columns)
        return None if declared is None else SqlColumn(name, declared)

    def _widened(self, column: SqlColumn, values: pa.ChunkedArray) -> SqlColumn:
        if not (is_number(values.type) and pa.types.is_integer(self.database.holds(column, values.type))):
            return column
        if pa.types.is_integer(values.type) or not pc.any(pc.not_equal(pc.trunc(values), values)).as_py():
            return column
        declared = str(self.database.declare(pa.float64(), 0))
        if self.layout.find(column.name):
            name = self.database.quote(column.name)
            beyond = f"{name} NOT BETWEEN -{EXACT_IN_A_DOUBLE} AND {EXACT_IN_A_DOUBLE}"
            if self.database.execute(f"SELECT 1 FROM {self.table} WHERE {beyond} LIMIT 1"):
                return column  # Widening would round what is stored.
            self.widen(column, declared)
        return replace(column, declared=declared)

    def _faults(self, column: SqlColumn, values: pa.ChunkedArray, stored: pa.ChunkedArray) -> list[pa.Array]:
        misfits = [self.database.unstorable(column, stored)]
        if stored.null_count > values.null_count:
            misfits.append(pc.and_(values.is_valid(), stored.is_null()))
        if pa.types.is_string(stored.type) and (longest := self.database.longest_text(column)):
            misfits.append(pc.greater(pc.utf8_length(stored), longest))
        kind = column.declared.partition(" COLLATE")[0]
        marked = [(misfit, f"{column.name} does not fit its column, of type {kind}") for misfit in misfits]
        if column.required and values.null_count:
            marked.append((values.is_null(), f"{column.name} is missing, and the table requires it"))
        return [
            pc.if_else(mask, why, None) for mask, why in marked if mask is not None and pc.any(mask).as_py()
        ]
