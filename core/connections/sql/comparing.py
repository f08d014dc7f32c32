"""Finds the rows that a table holds with other values. It changes nothing."""

import pyarrow as pa

from core.connections.sql.database import Database, SqlColumn
from core.connections.sql.merging import NUMBER, Merge
from core.connections.sql.target_table import TargetTable
from core.tables.keys import Key


def differing_rows(database: Database, name: str, rows: pa.Table, key: Key) -> list[int]:
    """The positions of the rows that an upsert would change. Columns that the table lacks do not count."""
    with database.explaining(f"read {name} in"), database.transaction(lock=None):
        table = database.locate(name)
        target = TargetTable(database, table, lambda _: None)
        if not all(map(target.layout.find, key.columns)):
            return []
        fitted = target.fitter.fit(rows.select(list(filter(target.layout.find, rows.column_names))), key)
        numbers = pa.arange(0, len(rows))
        if fitted.faults is not None:
            numbers = numbers.filter(fitted.faults.is_null())
        if not len(numbers):
            return []
        numbered = database.spelled_for(table, fitted.rows, fitted.key).append_column(NUMBER, numbers)
        number = SqlColumn(NUMBER, str(database.declare(pa.int64(), 0)))
        staged = database.stage([*fitted.columns, number], numbered)
        return sorted(Merge(database, staged, table, fitted.columns, fitted.key).differing())
