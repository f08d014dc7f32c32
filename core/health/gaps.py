"""The holes in a series, measured against its own rhythm."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from statistics import median_low

from core.health.coverage import Day
from core.health.series import DAY, moment

_MINUTE = timedelta(minutes=1)
_LATE = 1.5
"""A wait of more than this many rhythms has missed a reading. A shorter one is jitter."""
_STEADY = 5
"""This many equal waits in a row are a slower rhythm that the logger was set to, and no holes."""
_EMPTY = Day()


@dataclass(frozen=True)
class Hole:
    since: datetime
    until: datetime
    """From the reading before to the reading after, to the minute."""
    missing: int
    rhythm: timedelta


def find_holes(series: str, days: Mapping[int, Day], end: datetime | None = None) -> Iterator[Hole]:
    """`days` are counted from 1970. The time since the last reading is a hole only up to a given `end`."""
    first_day = min(days)
    hours = [hour for day in range(first_day, max(days) + 1) for hour in days.get(day, _EMPTY).hours(series)]
    timeline = "".join(f"{hour.minutes:060b}"[::-1] for hour in hours)
    before, *between = timeline.rstrip("0").split("1")[:-1] or [""]
    waits = [len(empty) + 1 for empty in between]
    if not waits:
        return
    usual = median_low(waits)
    per_minute = median_low(hour.readings / hour.minutes.bit_count() for hour in hours if hour.minutes)
    rhythm = usual * _MINUTE / (round(per_minute) if usual == 1 else 1)
    start = moment(first_day * DAY)
    if end:
        waits.append((end - start) // _MINUTE - len(before) - sum(waits))
    for index, (minute, wait) in enumerate(zip(accumulate(waits, initial=len(before)), waits, strict=False)):
        if wait > _LATE * usual and not _is_steady(waits, index):
            since, until = start + minute * _MINUTE, start + (minute + wait) * _MINUTE
            missing = max(round((wait - usual) * _MINUTE / rhythm), 1)
            # The minute after the hole may itself have lost its first readings.
            yield Hole(since, until + (_MINUTE if rhythm < _MINUTE else timedelta()), missing, rhythm)


def _is_steady(waits: list[int], index: int) -> bool:
    nearby = waits[max(index - _STEADY + 1, 0) : index + _STEADY]
    alike = "".join("=" if abs(wait - waits[index]) * 10 <= waits[index] else " " for wait in nearby)
    return "=" * _STEADY in alike
