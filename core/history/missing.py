"""Digests of the rows that a restore or `state clear` took from the history, until the source gives them again.

The targets' totals counted those rows. Made anew without them, a total would be too small.
"""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import FILE, ID, PLACE
from core.history.parts import MISSING, Part
from core.history.row_log import RowLog
from core.history.scope import EARLIEST, LATEST, Scope, Spans, spans_of
from core.history.shelf import Shelf
from core.tables.matching import lasting_digests, ranks

_ROW, _SIGHTING, _FILE, _AGE = "row", "sighting", "file", "age"
"""A row's digest, alone and with its place; its file; and its time, or else its id."""


class Missing:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The stretches of time that lack rows."""
        return [(first, last) for part in self._shelf.parts(MISSING) for first, last in part.notes["spans"]]

    def add(self, lost: Iterable[pa.Table], identifying: Sequence[str], time: str | None) -> None:
        tables = [
            pa.table(_digests(rows, identifying) | {_FILE: rows[FILE], _AGE: ranks(rows[time or ID])})
            for rows in lost
        ]
        if tables:
            self._keep(pa.concat_tables(tables), list(identifying), bool(time), looked_until=None)

    def take_over(self, other: "Missing") -> None:
        for part in other._shelf.parts(MISSING):
            self._keep(other._shelf.read(part), part.notes["identifying"], part.notes["is_timed"], None)

    def look_in(self, log: RowLog, time: str | None) -> None:
        """Strike out the rows that are back."""
        last_id = max((part.ids[1] for part in log.added), default=0)
        for part in list(self._shelf.parts(MISSING)):
            notes = part.notes
            scope = Spans(time, notes["spans"]) if time and notes["is_timed"] else Scope()
            unseen = (each for each in log.added if each.ids[1] > (notes["looked_until"] or -1))
            if any(scope.may_meet(each.ranges) for each in unseen):
                rest = self._not_among(part, log.read(scope))
                self._shelf.drop(MISSING, [part])
                self._keep(rest, notes["identifying"], notes["is_timed"], last_id)

    def _not_among(self, part: Part, kept: Iterable[pa.Table]) -> pa.Table:
        lost, identifying = self._shelf.read(part), part.notes["identifying"]
        comparable = (rows for rows in kept if set(identifying) <= set(rows.column_names))
        if not (tables := [pa.table(_digests(rows, identifying)) for rows in comparable]):
            return lost
        found = pa.concat_tables(tables)
        # A file that still has an older row has not rolled on or gone, so an edit has withdrawn this one.
        survivors = lost.filter(
            pc.and_(pc.is_in(lost[_SIGHTING], found[_SIGHTING]), pc.greater(lost[_FILE], 0))
        )
        oldest = survivors.group_by(_FILE, use_threads=False).aggregate([(_AGE, "min")])
        limits = oldest[f"{_AGE}_min"].take(pc.index_in(lost[_FILE], oldest[_FILE]))
        is_withdrawn = pc.greater(lost[_AGE], limits).fill_null(False)
        return lost.filter(pc.invert(pc.or_(pc.is_in(lost[_ROW], found[_ROW]), is_withdrawn)))

    def _keep(self, rows: pa.Table, identifying: list[str], is_timed: bool, looked_until: int | None) -> None:
        if rows.num_rows:
            spans = spans_of(rows[_AGE]) if is_timed else [(EARLIEST, LATEST)]
            self._shelf.add(
                MISSING,
                rows,
                spans=list(map(list, spans)),
                identifying=identifying,
                is_timed=is_timed,
                looked_until=looked_until,
            )


def _digests(rows: pa.Table, identifying: Sequence[str]) -> dict[str, pa.Array]:
    return {_ROW: lasting_digests(rows, identifying), _SIGHTING: lasting_digests(rows, [*identifying, PLACE])}
