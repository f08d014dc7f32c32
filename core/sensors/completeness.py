"""How many readings sensors should have given, and where the missing ones belong. Only real values count."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros, moment
from core.sensors.calendar import Calendar
from core.sensors.gaps import LATE, STEADY
from core.sensors.quality.rules import GOOD, UNTESTED
from core.sensors.timeline import before, beginnings, column, endings, run_starts, whole_numbers


class Expectation(NamedTuple):
    """Readings are due from `since` up to, but not at, `until`. Times are in microseconds."""

    since: int
    until: int


class Rhythm(NamedTuple):
    interval: int
    sample: int
    """The time of any one reading."""


class Gap(NamedTuple):
    since: int
    until: int
    """From the reading before to the reading after, or to the end of the range."""
    missing: int
    empty_rows: int
    """How many of them the logger has sent without a value."""


@dataclass(frozen=True)
class Tally:
    received: int = 0
    valid: int = 0
    lowest: float | None = None
    highest: float | None = None
    interval: int | None = None
    gaps: Sequence[Gap] = ()

    @property
    def expected(self) -> int:
        return self.received + sum(gap.missing for gap in self.gaps)


def rhythms_in(tables: Iterable[pa.Table]) -> dict[int, Rhythm]:
    """The median wait of each sensor that has two readings. The tables are those of `Log.read`."""
    found = {}
    for rows in tables:
        real = rows.select(["sensor", "time"]).filter(rows["raw"].is_valid())
        times = column(real, "time")
        waits = pc.subtract(times, before(times, beginnings(column(real, "sensor"))))
        counts = real.append_column("wait", waits).drop_null().group_by(["sensor", "wait"], use_threads=False)
        counts = counts.aggregate([("time", "count"), ("time", "min")]).sort_by(
            [("sensor", "ascending"), ("wait", "ascending")]
        )
        if counts.num_rows:
            medians = counts.filter(_is_median(column(counts, "sensor"), column(counts, "time_count")))
            for sensor, *rhythm in zip(
                *medians.select(["sensor", "wait", "time_min"]).to_pydict().values(), strict=True
            ):
                found[sensor] = Rhythm(*rhythm)
    return found


def tallies(
    rows: pa.Table, due: Mapping[int, Expectation], rhythms: Mapping[int, Rhythm], calendar: Calendar
) -> dict[int, Tally]:
    """For each sensor in `due`, of which `rows` has all the readings that were due."""
    real = rows.append_column("place", pa.arange(0, len(rows))).filter(rows["raw"].is_valid())
    is_valid = pc.is_in(real["flag"], whole_numbers([GOOD, UNTESTED]))
    values = pa.table({"sensor": real["sensor"], "value": pc.if_else(is_valid, real["value"], None)})
    sums = [("sensor", "count"), ("value", "count"), ("value", "min"), ("value", "max")]
    totals = values.group_by("sensor", use_threads=False).aggregate(sums)
    columns = totals.select(["sensor", *("_".join(each) for each in sums)]).to_pydict().values()
    counted = {sensor: rest for sensor, *rest in zip(*columns, strict=True)}
    gaps: dict[int, list[Gap]] = {sensor: [] for sensor in due}
    timed = {sensor: (*due[sensor], *rhythms[sensor]) for sensor in due if sensor in rhythms}
    if timed:
        for sensor, *gap in _gaps(rows, real, timed, calendar):
            gaps[sensor].append(Gap(*gap))
    found = {}
    for sensor in due:
        interval = rhythms[sensor].interval if sensor in rhythms else None
        found[sensor] = replace(Tally(*counted.get(sensor, ())), interval=interval, gaps=gaps[sensor])
    return found


def _is_median(groups: pa.Array, counts: pa.Array) -> pa.Array:
    begins, running = beginnings(groups), pc.cumulative_sum(counts)
    upto = pc.subtract(running, pc.subtract(running, counts).take(run_starts(begins)))
    total = pc.fill_null_backward(pc.if_else(endings(begins), upto, None))
    return pc.and_(
        pc.greater_equal(pc.multiply(upto, 2), total),
        pc.less(pc.multiply(pc.subtract(upto, counts), 2), total),
    )


def _gaps(
    rows: pa.Table, real: pa.Table, timed: Mapping[int, tuple[int, ...]], calendar: Calendar
) -> Iterable[tuple[int, ...]]:
    """A made-up reading stands in the slot before each sensor's range, and another in the first one after it."""
    sensors = whole_numbers(timed)
    since, until, interval, sample = (whole_numbers(each[at] for each in timed.values()) for at in range(4))
    real = real.select(["sensor", "time", "place"]).filter(pc.is_in(real["sensor"], sensors))
    begins = beginnings(column(real, "sensor"))
    owners = pc.index_in(sensors, real["sensor"].filter(begins))
    first, last = (
        pc.coalesce(column(real, "time").filter(ends).take(owners), sample)
        for ends in (begins, endings(begins))
    )
    opening = pc.subtract(
        first, pc.multiply(pc.add(_floor(pc.subtract(first, since), interval), 1), interval)
    )
    closing = pc.subtract(last, pc.multiply(_floor(pc.subtract(last, until), interval), interval))
    starts, ends = _extents(column(rows, "sensor"), sensors)
    made_up = [
        pa.table([sensors, opening, pc.subtract(starts, 1)], real.column_names),
        pa.table([sensors, closing, ends], real.column_names),
    ]
    line = pa.concat_tables([made_up[0], real, made_up[1]])
    line = line.take(pc.array_sort_indices(column(line, "sensor")))
    names, times, places = (column(line, name) for name in real.column_names)
    begins, own = beginnings(names), pc.index_in(names, sensors)
    earlier, usual = before(times, begins), interval.take(own)
    waits = pc.subtract(times, earlier)
    is_gap = pc.and_not(pc.greater(_real(waits), pc.multiply(_real(usual), LATE)), _is_steady(waits, begins))
    found = pa.table(
        {"sensor": names, "since": earlier, "until": times, "usual": usual, "own": own}
        | {"empty": pc.subtract(pc.subtract(places, before(places, begins)), 1)}
    ).filter(is_gap)
    first_missing, back = pc.add(found["since"], found["usual"]), found["until"]
    open_time = pc.subtract(pc.subtract(back, first_missing), _closed_time(calendar, first_missing, back))
    missing = pc.round(pc.divide(_real(open_time), _real(found["usual"]))).cast(pa.int64())
    edges = (
        pc.max_element_wise(found["since"], since.take(found["own"])),
        pc.min_element_wise(back, until.take(found["own"])),
    )
    gaps = pa.table([found["sensor"], *edges, missing, found["empty"]], ["sensor", *Gap._fields])
    return zip(*gaps.filter(pc.greater(missing, 0)).to_pydict().values(), strict=True)


def _extents(groups: pa.Array, wanted: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Where the rows of each wanted group start and end. The groups are in order."""
    starts, ends = (
        pc.search_sorted(groups, wanted, side=side).cast(pa.int64()) for side in ("left", "right")
    )
    return starts, ends


def _is_steady(waits: pa.Array, begins: pa.Array) -> pa.Array:
    """Several equal waits in a row are a slower rhythm that the logger was set to."""
    change = pc.abs(pc.subtract(waits, before(waits, begins)))
    breaks = pc.invert(pc.less_equal(pc.multiply(change, 10), waits).fill_null(False))
    lasts = pc.fill_null_backward(pc.if_else(endings(breaks), pa.arange(0, len(waits)), None))
    return pc.greater_equal(pc.subtract(lasts, run_starts(breaks)), STEADY - 1)


def _closed_time(calendar: Calendar, starts: pa.ChunkedArray, ends: pa.ChunkedArray) -> pa.Array:
    closures = (
        list(calendar.closures(moment(pc.min(starts).as_py()), moment(pc.max(ends).as_py())))
        if len(starts)
        else []
    )
    if not closures:
        return pa.repeat(0, len(starts))
    begins, finishes = (whole_numbers(micros(each[end]) for each in closures) for end in (0, 1))
    lengths = pc.subtract(finishes, begins)
    earlier = pc.subtract(pc.cumulative_sum(lengths), lengths)

    def closed_before(times: pa.ChunkedArray) -> pa.Array:
        latest = pc.max_element_wise(
            pc.subtract(pc.search_sorted(begins, times, side="right").cast(pa.int64()), 1), 0
        )
        within = pc.min_element_wise(
            pc.max_element_wise(pc.subtract(times, begins.take(latest)), 0), lengths.take(latest)
        )
        return pc.add(earlier.take(latest), within)

    return pc.subtract(closed_before(ends), closed_before(starts))


def _floor(amounts: pa.Array, units: pa.Array) -> pa.Array:
    """Arrow's whole division rounds toward zero."""
    quotients = pc.divide(amounts, units)
    return pc.subtract(quotients, pc.less(amounts, pc.multiply(quotients, units)).cast(pa.int64()))


def _real(numbers: pa.Array) -> pa.Array:
    return numbers.cast(pa.float64(), safe=False)
