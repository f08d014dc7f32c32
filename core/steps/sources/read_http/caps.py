"""Finds out whether a source has cut an answer short without saying so, by asking again for the ends of its window."""

from collections.abc import Callable, MutableMapping
from enum import Enum, auto
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, SECOND

_FEWEST_ROWS = 10
_EDGE_SHARE = 16
_LARGEST = "largest answer"

Look = Callable[[int, int], pa.ChunkedArray]
"""Gives the times that the source has in a window. All times are in microseconds."""


class Truncation(Enum):
    AFTER_LAST_ROW = auto()
    """The rows come oldest first, so all before the last one's time are there."""
    ANYWHERE = auto()


def find_cut(
    times: pa.ChunkedArray,
    since: int,
    until: int,
    look: Look,
    memory: MutableMapping[str, Any],
    takes_end: bool,
) -> Truncation | None:
    """An answer smaller than an earlier one has met no cap. Long windows are checked anyway, as caps may change."""
    largest = memory.get(_LARGEST, 0)
    memory[_LARGEST] = max(largest, len(times))
    if len(times) < _FEWEST_ROWS or (len(times) < largest and until - since <= DAY):
        return None
    ordered, edge = times.sort(), len(times) // _EDGE_SHARE

    def has_more(first: int, last: int) -> bool:
        if not since <= first <= last <= until or (first, last) == (since, until):
            return False
        found = look(max(since, first - SECOND), min(until, last + SECOND))
        return _between(found, first, last) > _between(times, first, last)

    if takes_end and has_more(since, ordered[edge].as_py()):
        return Truncation.ANYWHERE
    if not has_more(ordered[-1 - edge].as_py(), until):
        return None
    if times.equals(ordered) and times[-1].as_py() - 2 * SECOND > since:
        return Truncation.AFTER_LAST_ROW
    # A window with no end cannot be split, and the run fails. So make sure that no row has merely come meanwhile.
    return Truncation.ANYWHERE if takes_end or len(look(since, until)) == len(times) else None


def _between(times: pa.ChunkedArray, first: int, last: int) -> int:
    return len(times.filter(pc.and_(pc.greater_equal(times, first), pc.less_equal(times, last))))
