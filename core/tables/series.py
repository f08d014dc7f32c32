"""The series and the time of each of a table's rows."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros
from core.errors import PipedeckError
from core.tables.spelling import INSTANT
from core.tables.table import Table
from core.tables.window import Window


class InputRows(Protocol):
    """The rows that a step's inputs have now. Each table comes with the id of its step."""

    @property
    def extent(self) -> tuple[int, int]: ...

    def between(self, first: int, last: int) -> Iterable[tuple[str, Table]]: ...


def series_names(table: Table, columns: tuple[str, ...] | None = None) -> pa.ChunkedArray:
    """Each row's series. Several columns are joined by a slash, and with none the name is empty."""
    parts = [table.column(name).cast(pa.string()).fill_null("") for name in columns or table.shape.series]
    if not parts:
        return pa.chunked_array([pa.repeat("", len(table))])
    return pc.binary_join_element_wise(*parts, "/") if len(parts) > 1 else parts[0]


def times_of(table: Table) -> pa.ChunkedArray:
    """In microseconds since 1970."""
    assert table.shape.time
    return table.column(table.shape.time).cast(INSTANT).cast(pa.int64())


def extremes_by(rows: pa.Table, group: str, column: str) -> Iterator[tuple[Any, Any, Any]]:
    """Each value of `group`, with its least and its greatest in `column`."""
    ends = rows.group_by(group, use_threads=False).aggregate([(column, "min"), (column, "max")])
    return zip(*(ends[name].to_pylist() for name in (group, f"{column}_min", f"{column}_max")), strict=True)


def within(table: Table, window: Window) -> Table:
    """The rows that a resync or a backfill asks for."""
    if not len(table):
        return table
    if not table.shape.time:
        raise PipedeckError("These rows have no time, so they have no window.", "Name its column in `time`.")
    times = times_of(table)
    wanted = pc.and_(
        pc.greater_equal(times, micros(window.since)), pc.less_equal(times, micros(window.until))
    )
    if window.series:
        wanted = pc.and_(wanted, pc.is_in(series_names(table), pa.array(window.series)))
    return table.filter(wanted)
