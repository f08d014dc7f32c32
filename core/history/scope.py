"""Which of the kept rows are wanted. A scope rules out whole files by their ranges, and then picks rows."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros
from core.tables.matching import ValueRange, among_rows, ranks
from core.tables.series import extremes_by, series_names
from core.tables.table import Shape, Table
from core.tables.window import Window

_MOST_SPANS = 1000
EARLIEST, LATEST = -(2**62), 2**62


class Scope:
    """Every row."""

    def may_meet(self, ranges: Mapping[str, tuple[Any, Any]]) -> bool:
        """Whether rows whose columns lie in these ranges could be wanted."""
        return True

    def pick(self, rows: pa.Table) -> pa.Table:
        return rows


class Spans(Scope):
    """The rows in which a column of times or whole numbers lies in one of some spans, ends included."""

    def __init__(self, column: str, spans: Iterable[tuple[int, int]]) -> None:
        self._column = column
        self.spans: list[tuple[int, int]] = []
        for first, last in sorted(spans):
            if self.spans and first <= self.spans[-1][1] + 1:
                first, last = self.spans[-1][0], max(last, self.spans.pop()[1])
            self.spans.append((first, last))
        self._lasts = [last for _, last in self.spans]

    def may_meet(self, ranges: Mapping[str, tuple[Any, Any]]) -> bool:
        if self._column not in ranges:
            return bool(self.spans)
        low, high = ranges[self._column]
        at = bisect_left(self._lasts, low)
        return at < len(self.spans) and self.spans[at][0] <= high

    def holds(self, rows: pa.Table) -> pa.ChunkedArray:
        passed = pc.search_sorted(self._edges, ranks(rows[self._column]), side="right")
        return pc.equal(pc.bit_wise_and(passed.cast(pa.int64()), 1), 1).fill_null(False)

    def pick(self, rows: pa.Table) -> pa.Table:
        is_held = self.holds(rows)
        return rows if pc.all(is_held).as_py() else rows.filter(is_held)

    @cached_property
    def _edges(self) -> pa.Array:
        return pa.array([edge for first, last in self.spans for edge in (first, last + 1)], pa.int64())


def spans_of(values: pa.ChunkedArray) -> list[tuple[int, int]]:
    """A few spans that hold all of these times or whole numbers, and leave out the wide gaps between them."""
    numbers = ranks(values).drop_null()
    if not len(numbers):
        return []
    low, high = pc.min_max(numbers).as_py().values()
    bucket = pc.divide(pc.subtract(numbers, low), (high - low) // _MOST_SPANS + 1)
    rows = pa.table({"bucket": bucket, "value": numbers})
    return [(first, last) for _, first, last in extremes_by(rows, "bucket", "value")]


class Keys(Scope):
    """The rows that agree with one of these in all of its columns."""

    def __init__(self, keys: pa.Table) -> None:
        self.keys = keys
        self._ranges: dict[str, Scope | ValueRange | None] = {}

    def may_meet(self, ranges: Mapping[str, tuple[Any, Any]]) -> bool:
        for name in ranges.keys() & self._names:
            if name not in self._ranges:
                self._ranges[name] = self._range_of(name)
            wanted = self._ranges[name]
            if isinstance(wanted, Scope) and not wanted.may_meet(ranges):
                return False
            if isinstance(wanted, ValueRange) and wanted.apart_from(ValueRange(*ranges[name])):
                return False
        return True

    def pick(self, rows: pa.Table) -> pa.Table:
        return rows.filter(among_rows(rows, self.keys))

    @cached_property
    def _names(self) -> set[str]:
        return set(self.keys.column_names)

    def _range_of(self, name: str) -> Scope | ValueRange | None:
        values = self.keys[name]
        if pa.types.is_timestamp(values.type) and not values.null_count:
            return Spans(name, spans_of(values))
        return ValueRange.of(values)


class WindowScope(Spans):
    """The readings of a stretch of time, for some series or for all."""

    def __init__(self, window: Window, shape: Shape) -> None:
        assert shape.time
        super().__init__(shape.time, [(micros(window.since), micros(window.until))])
        self._series, self._shape = window.series, shape

    def holds(self, rows: pa.Table) -> pa.ChunkedArray:
        if not self._series:
            return super().holds(rows)
        names = series_names(Table.unpack(rows, self._shape))
        return pc.and_(super().holds(rows), pc.is_in(names, pa.array(self._series)))
