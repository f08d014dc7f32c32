"""Sums up which series a table holds and when, without a loop over its rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, HOUR, SECOND
from core.sensors.coverage import KEPT_DAYS, Tallies
from core.tables.series import series_names as series_names
from core.tables.series import times_of as times_of
from core.tables.series import within as within
from core.tables.table import Table


class Extent(NamedTuple):
    first: int
    last: int
    readings: int

    @property
    def spacing(self) -> int:
        """The mean seconds between readings, in whole minutes, so that similar series agree."""
        return (self.last - self.first) // max(self.readings - 1, 1) // (60 * SECOND) * 60


@dataclass(frozen=True)
class Readings:
    names: list[str]
    rows: pa.Table
    """`series`, as an index into the names, and `time`."""

    @classmethod
    def of(cls, table: Table) -> "Readings":
        series = series_names(table).dictionary_encode().combine_chunks()
        rows = pa.table({"series": series.indices, "time": times_of(table)})
        return cls(series.dictionary.to_pylist(), rows.drop_null())

    def between(self, first: int | None, last: int | None) -> "Readings":
        rows, (oldest, newest) = self.rows, self._ends
        if first is not None and oldest < first:
            rows = rows.filter(pc.greater_equal(rows["time"], first))
        if last is not None and newest > last:
            rows = rows.filter(pc.less_equal(rows["time"], last))
        return self if rows is self.rows else Readings(self.names, rows)

    def extents(self) -> dict[str, Extent]:
        if not self.rows.num_rows:
            return {}
        sums = _grouped(
            self._hours, ["series"], first=("first", "min"), last=("last", "max"), size=("size", "sum")
        )
        series, *columns = sums.to_pydict().values()
        return dict(zip(map(self.names.__getitem__, series), map(Extent, *columns), strict=True))

    def tallies(self) -> Tallies:
        """For the days that coverage keeps."""
        kept = self.between((self._ends[1] // DAY - KEPT_DAYS) * DAY, None)
        return Tallies(self.names, *map(_numbers, kept._hours.columns))

    @cached_property
    def _hours(self) -> pa.Table:
        """A row for each series and hour, with the columns of `Tallies`."""
        start = self._ends[0] // HOUR * HOUR
        minute = pc.divide(pc.subtract(self.rows["time"], _int(start)), _int(60 * SECOND))
        hour = pc.divide(minute, _int(60))
        bit = pc.shift_left(_int(1), pc.subtract(minute, pc.multiply(hour, _int(60))))
        # One number for the hour and the series is grouped several times as fast as the pair.
        width = _int(len(self.names))
        cell = pc.add(pc.multiply(hour, width), self.rows["series"])
        cells = _by_cell(pa.table({"cell": cell, "bit": bit, "time": self.rows["time"]})).sort_by("cell")
        hour = pc.divide(cells["cell"], width)
        series = pc.subtract(cells["cell"], pc.multiply(hour, width))
        columns = [series, pc.add(hour, _int(start // HOUR)), *cells.columns[1:]]
        return pa.table(columns, ["series", "hour", *cells.column_names[1:]])

    @cached_property
    def _ends(self) -> tuple[int, int]:
        ends = pc.min_max(self.rows["time"]).as_py()
        return ends["min"] or 0, ends["max"] or 0


def _by_cell(rows: pa.Table) -> pa.Table:
    sums = {"size": ("time", "count"), "first": ("time", "min"), "last": ("time", "max")}
    cells = _grouped(rows, ["cell"], minutes=("bit", "sum"), **sums)
    # Arrow cannot OR a group's bits. Their sum is the same unless a minute repeats, and then it has too few.
    if int.from_bytes(_numbers(cells["minutes"])).bit_count() == rows.num_rows:
        return cells
    minutes = _grouped(rows, ["cell", "bit"], **sums)
    sums = {"size": ("size", "sum"), "first": ("first", "min"), "last": ("last", "max")}
    return _grouped(minutes, ["cell"], minutes=("bit", "sum"), **sums)


def _grouped(rows: pa.Table, keys: list[str], **sums: tuple[str, str]) -> pa.Table:
    grouped = rows.group_by(keys, use_threads=False).aggregate(list(sums.values()))
    return grouped.select([*keys, *("_".join(how) for how in sums.values())]).rename_columns([*keys, *sums])


def _int(value: int) -> pa.Scalar:
    """Arrow takes longer to guess the type of a bare number than to work on a small table."""
    return pa.scalar(value, pa.int64())


def _numbers(column: pa.ChunkedArray) -> memoryview:
    """Python reads these in place, without an object for each."""
    values = pa.concat_arrays(column.cast(pa.int64()).chunks)
    return memoryview(values.buffers()[1]).cast("q")[: len(values)]
