"""Spells rows as the values of SQLite's INSERT statements. Most of a load's time goes into binding them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

VALUES_PER_STATEMENT = 4000  # With one row to a statement, bulk_load takes 1.2 to 1.35 times as long.
_LONG_RUN = 1000


class Values(NamedTuple):
    columns: tuple[str, ...]
    query: str
    parameters: list[Any]


def values_of(rows: pa.Table, most_parameters: int) -> Iterator[Values]:
    """A column that stays the same for many rows, such as a sensor or a unit, is bound once for each statement.

    That halves the time for rows of one reading each.
    """
    steady, ends = _steady_columns(rows)
    changing = rows.drop_columns(steady).combine_chunks()
    columns = (*steady, *changing.column_names)
    marks = f"({','.join('?' * changing.num_columns)})"
    room = min(VALUES_PER_STATEMENT, most_parameters) - len(steady)
    for start, end in pairwise([0, *ends]):
        same = [rows[name][start].as_py() for name in steady]
        for batch in changing[start:end].to_batches(max(1, room // changing.num_columns)):
            query = f"VALUES {','.join([marks] * batch.num_rows)}"
            if steady:  # Without a WHERE, SQLite would take ON CONFLICT for the start of a join.
                query = f"SELECT {'?, ' * len(steady)}* FROM ({query}) WHERE true"
            yield Values(columns, query, same + _row_by_row(batch))


def _steady_columns(rows: pa.Table) -> tuple[list[str], list[int]]:
    """The columns with long runs of one value, and each row before which one of those runs ends."""
    steady: list[str] = []
    ends = {rows.num_rows}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        is_label = pa.types.is_string(column.type) or pa.types.is_integer(column.type)
        if len(column) < _LONG_RUN or len(steady) == rows.num_columns - 1:
            break
        if column.null_count == len(column):
            steady.append(name)
        elif is_label and pc.count_distinct(column[:_LONG_RUN]).as_py() <= 2:
            own = pc.run_end_encode(column.combine_chunks()).run_ends
            if (len(ends) + len(own) - 2) * _LONG_RUN <= len(column):
                steady.append(name)
                ends.update(own.to_pylist())
    return steady, sorted(ends)


def _row_by_row(batch: pa.RecordBatch) -> list[Any]:
    values: list[Any] = [None] * (batch.num_rows * batch.num_columns)
    for position, column in enumerate(batch.columns):
        values[position :: batch.num_columns] = column.to_pylist()
    return values
