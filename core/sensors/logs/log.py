"""What both kinds of log offer: the readings of sensors, and what has changed among them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from core.sensors.timeline import EARLIEST, LATEST, column

READINGS = pa.schema(
    {
        "sensor": pa.int64(),
        "time": pa.int64(),
        "value": pa.float64(),
        "raw": pa.float64(),
        "flag": pa.int64(),
        "note": pa.string(),
    }
)
ROWS_AT_ONCE = 2_000_000


class News(NamedTuple):
    """One sensor's part in some changed rows. Times are in microseconds."""

    series: str
    first: int
    seen: int
    heard: int | None
    """The last with a raw reading."""
    time: int | None
    """The last with a value."""
    value: float | None
    low: float | None
    high: float | None
    first_void: int | None = None
    last_void: int | None = None
    """The first and the last that has no value, was withdrawn or was flagged by hand."""
    flag: int | None = None
    note: str | None = None
    unit: str | None = None

    def then(self, later: "News") -> "News":
        def either(choose: object, name: str) -> object:
            known = [value for value in (getattr(self, name), getattr(later, name)) if value is not None]
            return choose(known) if known else None  # type: ignore[operator]

        newer = later if later.time is not None and later.time >= (self.time or EARLIEST) else self
        lowest = {name: either(min, name) for name in ("first", "low", "first_void")}
        highest = {name: either(max, name) for name in ("seen", "heard", "high", "last_void")}
        return newer._replace(**lowest, **highest)  # type: ignore[arg-type]


def add_news(known: dict[str, News], later: Mapping[str, News]) -> None:
    known |= {name: known[name].then(news) if name in known else news for name, news in later.items()}


class Log(Protocol):
    @property
    def last_change(self) -> int: ...

    def news(self, after: int) -> Iterator[Mapping[str, News]]:
        """By sensor, for the changes after this one, a file at a time."""

    def read(
        self, sensors: Sequence[tuple[str, str]], first: int = EARLIEST, last: int = LATEST
    ) -> Iterator[pa.Table]:
        """`sensors` are names, each with its series. In READINGS, `sensor` is a place in that list.

        Each table has all the readings of some sensors, in order.
        """


def read_all(
    log: Log, sensors: Sequence[tuple[str, str]], first: int = EARLIEST, last: int = LATEST
) -> pa.Table:
    """For a few sensors, or a short time."""
    return pa.concat_tables([READINGS.empty_table(), *log.read(sensors, first, last)])


def each_sensor(tables: Iterable[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
    """The tables of `Log.read`, cut up by sensor."""
    for rows in tables:
        runs, start = pc.run_end_encode(column(rows, "sensor")), 0
        for sensor, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            yield sensor, rows.slice(start, end - start)
            start = end
