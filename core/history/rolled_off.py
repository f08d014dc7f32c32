"""The readings that a source which is read whole has dropped as it rolled on. Totals and joins still need them.

They come from the rows kept for charts, which must therefore lose a reading that was deleted on purpose.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import ID
from core.history.parts import Place, rows_kept
from core.history.scope import EARLIEST, LATEST, Spans, spans_of
from core.history.source_history import History
from core.tables.matching import among_rows
from core.tables.series import extremes_by, series_names, times_of
from core.tables.table import Table

_ENTRY = "shown"


class RolledOff:
    def __init__(self, history: History) -> None:
        self._history = history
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

    def note(self, table: Table) -> None:
        """Call with each table once the history has taken it."""
        if not len(table):
            return
        self._keys.append(self._keys_of(table))
        rows = pa.table({"series": series_names(table), "time": times_of(table)}).drop_null()
        for name, first, last in extremes_by(rows, "series", "time"):
            known = self._spans.get(name, (first, last))
            self._spans[name] = min(first, known[0]), max(last, known[1])

    def withdraw_deleted(self, dating: str, never_deletes: bool) -> None:
        """Call once the source has been read. `dating` stands for the settings that give readings their times."""
        entries = self._history.shelf.entries
        former = entries.get(_ENTRY, {"dating": dating, "spans": {}, "is_rolling": False})
        is_rolling = former["is_rolling"] or never_deletes
        deleted_from = {} if never_deletes else {name: first for name, (first, _) in self._spans.items()}
        for name, (first, last) in former["spans"].items():
            now = self._spans.get(name, (first, last))
            is_rolling |= former["dating"] == dating and now[0] > first and now[1] > last
            # An edit has given the readings other times, or the oldest have gone and no newer have come.
            if former["dating"] != dating or (now[0] > first and not is_rolling):
                deleted_from[name] = first
        entries[_ENTRY] = {
            "dating": dating,
            "spans": {name: list(span) for name, span in self._spans.items()},
            "is_rolling": is_rolling,
        }
        firsts = pa.array(deleted_from.values(), pa.int64())
        for rows in list(self.since(min(deleted_from.values(), default=LATEST))):
            table = Table.unpack(rows, self._history.shape)
            bounds = firsts.take(pc.index_in(series_names(table), pa.array(deleted_from, pa.string())))
            if deleted := rows.filter(pc.greater_equal(times_of(table), bounds)):
                list(self._history.withdraw(deleted.select([ID])))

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


def is_followed(entries: Mapping[str, Any]) -> bool:
    return _ENTRY in entries
