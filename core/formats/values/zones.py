"""Turns wall-clock times into instants, through both clock changes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, MINUTE, span_micros
from core.formats.raw import Values
from core.tables.arrays import contiguous
from core.tables.spelling import INSTANT

WALL = pa.timestamp("us")
_EPOCH = datetime(1970, 1, 1)
_EARLIEST, _LATEST = (int((datetime(year, 1, 1) - _EPOCH).total_seconds()) * 10**6 for year in (2, 9999))


@dataclass(frozen=True)
class Order:
    """What places a time in the hour that occurs twice, beside the order of the rows."""

    series_of: Callable[[Values], list[str]]
    """Names the series of the rows at these indexes."""
    reached: MutableMapping[str, int]
    """The last instant that each series has had in such an hour, in microseconds."""
    not_before: int | None = None
    """For a source that is asked again for what it gave before: where this answer starts."""


def localise(wall: Values, zone: str, order: Order | None) -> Values:
    """Null stands for a time that the clocks skipped, and, without `order`, for one that they showed twice."""
    if zone in ("UTC", "+00:00"):
        return wall.cast(INSTANT)
    micros = wall.cast(pa.int64())
    if zone.startswith(("+", "-")):
        offset = datetime.strptime(zone, "%z").utcoffset() or timedelta()
        return pc.subtract(micros, span_micros(offset)).cast(INSTANT)
    early, late = (pc.subtract(micros, offsets) for offsets in _offsets(micros, ZoneInfo(zone)))
    doubtful = pc.not_equal(early, late)
    if not pc.any(doubtful).as_py():
        return early.cast(INSTANT)
    instants = pc.if_else(doubtful, None, early)
    twice = pc.fill_null(pc.greater(late, early), False)  # For a skipped time, `late` is the earlier.
    if order is None or not pc.any(twice).as_py():
        return instants.cast(INSTANT)
    chosen = _choose(early, late, twice, order)
    in_order = pa.array([chosen[row] for row in sorted(chosen)])
    return pc.replace_with_mask(contiguous(instants), contiguous(twice), in_order).cast(INSTANT)


def _offsets(wall: Values, zone: ZoneInfo) -> tuple[Values, Values]:
    """Each time's offset before and after any change of the clocks.

    Arrow would take these from the system's database, which may be older than pipedeck's or absent. So zoneinfo
    is asked: once for each day, and once for each minute of a day on which the clocks change.
    """

    def offset(micros: int, fold: int) -> int:
        time = _EPOCH + timedelta(microseconds=min(max(micros, _EARLIEST), _LATEST))
        return span_micros(zone.utcoffset(time.replace(fold=fold)) or timedelta())

    def floored(unit: str) -> Values:
        return pc.floor_temporal(wall.cast(WALL), unit=unit).cast(pa.int64())

    keys = floored("day")
    days = pc.unique(keys).drop_null().to_pylist()
    if changing := [day for day in days if offset(day, 0) != offset(day + DAY - MINUTE, 1)]:
        keys = pc.if_else(pc.is_in(keys, pa.array(changing)), floored("minute"), keys)
    coded = pc.dictionary_encode(contiguous(keys))
    distinct = coded.dictionary.to_pylist()
    before, after = (pa.array([offset(key, fold) for key in distinct], pa.int64()) for fold in (0, 1))
    return before.take(coded.indices), after.take(coded.indices)


@dataclass(frozen=True)
class _Doubtful:
    row: int
    early: int
    late: int


def _choose(early: Values, late: Values, twice: Values, order: Order) -> dict[int, int]:
    """The instant of each doubtful row. Only the days around a change are looked at, one series at a time."""
    days = pc.divide(early, DAY)
    around = [day + step for day in pc.unique(days.filter(twice)).to_pylist() for step in (-1, 0, 1)]
    rows = pc.indices_nonzero(pc.is_in(days, pa.array(around)))
    by_series = defaultdict(list)
    columns = (rows.to_pylist(), early.take(rows).to_pylist(), late.take(rows).to_pylist())
    for series, reading in zip(order.series_of(rows), map(_Doubtful, *columns), strict=True):
        by_series[series].append(reading)
    chosen: dict[int, int] = {}
    for series, readings in by_series.items():
        steps = [after.early - before.early for before, after in pairwise(readings)]
        if sum(step < 0 for step in steps) > max(sum(step > 0 for step in steps), 1):
            readings.reverse()
        chosen.update(_place(readings, series, order))
    return chosen


def _place(readings: list[_Doubtful], series: str, order: Order) -> Iterator[tuple[int, int]]:
    runs = [list(run) for _, run in groupby(readings, lambda reading: reading.late > reading.early)]
    for index, run in enumerate(runs):
        if run[0].late <= run[0].early:
            continue
        reached = order.reached.get(series) if order.not_before is None else order.not_before - 1
        if index:
            reached = min(runs[index - 1][-1].early, run[0].early - 1)
        turn = _turn(run, reached, is_followed=index + 1 < len(runs))
        instants = [reading.early if at < turn else reading.late for at, reading in enumerate(run)]
        order.reached[series] = instants[-1]
        yield from zip((reading.row for reading in run), instants, strict=True)


def _turn(run: list[_Doubtful], reached: int | None, is_followed: bool) -> int:
    """How many of these readings came before the clocks went back."""
    for at in range(1, len(run)):
        if run[at].early < run[at - 1].early:
            return at
    if len(run) > 1 and run[0].early == run[-1].early:
        return len(run) // 2
    if reached is None or abs(reached - run[0].early) > DAY:
        return 0 if is_followed else len(run)
    return 0 if run[0].early <= reached else len(run)
