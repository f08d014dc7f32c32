"""Spells rows as the values of SQLite's INSERT statements. Most of a load's time goes into binding them."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.arrays import contiguous

VALUES_PER_STATEMENT = 4000  # With one row to a statement, bulk_load takes 1.2 to 1.35 times as long.
_LONG_RUN = 250
_STRUCT_CODES = {pa.float64(): "d", pa.int64(): "q"}


class Values:
    """A column that stays the same for many rows, such as a sensor or a unit, is bound once for each statement.

    That halves the time for rows of one reading each.
    """

    def __init__(self, rows: pa.Table, most_parameters: int) -> None:
        steady, self._bounds = _steady_columns(rows)
        self._steady = rows.select(steady).take(self._bounds[:-1]).to_pydict()
        self._changing = [_reader(_bindable(column)) for column in rows.drop_columns(steady).columns]
        room = min(VALUES_PER_STATEMENT, most_parameters) - len(steady)
        self._most_rows = max(1, room // len(self._changing))
        self.columns = [*steady, *(name for name in rows.column_names if name not in steady)]

    def query(self, count: int) -> str:
        """What gives this many rows."""
        marks = f"({','.join('?' * len(self._changing))})"
        query = f"VALUES {','.join([marks] * count)}"
        if not self._steady:
            return query
        # Without a WHERE, SQLite would take ON CONFLICT for the start of a join.
        return f"SELECT {'?, ' * len(self._steady)}* FROM ({query}) WHERE true"

    def statements(self) -> Iterator[tuple[int, list[Any]]]:
        """The number of rows and the parameters of each. There are few sizes, as each must be compiled."""
        for run, (start, end) in enumerate(pairwise(self._bounds)):
            same = [values[run] for values in self._steady.values()]
            while left := end - start:
                count = self._most_rows if left >= self._most_rows else 2 ** (left.bit_length() - 1)
                yield count, self._parameters(same, start, count)
                start += count

    def _parameters(self, same: list[Any], start: int, count: int) -> list[Any]:
        width = len(self._changing)
        parameters = same + [None] * (count * width)
        for position, read in enumerate(self._changing, len(same)):
            parameters[position::width] = read(start, count)
        return parameters


def _reader(values: pa.Array) -> Callable[[int, int], Sequence[Any]]:
    """Gives so many values from a row on. `struct` makes Python's numbers in half the time that Arrow takes."""
    code = _STRUCT_CODES.get(values.type)
    if code is None or values.null_count:
        return lambda start, count: values.slice(start, count).to_pylist()
    size = struct.calcsize(code)
    content = memoryview(values.buffers()[1])[values.offset * size :]
    return lambda start, count: struct.unpack_from(f"{count}{code}", content, start * size)


def _bindable(column: pa.ChunkedArray) -> pa.Array:
    """SQLite stores NaN as NULL, and Python binds it in a fraction of the time of None."""
    if column.null_count and pa.types.is_floating(column.type):
        column = column.fill_null(math.nan)
    return contiguous(column)


def _steady_columns(rows: pa.Table) -> tuple[list[str], list[int]]:
    """The columns with long runs of one value, and the rows at which any of those runs starts or ends."""
    steady: list[str] = []
    bounds = {0, rows.num_rows}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        is_label = pa.types.is_string(column.type) or pa.types.is_integer(column.type)
        if len(column) < _LONG_RUN or len(steady) == rows.num_columns - 1:
            break
        if column.null_count == len(column):
            steady.append(name)
        elif is_label and pc.count_distinct(column[:_LONG_RUN]).as_py() <= 4:
            ends = pc.run_end_encode(contiguous(column)).run_ends
            most = len(column) // _LONG_RUN + 1
            if len(ends) <= most and len(joined := bounds.union(ends.to_pylist())) <= most:
                steady.append(name)
                bounds = joined
    return steady, sorted(bounds)
