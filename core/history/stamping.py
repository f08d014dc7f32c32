"""Adds the history's own columns to the rows of a round."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import HOUR
from core.history.columns import CHANGE, CLASHES, FILE, GONE, HEADER, ID, LINE, PLACE, READ_AT, with_values
from core.history.provenance import Provenance
from core.tables.origins import LINE_BITS, Origins


def stamped(
    rows: pa.Table, numbers: pa.Array, origins: Origins, provenance: Callable[[int], Provenance], now: int
) -> tuple[pa.Table, list[Provenance]]:
    """`numbers` has each row's origin. The rows get their ids and their change when they are kept."""
    indexes = pc.shift_right(numbers, LINE_BITS).fill_null(-1)
    used = pc.unique(indexes)
    described = list(map(provenance, used.to_pylist()))
    at = pc.index_in(indexes, used)
    places, lines = origins.split(numbers)
    headers = pa.array([each.header for each in described], pa.int64()).take(at)
    for index, each in enumerate(described):
        if each.headers:
            own = pc.if_else(pc.equal(at, index), lines, None)
            headers = pc.coalesce(pa.array(each.headers[:], pa.int64()).take(own), headers)
    bookkeeping = {
        ID: 0,
        CHANGE: 0,
        # A join must not hold back a row that the targets have had, and then give it again.
        READ_AT: now - HOUR if described[0].is_delivered else now,
        PLACE: places,
        LINE: lines,
        FILE: pa.array([each.file for each in described], pa.int64()).take(at),
        HEADER: headers,
        CLASHES: False,
        GONE: False,
    }
    return with_values(rows, bookkeeping), described
