"""Tells the times of a logger whose clock was never set from readings that really are old."""

from datetime import UTC, datetime, timedelta

import pyarrow.compute as pc

from core.formats.raw import Values

WRONG_CLOCK = "its time is"
"""Begins the reason of a row whose time is well written but cannot be right."""
SHIFT = "(shift in microseconds)"
"""The column by which a person has a reject's time moved when it is retried."""
_ORIGINS = {1970: 366, 1980: 90, 1990: 90, 2000: 90}
"""The years at whose start clocks begin, and for how many days after that a time is suspect."""
_NEARBY = timedelta(days=3 * 366)
_WIDEST_OFFSET = timedelta(hours=14)


def unset_clock(instants: Values, latest_year: int | None) -> Values | None:
    """Which times lie just after a clock's origin, with no other readings in the years around them.

    `latest_year` is that of the source's earlier readings. Only 1970 is suspect with no others to compare.
    """
    ends = pc.min_max(instants.cast("int64")).as_py()
    if ends["min"] is None or ends["min"] > datetime(max(_ORIGINS) + 1, 1, 1, tzinfo=UTC).timestamp() * 10**6:
        return None
    unset = None
    for year, days in _ORIGINS.items():
        origin = datetime(year, 1, 1, tzinfo=UTC)
        suspects = _between(instants, origin - _WIDEST_OFFSET, origin + timedelta(days=days))
        count = pc.sum(suspects).as_py()
        if not count or pc.sum(_between(instants, origin - _NEARBY, origin + _NEARBY)).as_py() > count:
            continue
        has_later = latest_year and latest_year > year + 3
        has_later = has_later or pc.any(pc.greater(instants, origin + _NEARBY)).as_py()
        if (has_later or year == 1970) and not _are_dates(instants):
            unset = suspects if unset is None else pc.or_(unset, suspects)
    return unset


def _between(instants: Values, start: datetime, end: datetime) -> Values:
    return pc.and_(pc.greater_equal(instants, start), pc.less(instants, end))


def _are_dates(instants: Values) -> bool:
    """A census every ten years has such gaps too, but no times of day."""
    hours = pc.divide(instants.cast("int64"), 3_600_000_000)
    is_whole = pc.all(pc.equal(pc.multiply(hours, 3_600_000_000), instants.cast("int64"))).as_py()
    return bool(is_whole and pc.count_distinct(pc.hour(instants.cast("timestamp[us]"))).as_py() <= 2)
