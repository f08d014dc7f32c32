"""Decides which column takes each value, and which rows a table cannot hold. It changes no table."""

from collections.abc import Callable, Collection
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
    """The columns that the rows need. The table may still lack them, or have narrower ones."""
    key: Key
    faults: pa.ChunkedArray | None = None
    """For each row that was offered, why it was left out. None if all of them fit."""
    left_out: Collection[str] = ()
    """The offered columns that the table computes by itself."""


@dataclass(frozen=True)
class RowFitter:
    database: Database
    table: str
    layout: TableLayout
    may_widen: Callable[[SqlColumn], bool]
    """Whether a column of whole numbers may become one of decimals."""

    def fit(self, rows: pa.Table, key: Key) -> Fitted:
        columns: dict[str, SqlColumn] = {}
        arrays, faults, own_names, left_out = [], missing_key_faults(rows, key), {}, []
        for name, offered in zip(rows.column_names, rows.columns, strict=True):
            values = plain(offered)
            kind = offered.type if pa.types.is_nested(offered.type) else values.type
            column = self.layout.find(name) or self._new_column(name, kind, key)
            if column is None:
                continue
            if column.computed and name not in key.columns:
                left_out.append(column.name)
                continue
            if column.name in columns:
                raise PipedeckError(
                    f"Two columns would both be stored as {column.name} in {self.table}.",
                    "Rename one of them with a select step.",
                )
            if self._is_too_narrow(column, values) and self.may_widen(column):
                column = replace(column, declared=str(self.database.declare(pa.float64(), 0)))
            if pa.types.is_nested(kind):
                values = self.database.as_list(values, column)
            converted = convert_exactly(values, self.database.holds(column, values.type))
            faults += self._faults(column, values, converted)
            arrays.append(converted)
            columns[column.name], own_names[name] = column, column.name
        fitted, fault = pa.table(arrays, list(columns)), pc.coalesce(*faults) if faults else None
        return Fitted(
            fitted if fault is None else fitted.filter(fault.is_null()),
            list(columns.values()),
            replace(key, columns=tuple(own_names[name] for name in key.columns if name in own_names)),
            fault,
            left_out,
        )

    def fit_keys(self, keys: pa.Table) -> Fitted:
        """Convert keys for the columns as they are. A key that the table cannot hold is left out."""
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
            columns.append(column)
            arrays.append(converted)
        names = [column.name for column in columns]
        return Fitted(
            pa.table([values.filter(can_be_held) for values in arrays], names), columns, Key(tuple(names))
        )

    def _new_column(self, name: str, kind: pa.DataType, key: Key) -> SqlColumn | None:
        declared = self.database.declare(kind, len(key.columns) if name in key.columns else 0)
        if declared is None:
            return None
        return SqlColumn(name, declared, strict=any(column.strict for column in self.layout.columns))

    def _is_too_narrow(self, column: SqlColumn, values: pa.ChunkedArray) -> bool:
        if pa.types.is_integer(values.type) or not is_number(values.type):
            return False
        if not pa.types.is_integer(self.database.holds(column, values.type)):
            return False
        return bool(pc.any(pc.not_equal(pc.trunc(values), values)).as_py())

    def _faults(self, column: SqlColumn, values: pa.ChunkedArray, stored: pa.ChunkedArray) -> list[pa.Array]:
        misfits = list(self.database.misfits(column, stored))
        if stored.null_count > values.null_count:
            misfits.append(pc.and_(values.is_valid(), stored.is_null()))
        kind = column.declared.partition(" COLLATE")[0]
        marked = [(misfit, f"{column.name} does not fit its column, of type {kind}") for misfit in misfits]
        if column.required and values.null_count:
            marked.append((values.is_null(), f"{column.name} is missing, and the table requires it"))
        return [pc.if_else(mask, why, None) for mask, why in marked if pc.any(mask).as_py()]
