"""The readings that a source which is read whole has dropped as it rolled on. Totals and joins still need them.

They come from the rows kept for charts, which must therefore lose a reading that was deleted on purpose.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any
from zlib import crc32

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import ID, PLACE
from core.history.parts import Place, rows_kept
from core.history.row_log import Increment
from core.history.scope import EARLIEST, LATEST, Spans, spans_of
from core.history.source_history import History, Taken
from core.tables.matching import among_rows
from core.tables.origins import Origins
from core.tables.series import extremes_by, series_names, times_of
from core.tables.table import Table

_ENTRY = "shown"


class RolledOff:
    def __init__(self, history: History) -> None:
        self._history = history
        self.changes: list[Increment] = []
        """The readings that this run has found corrected or deleted."""
        self.is_redated = False
        """Whether an edit has given the readings other times or series."""
        self._places: set[str] = set()
        self._keys: list[pa.Table] = []
        self._spans: dict[str, tuple[int, int]] = {}
        """The first and the last time that each series shows in this run."""

    @property
    def first_shown(self) -> int:
        return min((first for first, _ in self._spans.values()), default=LATEST)

    @property
    def complete_from(self) -> int:
        """Before this time, some that have rolled off may have been erased since."""
        is_rolling = self._history.shelf.entries.get(_ENTRY, {}).get("is_rolling")
        erased = self._history.complete_from if is_rolling else None
        return EARLIEST if erased is None else min(erased, self.first_shown)

    def note(self, table: Table, origins: Origins, taken: Iterable[Taken]) -> None:
        """Call with each table once the history has taken it."""
        self.changes += (each.increment for each in taken if len(each.increment.before))
        if not len(table):
            return
        self._places.update(pc.unique(origins.split(table.origins)[0]).to_pylist())
        self._keys.append(self._keys_of(table))
        rows = pa.table({"series": series_names(table), "time": times_of(table)}).drop_null()
        for name, first, last in extremes_by(rows, "series", "time"):
            known = self._spans.get(name, (first, last))
            self._spans[name] = min(first, known[0]), max(last, known[1])

    def withdraw_deleted(self, dating: str, is_purged: bool, never_deletes: bool) -> list[Increment]:
        """Call once the source has been read. `dating` stands for the settings that give readings their times."""
        entries, spans = self._history.shelf.entries, {name: list(span) for name, span in self._spans.items()}
        places = sorted(crc32(place.encode()) for place in self._places if place and not never_deletes)
        present = {
            "dating": dating,
            "spans": spans,
            "places": places,
            "is_rolling": is_purged or never_deletes,
        }
        former = entries.get(_ENTRY, present)
        self.is_redated = former["dating"] != dating and bool(former["spans"])
        pairs = {name: (span, spans[name]) for name, span in former["spans"].items() if name in spans}
        has_moved_on = any(now[0] > was[0] and now[1] > was[1] for was, now in pairs.values())
        is_rolling = (
            former["is_rolling"] or is_purged or never_deletes or (has_moved_on and not self.is_redated)
        )
        entries[_ENTRY] = present | {"is_rolling": is_rolling}
        if self.is_redated:
            self._withdraw_within(former["spans"])
        # A file that is gone has withdrawn nothing, and after a rotation no name tells which rows it had.
        elif not never_deletes and set(former["places"]) <= set(places):
            deleted = self._withdraw_within(
                {name: _doubtful(*pair, is_rolling) for name, pair in pairs.items()}, self._places
            )
            self.changes += deleted
            return deleted
        return []

    def _withdraw_within(
        self, spans: Mapping[str, Sequence[int]], places: Collection[str] = ()
    ) -> list[Increment]:
        firsts, lasts = (pa.array([span[end] for span in spans.values()], pa.int64()) for end in (0, 1))
        withdrawn: list[Increment] = []
        for rows in list(self.since(min((span[0] for span in spans.values()), default=LATEST))):
            table = Table.unpack(rows, self._history.shape)
            at, times = pc.index_in(series_names(table), pa.array(spans, pa.string())), times_of(table)
            rows = rows.filter(
                pc.and_(pc.greater_equal(times, firsts.take(at)), pc.less_equal(times, lasts.take(at)))
            )
            if places:
                rows = rows.filter(pc.is_in(rows[PLACE], pa.array(places, pa.string())))
            if rows.num_rows:
                withdrawn += (each.increment for each in self._history.withdraw(rows.select([ID])))
        return withdrawn

    def newer(self) -> Iterator[pa.Table]:
        """The kept readings that are newer than all that their series shows, as after an earlier export."""
        names, lasts = list(self._spans), pa.array([last for _, last in self._spans.values()], pa.int64())
        for rows in self.since(min(lasts.to_pylist(), default=LATEST)):
            table = Table.unpack(rows, self._history.shape)
            ends = lasts.take(pc.index_in(series_names(table), pa.array(names, pa.string())))
            yield from filter(len, [rows.filter(pc.greater(times_of(table), ends))])

    @property
    def has_any(self) -> bool:
        return next(self.since(EARLIEST), None) is not None

    def forget(self) -> None:
        """What the source showed must be that of its last run."""
        self._history.shelf.entries.pop(_ENTRY, None)

    def since(self, first: int) -> Iterator[pa.Table]:
        """The kept readings from this time on that the source does not show now."""
        if first < LATEST and not self._shows_all:
            yield from self._not_among(self._keys, first, None)

    def before(self, edition: Sequence[Table], change: int) -> Iterator[pa.Table]:
        """All those that an edition no longer showed, when it was read with this change."""
        return self._not_among(
            [self._keys_of(table) for table in edition if len(table)], EARLIEST, Place(change)
        )

    def _keys_of(self, table: Table) -> pa.Table:
        history = self._history
        names = dict.fromkeys([*history.identifying_columns, history.shape.time])
        return history.conformed(table.data).select(list(names))

    def _not_among(self, keys: Sequence[pa.Table], first: int, at: Place | None) -> Iterator[pa.Table]:
        if not (time := self._history.shape.time):
            return
        shown = pa.concat_tables(keys, promote_options="permissive") if keys else None
        for rows in self._history.rows.read(Spans(time, [(first, LATEST)]), at):
            if shown is not None:
                rows = rows.filter(pc.invert(among_rows(rows, Spans(time, spans_of(rows[time])).pick(shown))))
            if rows.num_rows:
                yield rows

    @property
    def _shows_all(self) -> bool:
        """This spares a large source that never drops a row the search."""
        has_all = rows_kept(self._history.shelf.entries) == sum(map(len, self._keys))
        return has_all and self._history.first_time == self.first_shown


def _doubtful(was: Sequence[int], now: Sequence[int], is_rolling: bool) -> tuple[int, int]:
    """The part of a series' former span in which a reading that is no longer shown has been deleted."""
    is_earlier_export = now[0] < was[0] and now[1] < was[1]
    return max(now[0], was[0]) if is_rolling else was[0], now[1] if is_earlier_export else was[1]


def is_followed(entries: Mapping[str, Any]) -> bool:
    return _ENTRY in entries
