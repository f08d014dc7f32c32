"""Works on the readings of many sensors at once. They lie in the order of sensor and then of time."""

from collections.abc import Iterable
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.arrays import contiguous

EARLIEST, LATEST = -(2**61), 2**61
"""Times in microseconds that stand for no bound."""


def whole_numbers(values: Iterable[int | None]) -> pa.Array:
    return pa.array(values, pa.int64())


def finite(values: pa.Array) -> pa.Array:
    """As doubles, with NaN and infinity missing."""
    numbers = values.cast(pa.float64(), safe=False)
    is_finite = pc.is_finite(numbers)
    return numbers if pc.all(is_finite, min_count=0).as_py() else pc.if_else(is_finite, numbers, None)


def beginnings(groups: pa.Array) -> pa.Array:
    """Whether each value differs from the one before it."""
    if not len(groups):
        return pa.array([], pa.bool_())
    return pa.concat_arrays([pa.array([True]), pc.not_equal(groups[1:], groups[:-1])])


def endings(begins: pa.Array) -> pa.Array:
    return pa.concat_arrays([begins[1:], begins[:1]])


def before(values: pa.Array, begins: pa.Array) -> pa.Array:
    """For each value, the one before it in its group."""
    return pc.if_else(begins, None, pa.concat_arrays([values[:1], values[:-1]]))


def after(values: pa.Array, begins: pa.Array) -> pa.Array:
    return pc.if_else(endings(begins), None, pa.concat_arrays([values[1:], values[:1]]))


def run_starts(begins: pa.Array) -> pa.Array:
    """For each position, the latest one at which a run began."""
    return pc.fill_null_forward(pc.if_else(begins, pa.arange(0, len(begins)), None))


def ranges(starts: pa.Array, ends: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Every position in each range, and the number of its range."""
    sizes = pc.max_element_wise(pc.subtract(ends, starts), 0)
    totals = pc.cumulative_sum(sizes)
    total = totals[-1].as_py() if len(totals) else 0
    offsets = pa.concat_arrays([whole_numbers([0]), totals])
    owners = pc.list_parent_indices(pa.LargeListArray.from_arrays(offsets, pa.nulls(total)))
    return pc.add(pa.arange(0, total), pc.subtract(starts, offsets[:-1]).take(owners)), owners


def last_of_each_time(rows: pa.Table, group: str) -> pa.Table:
    """In order, and with only the last of the rows that share a group and a time."""
    if rows.num_rows < 2:
        return rows.combine_chunks()
    keys = Timeline(rows[group].combine_chunks(), rows["time"].combine_chunks()).keys
    if pc.all(pc.less(keys[:-1], keys[1:])).as_py():
        return rows.combine_chunks()
    order = pc.array_sort_indices(keys)
    return rows.take(order.filter(endings(beginnings(keys.take(order))))).combine_chunks()


def column(rows: pa.Table, name: str) -> pa.Array:
    return contiguous(rows[name])


class Timeline:
    """Finds places among readings by their group, which is a whole number, and their time."""

    def __init__(self, groups: pa.Array, times: pa.Array) -> None:
        self.groups, self.times = groups, times
        self._known = pc.unique(groups).sort()
        first, last = pc.min_max(times).as_py().values()
        self._ends = (first or 0) - 1, (last or 0) + 1
        self.keys = self._keys(groups, times)

    def place(self, groups: pa.Array, times: pa.Array, side: Literal["left", "right"] = "left") -> pa.Array:
        """Where each time would stand among its group's readings. Missing for a group that has none."""
        return pc.search_sorted(self.keys, self._keys(groups, times), side=side).cast(pa.int64())

    def within(self, places: pa.Array, groups: pa.Array) -> pa.Array:
        """The places, but for those that lie outside their group."""
        is_inside = pc.and_(pc.greater_equal(places, 0), pc.less(places, len(self.keys)))
        places = pc.if_else(is_inside, places, None)
        return pc.if_else(pc.equal(self.groups.take(places), groups), places, None)

    def nearest(self, groups: pa.Array, times: pa.Array, reach: int) -> pa.Array:
        """The place of the nearest reading within reach. Of two that are as near, the earlier is taken."""
        places = self.place(groups, times)
        earlier, later = self.within(pc.subtract(places, 1), groups), self.within(places, groups)
        back = pc.subtract(times, self.times.take(earlier)).fill_null(LATEST)
        ahead = pc.subtract(self.times.take(later), times).fill_null(LATEST)
        chosen = pc.if_else(pc.less_equal(back, ahead), earlier, later)
        return pc.if_else(pc.less_equal(pc.min_element_wise(back, ahead), reach), chosen, None)

    def _keys(self, groups: pa.Array, times: pa.Array) -> pa.Array:
        first, last = self._ends
        offsets = pc.subtract(pc.min_element_wise(pc.max_element_wise(times, first), last), first)
        numbers = pc.index_in(groups, self._known).cast(pa.int64())
        return pc.add(pc.multiply_checked(numbers, last - first + 1), offsets)
