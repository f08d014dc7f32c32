"""Puts the readings of a clock that was ahead back among the others, by the order in which they arrived.

While a clock stays ahead, its dates are in order and nothing moves. Times are in microseconds.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from core.clock import DAY, HOUR, SECOND

DRIFT = 20 * 60 * SECOND
"""A clock that leads by no more than this is right."""


class Place(NamedTuple):
    """Where a reading that was dated ahead counts."""

    time: int
    is_stray: bool
    """Whether it was the only one. Like a suspect value, it may then raise an alarm but ends none."""


Places = dict[int, Place]
"""Of one series, by the readings' own dates."""
Jumps = Sequence[Sequence[int]]
"""The fields of each `Jump` of one series."""
_MOST_JUMPS = 16


class Jump(NamedTuple):
    """A span of a series' times that is not as long as it looks."""

    first: int
    last: int
    scale: int = 0
    """How many times as long it truly was: 0 if the clock skipped it, and more if readings were moved into it."""


class Stretch(NamedTuple):
    """A series' latest readings, which are dated ahead."""

    first: int
    last: int
    arrived: int
    """When the last one did."""
    sound: int | None
    """The reading before them."""
    jumps: Jumps = ()

    def goes_on_with(self, arrived: Sequence[int], now: int) -> bool:
        is_next = self.first < self.last and min(arrived) > max(self.last, now + DRIFT)
        return is_next and not self.has_gained(max(arrived), now)

    def has_gained(self, newest: int, now: int) -> bool:
        """Whether the clock leads by more than it did. If not, a gap in its readings is a true one."""
        return newest - now > self.last - self.arrived + DRIFT

    def is_ended_by(self, time: int) -> bool:
        """Whether this reading shows that the clock is right again, and does not just fill an old gap."""
        return time >= self.arrived - (DAY if time < self.first else HOUR)


def follow(
    stretch: Stretch | None,
    places: Places,
    crowded: Jumps,
    arrived: Sequence[int],
    kept: Iterable[int],
    now: int,
) -> tuple[Stretch | None, Places, Jumps]:
    """Take in the dates of one series' new rows, in the order of reading. `kept` are those of its last days.

    `crowded` are the spans in which moved readings lie closer together than they were taken.
    """
    # A new row has taken the date over from the one that was moved.
    new = set(arrived)
    places = {date: place for date, place in places.items() if place.time != date and date not in new}
    dates = set(kept) - places.keys()
    past, dates = sorted(date for date in dates if date <= now), dates - new
    period = _period(past)
    # The first step after a clock was set is no whole one, and the earlier dates outweigh it.
    pace = _period(sorted(dates)) if len(dates) > 2 else period or _period(sorted(dates))
    sound = stretch.sound if stretch else max(dates.intersection(past), default=None)

    def is_stray(stretch: Stretch) -> bool:
        has_jumped = period > 0 and sound is not None and stretch.first - sound > period + DRIFT
        return has_jumped and stretch.first == stretch.last

    def overtake(stretch: Stretch, date: int) -> int:
        """Gives the first time that is now taken."""
        nonlocal crowded
        overtaken = sorted(each for each in dates if each > date and each >= stretch.first)
        dates.difference_update(overtaken)
        start = max((each for each in dates if each < date), default=None)
        times: Sequence[int] = _between(start, date, len(overtaken), period)
        taken = times[0] if times else date
        # Unless the reading before them was dated rightly, only their own dates tell how long they took.
        if overtaken and (start is None or start >= stretch.first or not stretch.jumps):
            times, spans = _to_scale(start, date, overtaken, stretch.jumps, pace or SECOND)
            taken = spans[0].first if spans else times[0]
            crowded = [*(each for each in crowded if each[1] <= taken), *spans][-_MOST_JUMPS:]
        for each, time in zip(overtaken, times, strict=True):
            places[each] = Place(time, is_stray(stretch))
        return taken

    def with_jump(jumps: Jumps, time: int) -> Jumps:
        """Nothing tells how long it truly was until the reading at this time, so it is taken for the usual."""
        before = max((each for each in dates if each < time), default=time)
        if time - before <= pace + DRIFT:
            return jumps
        return [*(each for each in jumps if each[1] <= before), [before, time - pace]][-_MOST_JUMPS:]

    newest = max(arrived)
    may_jump = not stretch or stretch.has_gained(newest, now)
    for date in _oldest_first(arrived):
        if date - now > max(DRIFT, period):  # A total may be dated at the end of its hour or day.
            jumps = stretch.jumps if stretch else []
            if stretch and stretch.last - newest > max(DRIFT, period):  # It was set back, but not far enough.
                taken = overtake(stretch, date)
                jumps = with_jump([each for each in jumps if each[1] < taken], taken)
                stretch = sound = None
            elif not stretch or (may_jump and date - stretch.last > pace + DRIFT):
                jumps = with_jump(jumps, date)
            first, last = stretch[:2] if stretch else (date, date)
            if not (stretch or jumps):  # In a backlog, the clock was already ahead in the readings before.
                first = min([date, *(each for each in dates if each > now)])
                sound = max((each for each in dates if each < first), default=None)
            stretch = Stretch(min(first, date), max(last, date), now, sound, jumps)
        elif (sound is None or date > sound) and (not stretch or stretch.is_ended_by(date)):
            if stretch:
                overtake(stretch, date)
            stretch, sound = None, date
        dates.add(date)
    if stretch and is_stray(stretch):
        places[stretch.first] = Place(stretch.first, is_stray=True)
    return stretch, places, crowded


def _period(dates: Sequence[int]) -> int:
    return median_low([later - date for date, later in pairwise(dates)] or [0])


def _oldest_first(dates: Sequence[int]) -> Sequence[int]:
    """A source that gives the newest first shows no order of arrival."""
    falls = sum(later < date for date, later in pairwise(dates))
    return sorted(dates) if 2 * falls >= len(dates) else dates


def _between(start: int | None, end: int, count: int, period: int) -> range:
    """So many times just before `end`, as far apart as the series' readings are if there is room."""
    step = period or SECOND
    if start is not None:
        step = max(min(step, (end - start) // (count + 1)), 1)
    return range(end - count * step, end, step)


def _to_scale(
    start: int | None, end: int, dates: Sequence[int], jumps: Jumps, pace: int
) -> tuple[list[int], list[Jump]]:
    """Times just before `end` that are spaced as the dates are, and the spans that undo any shrinking."""

    def age(date: int) -> int:
        return dates[-1] + pace - date - sum(last - first for first, last in jumps if first >= date)

    scale = 1
    while start is not None and age(start) // scale > end - start:
        scale *= 10  # Whole seconds divide by it exactly, so a delay that is just met stays met.
    times = [end]
    for date in reversed(dates):
        times.append(min(end - age(date) // scale, times[-1] - 1))
    if start is None or scale == 1:
        return times[:0:-1], []
    first = end - age(start) // scale
    return times[:0:-1], [Jump(start, first), Jump(first, end, scale)]
