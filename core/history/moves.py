"""Follows a record whose time or series is corrected, so that it has another key and the same id.

A column named `id` may as well be a device's, or a counter that each device keeps. So a record is taken to have moved
only where the ids have shown themselves to be unique, and its new time had passed when it was last saved.
"""

from collections.abc import Collection, MutableMapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.history.records import ID_NAME, Marks, is_outdated
from core.history.row_log import RowLog
from core.tables.matching import among_rows, distinct_rows, fingerprints, ranks
from core.tables.series import series_names
from core.tables.spelling import is_moment
from core.tables.table import Shape, Table

_ENTRY, _SHARED, _DOUBTED = "ids", "shared", "doubted"
_FEWEST_SHARED = 2
_ROWS_PER_SERIES = 2
"""With more, and no id twice, the ids are not those of the series."""


class Moves:
    def __init__(self, entries: MutableMapping[str, Any], log: RowLog) -> None:
        self._entries, self._log = entries, log
        self.doubtful: list[str] = []
        """Ids that have come again as another row, and may or may not be the same record."""

    def left_by(
        self, rows: pa.Table, marks: Marks, shape: Shape, series: Collection[str], kept_count: int
    ) -> pa.Table | None:
        """The ids and keys that records had before these rows moved them. `series` are those of the history."""
        if self._entries.get(_ENTRY) == _SHARED:
            return None
        assert marks.version
        ids, places = list(marks.ids), [*marks.ids, *shape.key]
        kept = self._log.find(rows.select(ids))
        if any(_are_shared(each.select(places), ids) for each in (rows, kept)):
            self._entries[_ENTRY] = _SHARED
            return None
        versions = pa.concat_tables([kept, rows]).select([*places, marks.version]).drop_null()
        is_old = is_outdated(versions, versions, ids, marks.version)
        latest = versions.filter(pc.invert(is_old))
        old = versions.filter(pc.and_not(is_old, among_rows(versions, latest.select(places))))
        if not len(old):
            return None
        left = old.slice(0, 0).select(places)
        if kept_count > _ROWS_PER_SERIES * len(series) and _ENTRY not in self._entries:
            successors = latest.take(pc.index_in(fingerprints(old, ids), fingerprints(latest, ids)))
            left = old.filter(_may_have_moved(old[marks.version], successors, shape, series)).select(places)
        unknown = rows.filter(pc.invert(among_rows(rows, kept.select(places)))).select(ids)
        if doubtful := old.filter(pc.and_not(among_rows(old, unknown), among_rows(old, left))):
            self._entries[_ENTRY] = _DOUBTED
            self.doubtful += map(str, doubtful[ids[0]].to_pylist())
        return left

    def settle(self, gone: pa.Table) -> None:
        """The source no longer has these rows, so the ids that came again were theirs."""
        names = filter(ID_NAME.fullmatch, gone.column_names) if self.doubtful else ()
        ids = {str(each) for name in names for each in gone[name].to_pylist()}
        self.doubtful = [each for each in self.doubtful if each not in ids]

    def note_versions(self, rows: pa.Table, ids: list[str], content: list[str]) -> None:
        """For rows with no key, each version of which is kept."""
        pool = pa.concat_tables([self._log.find(rows.select(ids)), rows])
        kept, versions = pool[: len(pool) - len(rows)], distinct_rows(pool.select(content))
        unknown = rows.filter(pc.invert(among_rows(rows, kept.select(content))))
        values, counts = pc.value_counts(versions[ids[0]].drop_null()).flatten()
        repeated = pc.and_(pc.greater(counts, 1), pc.is_in(values, unknown[ids[0]]))
        self.doubtful += map(str, values.filter(repeated).to_pylist())


def _are_shared(places: pa.Table, ids: list[str]) -> bool:
    """Whether so many rows have one id under different keys that it cannot be a record's."""
    places = distinct_rows(places.drop_null())
    repeats = len(places) - len(distinct_rows(places.select(ids)))
    return repeats >= _FEWEST_SHARED and 3 * repeats >= len(places)


def _may_have_moved(
    saved_at: pa.ChunkedArray, successors: pa.Table, shape: Shape, series: Collection[str]
) -> pa.Array:
    """A new series may count its records from the start, and a later reading may be given a used id."""
    if not is_moment(saved_at.type):
        return pa.repeat(False, len(successors))
    had_passed = pc.less_equal(ranks(successors[shape.time]), ranks(saved_at))
    names = series_names(Table.unpack(successors, shape))
    return pc.and_(had_passed, pc.is_in(names, pa.array(list(series), pa.string())))
