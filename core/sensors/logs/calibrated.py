"""What a `sensors` step has given. Each file is in order of sensor and time, so a chart reads little of it.

Of two rows with one sensor and time, the later file's counts. A row with no flag withdraws the earlier ones.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from core.history.parts import Part
from core.history.scope import Scope, Spans
from core.history.shelf import Shelf
from core.sensors.logs.log import READINGS, ROWS_AT_ONCE, News, add_news
from core.sensors.quality.flags import is_by_hand
from core.sensors.timeline import EARLIEST, LATEST, beginnings, column, endings, last_of_each_time
from core.tables.keys import latest_rows
from core.tables.schemas import conform
from core.tables.sealing import SEALED
from core.tables.spelling import INSTANT

KIND = "readings"
_STORED = READINGS.set(0, pa.field("sensor", pa.string())).set(1, pa.field("time", INSTANT))
_RANGED = ("time", "sensor")
_GROUP_ROWS = 16_384
_FILE_ROWS = 3_000_000
_SMALL_FILES = 8


class ReadingShelf(Shelf):
    small_cells = _FILE_ROWS * len(_STORED)

    def encode(self, file: IO[bytes], rows: pa.Table, ranged: Sequence[str]) -> None:
        pq.write_table(
            rows,
            file,
            _GROUP_ROWS,
            compression="zstd",
            use_dictionary=["sensor", "flag", "note"],
            column_encoding={"time": "DELTA_BINARY_PACKED"},
            write_statistics=["sensor"],
            store_schema=False,
        )

    def stays_apart(self, part: Part, later: Sequence[Part]) -> bool:
        """A first load gives large files of a few sensors each, and a chart already reads only one of them."""
        ends = [each.ranges.get("sensor") for each in (part, *later[:1])]
        has_own_sensors = len(ends) == 2 and ends[0] and ends[1] and str(ends[0][1]) <= str(ends[1][0])
        return bool(has_own_sensors and part.rows > _GROUP_ROWS) or super().stays_apart(part, later)

    def groups_for(self, file: pq.ParquetFile, scope: Scope | None) -> list[int]:
        groups, metadata = range(file.num_row_groups), file.metadata
        is_masked = SEALED in file.schema_arrow.names
        if is_masked or not isinstance(scope, _OfSensors) or len(scope.names) > len(groups):
            return list(groups)
        wanted: set[int] = set()
        for name in scope.names:
            at = bisect_left(
                groups, name, key=lambda group: metadata.row_group(group).column(0).statistics.max
            )
            while at < len(groups) and metadata.row_group(at).column(0).statistics.min <= name:
                wanted.add(at)
                at += 1
        return sorted(wanted)


class CalibratedLog:
    def __init__(self, shelf: ReadingShelf) -> None:
        self.shelf = shelf
        self._added: set[str] = set()
        self._news: dict[str, News] = {}
        """Of the files in `_added`, which saves reading them again."""

    @property
    def parts(self) -> list[Part]:
        return self.shelf.parts(KIND)

    @property
    def last_change(self) -> int:
        return max((part.changes[1] for part in self.parts), default=0)

    def add(self, rows: pa.Table, change: int) -> None:
        """Rows with only a sensor and a time withdraw those readings."""
        rows = _in_order(conform(rows, _STORED))
        news = _summed_up(rows)
        self._added.add(self.shelf.add(KIND, rows, _RANGED, change, sensors=len(news)).name)
        add_news(self._news, news)

    def merge(self) -> None:
        for parts in self.shelf.mergeable(KIND, _SMALL_FILES):
            self.shelf.replace(KIND, parts, _in_order(pa.concat_tables(map(self.shelf.read, parts))))

    def erase(self, before: int, sensors: Sequence[str] | None = None) -> None:
        """The readings before this time, of these sensors or of all."""
        span = Spans("time", [(EARLIEST, before - 1)])
        for part in [part for part in self.parts if span.may_meet(part.ranges)]:
            rows = self.shelf.read(part)
            is_gone = span.holds(rows)
            if sensors is not None:
                is_gone = pc.and_(is_gone, pc.is_in(rows["sensor"], pa.array(sensors, pa.string())))
            if pc.any(is_gone).as_py():
                self.shelf.replace(KIND, [part], rows.filter(pc.invert(is_gone)))

    def news(self, after: int) -> Iterator[Mapping[str, News]]:
        for part in self.parts:
            if part.changes[1] > after and part.name not in self._added:
                yield _summed_up(self.shelf.read(part))
        yield self._news

    def read(
        self, sensors: Sequence[tuple[str, str]], first: int = EARLIEST, last: int = LATEST
    ) -> Iterator[pa.Table]:
        span = Spans("time", [(first, last)])
        parts = [part for part in self.parts if span.may_meet(part.ranges)]
        known = max([len(sensors), *(part.notes["sensors"] for part in parts)])
        at_once = max(ROWS_AT_ONCE * known // max(sum(part.rows for part in parts), 1), 1)
        wanted = sorted((name, number) for number, (name, _) in enumerate(sensors))
        for start in range(0, len(wanted), at_once):
            names, numbers = zip(*wanted[start : start + at_once], strict=True)
            scope = _OfSensors(names, span)
            found = [
                scope.pick(self.shelf.read(part, scope)) for part in parts if scope.may_meet(part.ranges)
            ]
            rows = pa.concat_tables([_STORED.empty_table(), *found])
            places = pa.array(numbers, pa.int64()).take(pc.index_in(rows["sensor"], pa.array(names)))
            rows = last_of_each_time(rows.set_column(0, "sensor", places).cast(READINGS), "sensor")
            yield rows.filter(rows["flag"].is_valid())


class _OfSensors(Scope):
    def __init__(self, names: Sequence[str], span: Spans) -> None:
        """The names are in order."""
        self.names, self._span, self._among = names, span, pa.array(names, pa.string())

    def may_meet(self, ranges: Mapping[str, tuple[object, object]]) -> bool:
        if "sensor" not in ranges:
            return True
        low, high = map(str, ranges["sensor"])
        at = bisect_left(self.names, low)
        return at < len(self.names) and self.names[at] <= high

    def pick(self, rows: pa.Table) -> pa.Table:
        return self._span.pick(rows.filter(pc.is_in(rows["sensor"], self._among)))


def _in_order(rows: pa.Table) -> pa.Table:
    return latest_rows(rows, ["sensor", "time"])


def _summed_up(rows: pa.Table) -> dict[str, News]:
    """The rows are in order."""
    times, has_value = column(rows, "time").cast(pa.int64()), rows["value"].is_valid()
    begins = beginnings(column(rows, "sensor"))
    inputs = {
        "sensor": pc.cumulative_sum(begins.cast(pa.int32())),
        "time": times,
        "value": rows["value"],
        "heard": pc.if_else(rows["raw"].is_valid(), times, None),
        "valued": pc.if_else(has_value, pa.arange(0, len(rows)), None),
        "void": pc.if_else(pc.and_not(has_value, is_by_hand(column(rows, "note"))), None, times),
    }
    sums = [
        ("heard", "max"),
        ("valued", "max"),
        ("value", "min"),
        ("value", "max"),
        ("void", "min"),
        ("void", "max"),
    ]
    totals = pa.table(inputs).group_by("sensor", use_threads=False).aggregate(sums).sort_by("sensor")
    latest = rows.select(["value", "flag", "note"]).take(totals["valued_max"])
    columns = (
        pa.repeat("", len(totals)),
        *(
            times.filter(begins),
            times.filter(endings(begins)),
            totals["heard_max"],
            times.take(totals["valued_max"]),
        ),
        *(latest["value"], totals["value_min"], totals["value_max"], totals["void_min"], totals["void_max"]),
        *(latest["flag"], latest["note"]),
    )
    news = map(News, *(each.to_pylist() for each in columns))
    return dict(zip(rows["sensor"].filter(begins).to_pylist(), news, strict=True))
