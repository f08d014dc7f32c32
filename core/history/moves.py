"""Follows a record whose time or series is corrected, so that it has another key and the same id.

A column named `id` may as well be a device's, or a counter that each device keeps. So a record is taken to have moved
only where the ids have shown themselves to be unique, and its new time had passed when it was last saved.
"""

from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.history.records import Marks, is_outdated
from core.tables.matching import among_rows, distinct_rows, fingerprints, ranks
from core.tables.series import series_names
from core.tables.spelling import is_moment
from core.tables.table import Shape, Table

_FEWEST_SHARED = 2


class Moves(NamedTuple):
    left: pa.Table
    """The ids and keys that records have moved away from."""
    doubtful: pa.Table
    """The ids that have several keys, and may be one record or more."""


def are_shared(rows: pa.Table, ids: list[str], key: list[str]) -> bool:
    """Whether so many rows have one id under different keys that it cannot be a record's."""
    places = distinct_rows(rows.select([*ids, *key]).drop_null())
    repeats = len(places) - len(distinct_rows(places.select(ids)))
    return repeats >= _FEWEST_SHARED and 3 * repeats >= len(places)


def find_moves(rows: pa.Table, marks: Marks, shape: Shape, series: Collection[str]) -> Moves:
    """`rows` has all versions of some ids. A record can move only to one of `series`."""
    ids, version, key = list(marks.ids), marks.version, list(shape.key)
    assert version and shape.time
    rows = rows.select([*ids, *key, version]).drop_null()
    is_old = is_outdated(rows, rows, ids, version)
    latest = rows.filter(pc.invert(is_old))
    old = rows.filter(pc.and_not(is_old, among_rows(rows, latest.select([*ids, *key]))))
    successors = latest.take(pc.index_in(fingerprints(old, ids), fingerprints(latest, ids)))
    has_moved = pa.repeat(False, len(old))
    if len(old) and is_moment(rows[version].type):
        had_passed = pc.less_equal(ranks(successors[shape.time]), ranks(old[version]))
        names = series_names(Table.unpack(successors, shape))
        has_moved = pc.and_(had_passed, pc.is_in(names, pa.array(list(series), pa.string())))
    left = old.filter(has_moved).select([*ids, *key])
    return Moves(left, old.filter(pc.invert(among_rows(old, left))).select(ids))
