"""The period that holds each time: an hour, a day or a week, by the clocks of a zone."""

from datetime import UTC, datetime, timedelta, tzinfo
from math import gcd

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, HOUR, SECOND, micros, moment, span_micros
from core.tables.matching import ranks

_QUARTER = HOUR // 4
"""Every zone's offset is a whole number of these."""
_A_MONDAY = datetime(1970, 1, 5)


def checked_period(length: timedelta) -> timedelta:
    span = span_micros(length)
    if span < SECOND or (DAY % span and span % DAY) or (span < HOUR and HOUR % span):
        raise ValueError("give whole days, or a length that divides an hour or a day, such as 15m, 1h or 6h")
    return length


def periods_of(
    times: pa.ChunkedArray, length: timedelta, zone: tzinfo
) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """The start and the end of each time's period, in microseconds. Weeks begin on Monday."""
    span = span_micros(length)
    step = gcd(span, _QUARTER)
    numbers = ranks(times)
    floors = pc.round_to_multiple(numbers, step, "down")
    if step == span:
        return floors, pc.add(floors, span)
    distinct = pc.unique(floors).drop_null()
    periods = [_period(moment(time), length, zone) for time in distinct.to_pylist()]
    places = pc.index_in(floors, distinct)
    starts, ends = (pa.array([micros(period[end]) for period in periods], pa.int64()) for end in (0, 1))
    return starts.take(places), ends.take(places)


def _period(time: datetime, length: timedelta, zone: tzinfo) -> tuple[datetime, datetime]:
    wall = time.astimezone(zone).replace(tzinfo=None, fold=0)
    past = (wall - _A_MONDAY) % length
    if length <= timedelta(hours=1):  # The hour that occurs twice is two periods.
        return time - past, time - past + length
    start = wall - past
    return start.replace(tzinfo=zone).astimezone(UTC), (start + length).replace(tzinfo=zone).astimezone(UTC)
