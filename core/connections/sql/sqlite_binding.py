"""Rows as the parameters of SQLite statements. Binding them is half of a load, so few values are bound."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def bound_rows(rows: pa.Table, most_values: int) -> Iterator[tuple[str, list[list[Any]]]]:
    """The SQL that gives some of the rows to an INSERT, with the parameters of each time that it is to run."""
    width = rows.num_columns
    size = max(1, most_values // width)
    in_full = rows.num_rows // size * size
    steady = _steady_columns(rows, size) if in_full else ()
    for batch in rows.slice(0, in_full).combine_chunks().to_batches(size):
        # All or none, since compiling a statement takes longer than running it.
        shared = steady if all(batch[at][1:].equals(batch[at][:-1]) for at in steady) else ()
        others = [column for at, column in enumerate(batch.columns) if at not in shared]
        yield _source(width, size, shared), [_row_by_row(others, [batch[at][0].as_py() for at in shared])]
    if in_full < rows.num_rows:
        rest = _row_by_row(rows.slice(in_full).columns, [])
        yield _source(width, 1, ()), [rest[at : at + width] for at in range(0, len(rest), width)]


def _steady_columns(rows: pa.Table, size: int) -> tuple[int, ...]:
    """Columns of text, such as a series' name, that mostly stay the same for a whole statement. Never all."""
    texts = ((at, column) for at, column in enumerate(rows.columns) if pa.types.is_string(column.type))
    changes = {
        at: pc.sum(pc.not_equal(text[1:], text[:-1]).fill_null(True), min_count=0) for at, text in texts
    }
    return tuple(at for at, count in changes.items() if count.as_py() * size < rows.num_rows)[
        : rows.num_columns - 1
    ]


@lru_cache(maxsize=8)
def _source(width: int, size: int, shared: tuple[int, ...]) -> str:
    """A column that all the rows share is bound once, before the others."""
    values = f"VALUES {','.join(['(' + ','.join('?' * (width - len(shared))) + ')'] * size)}"
    if not shared:
        return values
    numbers = iter(range(1, width + 1))
    columns = ("?" if at in shared else f"column{next(numbers)}" for at in range(width))
    return f"SELECT {', '.join(columns)} FROM ({values}) WHERE true"


def _row_by_row(columns: Sequence[pa.Array | pa.ChunkedArray], before: list[Any]) -> list[Any]:
    values: list[Any] = [None] * (len(before) + len(columns) * len(columns[0]))
    values[: len(before)] = before
    for position, column in enumerate(columns, len(before)):
        values[position :: len(columns)] = column.to_pylist()
    return values
