"""What a step that gives all its readings shows in this run, held against those that are kept.

A kept reading that is no longer shown has either rolled off, and still counts, or was deleted.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any
from zlib import crc32

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import CLASHES, PLACE
from core.history.parts import rows_kept
from core.history.records import ID_NAME
from core.history.scope import LATEST, Spans, spans_of
from core.history.source_history import History
from core.tables.matching import among_rows
from core.tables.origins import Origins
from core.tables.series import extremes_by, series_names, times_of
from core.tables.spool import Spool
from core.tables.table import Table

_ENTRY = "shown"


class Shown:
    def __init__(self, history: History, origins: Origins, rows: Spool) -> None:
        self._history, self._origins, self._rows = history, origins, rows
        self._entries = history.shelf.entries
        self.is_redated = False
        """Whether an edit has given the readings other times or series."""
        self._places: set[str] = set()
        self._spans: dict[str, tuple[int, int]] = {}
        """The first and the last time of each series."""

    def __len__(self) -> int:
        return self._rows.rows

    def note(self, table: Table) -> None:
        self._rows.add(table)
        self._places.update(pc.unique(self._origins.split(table.origins)[0]).to_pylist())
        rows = pa.table({"series": series_names(table), "time": times_of(table)}).drop_null()
        for name, first, last in extremes_by(rows, "series", "time"):
            known = self._spans.get(name, (first, last))
            self._spans[name] = min(first, known[0]), max(last, known[1])

    def deleted(self, dating: str, is_purged: bool, never_deletes: bool) -> pa.Table:
        """The kept readings that no longer count. Call once all have been noted and kept.

        `dating` stands for the settings that give readings their times.
        """
        nothing = self._history.rows.nothing()
        if not self._spans:
            return nothing
        places = sorted(crc32(place.encode()) for place in self._places if place and not never_deletes)
        spans = {name: list(span) for name, span in self._spans.items()}
        present: dict[str, Any] = {"dating": dating, "spans": spans, "places": places, "is_rolling": False}
        former = self._entries.get(_ENTRY, present)
        self.is_redated = former["dating"] != dating
        pairs = {name: (span, spans[name]) for name, span in former["spans"].items() if name in spans}
        has_moved_on = any(now[0] > was[0] and now[1] > was[1] for was, now in pairs.values())
        is_rolling = former["is_rolling"] or is_purged or (has_moved_on and not self.is_redated)
        self._entries[_ENTRY] = present | {"is_rolling": is_rolling}
        if self.is_redated:
            return pa.concat_tables([nothing, *self._unshown_within(former["spans"])])
        # A file that is gone has withdrawn nothing, and after a rotation no name tells which rows it had.
        if never_deletes or not set(former["places"]) <= set(places):
            return nothing
        doubtful = {name: _doubtful(*pair, is_rolling) for name, pair in pairs.items()}
        deleted = pa.concat_tables([nothing, *self._unshown_within(doubtful, self._places)])
        return self._not_purged(deleted) if is_purged and len(deleted) else deleted

    def _not_purged(self, rows: pa.Table) -> pa.Table:
        """A table may be purged in the order of its ids, which after a backlog is not that of its times."""
        ids = (each.name for each in self._history.columns if pa.types.is_integer(each.type))
        if not (name := next(filter(ID_NAME.fullmatch, ids), None)) or name in self._history.shape.series:
            return rows
        return rows.filter(pc.greater_equal(rows[name], pc.min(self._conformed()[name])).fill_null(True))

    def _conformed(self) -> pa.Table:
        return pa.concat_tables(self._history.conformed(table.data) for table in self._rows.tables())

    def newer(self) -> Iterator[pa.Table]:
        """The kept readings that are newer than all that their series shows, as after an earlier export."""
        return self._unshown({name: (last + 1, LATEST) for name, (_, last) in self._spans.items()})

    def forget(self) -> None:
        """What the step showed must be that of its last run."""
        self._entries.pop(_ENTRY, None)

    def _unshown_within(
        self, spans: Mapping[str, Sequence[int]], places: Collection[str] = ()
    ) -> Iterator[pa.Table]:
        for rows in self._unshown(spans):
            if places:
                rows = rows.filter(pc.is_in(rows[PLACE], pa.array(places, pa.string())))
            yield rows

    def _unshown(self, spans: Mapping[str, Sequence[int]]) -> Iterator[pa.Table]:
        """Within a span for each series."""
        history = self._history
        if not (spans and (time := history.shape.time)) or self._shows_all:
            return
        firsts, lasts = (pa.array([span[end] for span in spans.values()], pa.int64()) for end in (0, 1))
        shown = self._conformed()
        for rows in history.rows.read(Spans(time, [(pc.min(firsts).as_py(), LATEST)])):
            table = Table.unpack(rows, history.shape)
            at, times = pc.index_in(series_names(table), pa.array(spans, pa.string())), times_of(table)
            rows = rows.filter(
                pc.and_(pc.greater_equal(times, firsts.take(at)), pc.less_equal(times, lasts.take(at)))
            )
            near = Spans(time, spans_of(rows[time])).pick(shown)
            is_shown = among_rows(rows, near.select(history.identifying_columns))
            if pc.any(rows[CLASHES]).as_py():  # Their key does not tell these apart.
                is_shown = pc.if_else(rows[CLASHES], among_rows(rows, near), is_shown)
            yield from filter(len, [rows.filter(pc.invert(is_shown))])

    @property
    def _shows_all(self) -> bool:
        """This spares a large source that never drops a row the search."""
        first = min(first for first, _ in self._spans.values())
        return rows_kept(self._entries) == len(self) and self._history.first_time == first


def _doubtful(was: Sequence[int], now: Sequence[int], is_rolling: bool) -> tuple[int, int]:
    """The part of a series' former span in which a reading that is no longer shown has been deleted."""
    is_earlier_export = now[0] < was[0] and now[1] < was[1]
    return max(now[0], was[0]) if is_rolling else was[0], now[1] if is_earlier_export else was[1]


def is_followed(entries: Mapping[str, Any]) -> bool:
    return _ENTRY in entries
