"""The holes in a series, measured against its own rhythm."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

from core.clock import DAY, moment
from core.sensors.coverage import Day

_MINUTE = timedelta(minutes=1)
LATE = 1.5
"""A wait of more than this many rhythms has missed a reading. A shorter one is jitter."""
STEADY = 5
"""This many equal waits in a row are a slower rhythm that the logger was set to, and no holes."""
_EMPTY = Day()


@dataclass(frozen=True)
class Hole:
    since: datetime
    until: datetime
    """From the reading before to the reading after, to the minute."""
    missing: int
    rhythm: timedelta


def find_holes(
    series: str, days: Mapping[int, Day], now: datetime, end: datetime | None = None
) -> Iterator[Hole]:
    """`days` are counted from 1970. The time since the last reading is a hole only up to a given `end`."""
    first_day, start = min(days), moment(min(days) * DAY)
    hours = [hour for day in range(first_day, max(days) + 1) for hour in days.get(day, _EMPTY).hours(series)]
    # A character for each minute, so that string searches do the work and no loop meets each reading.
    timeline = "".join([f"{hour.minutes:060b}" for hour in reversed(hours)])[::-1].rstrip("0")
    if timeline.count("1") < 2:
        return
    usual = _usual_wait(timeline)
    per_minute = median_low(hour.readings / hour.minutes.bit_count() for hour in hours if hour.minutes)
    rhythm = usual * _MINUTE / (round(per_minute) if usual == 1 else 1)
    present = (now - start) // _MINUTE
    if end and (last := (end - start) // _MINUTE) >= len(timeline):
        timeline = timeline.ljust(last, "0") + "1"
    for hole in re.finditer(f"1{'0' * int(LATE * usual)}0*", timeline):
        before, after = hole.span()
        if before <= present < after:  # A reading that is dated ahead makes no earlier one due.
            after = present if end else before
        if after - before > int(LATE * usual) and not _is_steady(timeline, *hole.span()):
            since, until = (start + minute * _MINUTE for minute in (before, after))
            missing = max(round((until - since - usual * _MINUTE) / rhythm), 1)
            # The minute after the hole may itself have lost its first readings.
            yield Hole(since, until + (_MINUTE if rhythm < _MINUTE else timedelta()), missing, rhythm)


def _usual_wait(timeline: str) -> int:
    """The median, in minutes: the shortest wait that at most half of them exceed."""
    waits = timeline.count("1") - 1
    longest = 2 * len(timeline) // waits
    return bisect_left(range(longest), True, key=lambda wait: timeline.count("1" + "0" * wait) <= waits // 2)


def _is_steady(timeline: str, since: int, until: int) -> bool:
    readings, wait = [since, until], until - since
    for _ in range(STEADY - 1):
        around = timeline.rfind("1", 0, readings[0]), *readings, timeline.find("1", readings[-1] + 1)
        readings = [minute for minute in around if minute >= 0]
    alike = "".join(
        "=" if abs(later - minute - wait) * 10 <= wait else " " for minute, later in pairwise(readings)
    )
    return "=" * STEADY in alike
