"""Turns wall-clock times into instants, through both clock changes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from itertools import groupby, pairwise
from zoneinfo import available_timezones

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError, suggest
from core.formats.raw import Values, contiguous

INSTANT = pa.timestamp("us", "UTC")
WALL = pa.timestamp("us")
DAY = 86_400_000_000

ZONE_IN_NAME = re.compile(
    r"(?<![a-z])(?:UTC|GMT)(?![a-z])"
    r"(?:(?! ?\d+[ -]?min| ?(?:12|24)[ -]?h)"  # `UTC 12h` names a clock, and `UTC 10 min` an interval.
    r" ?(?P<sign>[-+−–])? ?(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?",
    re.I,
)
_UNSIGNED = "±"


def format_offset(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def stated_offset(text: str) -> str | None:
    """The offset in a heading such as `Date Time, GMT-04:00` or `time_utc`. One with no sign starts with ±."""
    if not (found := ZONE_IN_NAME.search(text)):
        return None
    minutes = int(found["hours"] or 0) * 60 + int(found["minutes"] or 0)
    if minutes > 14 * 60:
        return None
    offset = format_offset(minutes if found["sign"] == "+" else -minutes)
    return offset if found["sign"] or not minutes else _UNSIGNED + offset[1:]


def prevailing_zone(stated: str | None, named: str | None, usual: str) -> str:
    """A heading's offset outranks the zone that the step names, unless it lacks its sign."""
    return named if named and (not stated or _UNSIGNED in stated) else stated or usual


def zone_named(written: str) -> str:
    """Check a zone's name or a fixed offset, and spell it as Arrow does."""
    text = f"UTC{written}" if written.startswith(("+", "-")) else written
    if ZONE_IN_NAME.fullmatch(text) and (offset := stated_offset(text)) and _UNSIGNED not in offset:
        return "UTC" if offset == "+00:00" else offset
    zones = {name.casefold(): name for name in available_timezones()}
    if written.casefold() not in zones:
        nearest = suggest(written, zones.values())
        hint = f" {nearest}" if nearest.startswith("Did") else ""
        raise ValueError(f"should be a zone such as Europe/Berlin, or an offset such as '+01:00'.{hint}")
    return zones[written.casefold()]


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
    if _UNSIGNED in zone:
        raise PipedeckError(
            f"the heading does not say whether its offset of {zone[1:]} is east or west of UTC.",
            f"Set `timezone` to '+{zone[1:]}' for east, or '-{zone[1:]}' for west.",
        )
    early, late = (
        pc.assume_timezone(wall, zone, ambiguous=side, nonexistent=side).cast(pa.int64())
        for side in ("earliest", "latest")
    )
    doubtful = pc.not_equal(early, late)
    if not pc.any(doubtful).as_py():
        return early.cast(INSTANT)
    instants = pc.if_else(doubtful, None, early)
    # For a skipped time, Arrow gives the two sides of the change, which are one tick apart.
    twice = pc.fill_null(pc.greater(pc.subtract(late, early), 1), False)
    if order is None or not pc.any(twice).as_py():
        return instants.cast(INSTANT)
    chosen = _choose(early, late, twice, order)
    in_order = pa.array([chosen[row] for row in sorted(chosen)])
    return pc.replace_with_mask(contiguous(instants), contiguous(twice), in_order).cast(INSTANT)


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
    runs = [list(run) for _, run in groupby(readings, lambda reading: reading.late - reading.early > 1)]
    for index, run in enumerate(runs):
        if run[0].late - run[0].early <= 1:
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
