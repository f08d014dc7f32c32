"""Finds the stretches of time in which readings were beyond a limit. Only the readings' own times count."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import span_micros
from core.sensors.alarms.rules import Level
from core.sensors.clocks.order import Jump, Jumps
from core.sensors.quality.flags import is_by_hand
from core.sensors.quality.rules import FAIL, SUSPECT
from core.sensors.timeline import (
    EARLIEST,
    Timeline,
    after,
    before,
    beginnings,
    column,
    endings,
    run_starts,
    whole_numbers,
)

Limits = Sequence[tuple[int, float | None, float | None]]
"""One sensor's warning and critical limits, each pair with the time from which it holds."""
MOST_EPISODES = 1000
"""Of one sensor in one go. Only the latest are kept of one that flaps about its limit for years."""


@dataclass(frozen=True)
class Episode:
    """Times are in microseconds."""

    since: int
    """The first reading beyond the limit."""
    until: int | None
    """The reading that ended it."""
    level: Level
    """The present one or, once it has ended, the worst."""
    limit: float
    level_since: int
    worst: Level
    worst_limit: float
    peak: float
    peak_at: int

    def ended(self, until: int) -> "Episode":
        return replace(self, until=until, level=self.worst, limit=self.worst_limit, level_since=self.since)


class Start(NamedTuple):
    """The time from which a sensor is judged. Its earlier readings only count toward a delay."""

    time: int
    ongoing: Episode | None = None
    jumps: Jumps = ()
    """Each counts toward a delay for as long as it truly was."""


class AlarmTrigger(NamedTuple):
    side: str
    delay: int | timedelta
    deadband: float

    @property
    def sign(self) -> float:
        return 1.0 if self.side == "above" else -1.0


def usable(readings: pa.Table) -> pa.Table:
    """A real failure looks like a spike at first, so only a person's word keeps a value from raising an alarm."""
    is_disowned = pc.and_(pc.equal(readings["flag"], FAIL), is_by_hand(column(readings, "note")))
    return readings.filter(pc.and_not(readings["value"].is_valid(), is_disowned))


def find_episodes(
    readings: pa.Table, trigger: AlarmTrigger, limits: Mapping[int, Limits], starts: Mapping[int, Start]
) -> dict[int, list[Episode]]:
    """`readings` are `usable` ones, in order. Sensors go by their numbers in its column `sensor`."""
    readings = readings.filter(pc.is_in(readings["sensor"], whole_numbers(starts)))
    found: dict[int, list[Episode]] = {sensor: [] for sensor in starts}
    rows = _levels(readings, trigger, limits, starts) if len(readings) else readings
    firsts = rows.filter(beginnings(column(rows, "sensor"))).select(["sensor", "time"])
    first_times = dict(zip(*firsts.to_pydict().values(), strict=True))
    if len(rows):
        for sensor, episode in _episodes(rows, trigger.sign):
            found[sensor].append(episode)
    for sensor, (_, ongoing, _) in starts.items():
        if ongoing:
            found[sensor] = _after(ongoing, found[sensor], first_times.get(sensor), trigger.sign)
    return found


def _levels(
    readings: pa.Table, trigger: AlarmTrigger, limits: Mapping[int, Limits], starts: Mapping[int, Start]
) -> pa.Table:
    """Each reading's level, and whether it belongs to an episode. A low limit is a high one with the sign turned."""
    sensors, times = column(readings, "sensor"), column(readings, "time")
    values = pc.multiply(column(readings, "value"), trigger.sign)
    warning, critical = (pc.multiply(each, trigger.sign) for each in _limits_at(limits, sensors, times))
    warning = pc.min_element_wise(warning, critical)
    places = pc.index_in(sensors, whole_numbers(starts))
    is_due = pc.greater_equal(times, whole_numbers(start.time for start in starts.values()).take(places))
    at_first = whole_numbers(start.ongoing.level if start.ongoing else 0 for start in starts.values()).take(
        places
    )
    is_trusted = pc.invert(pc.is_in(column(readings, "flag"), whole_numbers([SUSPECT, FAIL])))
    begins = beginnings(sensors)
    levels, elapsed = pa.repeat(0, len(times)), _without_jumps(sensors, times, starts)
    for level, limit in ((Level.WARNING, warning), (Level.CRITICAL, critical)):
        is_beyond = pc.greater_equal(values, limit).fill_null(False)
        is_back = pc.and_(pc.less(values, pc.subtract(limit, trigger.deadband)), is_trusted).fill_null(True)
        is_held = _has_lasted(is_beyond, begins, elapsed, trigger.delay)
        events = pc.if_else(is_due, pc.if_else(is_held, True, pc.if_else(is_back, False, None)), None)
        opening = pc.if_else(begins, pc.greater_equal(at_first, int(level)), None)
        levels = pc.if_else(pc.fill_null_forward(pc.coalesce(events, opening)), int(level), levels)
    # The readings that made up the delay are part of the episode.
    ends_run = pc.or_(pc.invert(pc.greater_equal(values, warning).fill_null(False)), endings(begins))
    is_part = pc.fill_null_backward(
        pc.if_else(pc.greater(levels, 0), True, pc.if_else(ends_run, False, None))
    )
    rows = pa.table(
        {"sensor": sensors, "time": times, "value": values, "warning": warning, "critical": critical}
        | {"level": levels, "at_first": at_first, "is_part": is_part}
    )
    return rows.filter(pc.or_(is_due, pc.equal(at_first, 0)))


def _without_jumps(sensors: pa.Array, times: pa.Array, starts: Mapping[int, Start]) -> pa.Array:
    jumped = defaultdict(list)
    for sensor, start in starts.items():
        for jump in start.jumps:
            jumped[Jump(*jump)].append(sensor)
    elapsed = times
    for (first, last, scale), own in jumped.items():
        within = pc.subtract(pc.min_element_wise(pc.max_element_wise(times, first), last), first)
        skipped = pc.multiply(within, 1 - scale)
        elapsed = pc.subtract(elapsed, pc.if_else(pc.is_in(sensors, whole_numbers(own)), skipped, 0))
    return elapsed


def _has_lasted(is_beyond: pa.Array, begins: pa.Array, times: pa.Array, delay: int | timedelta) -> pa.Array:
    starts = run_starts(pc.invert(before(is_beyond, begins).fill_null(False)))
    if isinstance(delay, int):
        is_long = pc.greater_equal(pc.subtract(pa.arange(1, len(times) + 1), starts), delay)
    else:
        is_long = pc.greater_equal(pc.subtract(times, times.take(starts)), span_micros(delay))
    return pc.and_(is_beyond, is_long)


def _limits_at(limits: Mapping[int, Limits], sensors: pa.Array, times: pa.Array) -> list[pa.Array]:
    rows = [(sensor, *each) for sensor in sorted(limits) for each in limits[sensor]]
    owners, froms, *levels = zip(*rows, strict=True)
    first, last = pc.min_max(times).as_py().values()
    timeline = Timeline(
        whole_numbers(owners), whole_numbers(min(max(time, first), last + 1) for time in froms)
    )
    places = timeline.within(pc.subtract(timeline.place(sensors, times, "right"), 1), sensors)
    return [pa.array(values, pa.float64()).take(places) for values in levels]


def _episodes(rows: pa.Table, sign: float) -> list[tuple[int, Episode]]:
    sensors, times, levels, is_part = (column(rows, name) for name in ("sensor", "time", "level", "is_part"))
    begins = beginnings(sensors)
    opens = pc.and_not(is_part, before(is_part, begins).fill_null(False))
    has_changed = pc.not_equal(levels, pc.coalesce(before(levels, begins), column(rows, "at_first")))
    limits = pc.if_else(pc.equal(levels, int(Level.CRITICAL)), rows["critical"], rows["warning"])
    rows = rows.append_column("limit", limits).append_column("next", after(times, begins))
    changed_at = pc.if_else(has_changed, times, pc.if_else(begins, EARLIEST, None))
    rows = rows.append_column("changed_at", pc.fill_null_forward(changed_at))
    rows = rows.append_column("episode", pc.cumulative_sum(opens.cast(pa.int64()))).filter(is_part)
    numbers = column(rows, "episode")
    firsts = rows.filter(beginnings(numbers))
    owners = column(firsts, "sensor")
    later = pc.subtract(
        pc.search_sorted(owners, owners, side="right").cast(pa.int64()), pa.arange(0, len(owners))
    )
    is_kept = pc.or_(pc.less_equal(later, MOST_EPISODES), beginnings(owners))
    picked = (
        firsts,
        rows.filter(endings(beginnings(numbers))),
        _highest(rows, "level"),
        _highest(rows, "value"),
    )
    found = []
    for first, last, worst, peak in zip(*(each.filter(is_kept).to_pylist() for each in picked), strict=True):
        episode = Episode(
            since=first["time"],
            until=None,
            level=Level(last["level"]),
            limit=sign * last["limit"],
            level_since=last["changed_at"],
            worst=Level(worst["level"]),
            worst_limit=sign * worst["limit"],
            peak=sign * peak["value"],
            peak_at=peak["time"],
        )
        found.append((first["sensor"], episode if last["next"] is None else episode.ended(last["next"])))
    return found


def _highest(rows: pa.Table, name: str) -> pa.Table:
    """The first row of each episode in which this column is at its highest."""
    highest = rows.group_by("episode", use_threads=False).aggregate([(name, "max")]).sort_by("episode")
    rows = rows.filter(pc.equal(rows[name], highest[f"{name}_max"].take(pc.subtract(rows["episode"], 1))))
    return rows.filter(beginnings(column(rows, "episode")))


def _after(ongoing: Episode, found: list[Episode], first_time: int | None, sign: float) -> list[Episode]:
    """The episodes of a sensor that was in one when its new readings began, at `first_time`."""
    if first_time is None:
        return [ongoing]
    if not found or found[0].since > first_time:
        return [ongoing.ended(first_time), *found]
    rest = found[0]
    worse = rest if rest.worst > ongoing.worst else ongoing
    higher = rest if sign * rest.peak > sign * ongoing.peak else ongoing
    whole = replace(
        rest,
        since=ongoing.since,
        level_since=max(rest.level_since, ongoing.level_since),
        worst=worse.worst,
        worst_limit=worse.worst_limit,
        peak=higher.peak,
        peak_at=higher.peak_at,
    )
    return [whole if whole.until is None else whole.ended(whole.until), *found[1:]]
