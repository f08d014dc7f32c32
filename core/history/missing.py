"""What a restore or `state clear` took from the history, until the source gives it again.

That is rows, and the corrections and withdrawals of rows. A total that is made anew without them would be wrong.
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
_OUTDATED = "outdated"
"""The digest of values that were corrected or withdrawn. A row that is simply lacking has none."""


class Missing:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The stretches of time that lack something."""
        return [(first, last) for part in self._shelf.parts(MISSING) for first, last in part.notes["spans"]]

    def add(
        self,
        lost: Iterable[pa.Table],
        outdated: Iterable[pa.Table],
        identifying: Sequence[str],
        content: Sequence[str],
        time: str | None,
    ) -> None:
        def listed(rows: pa.Table, values: pa.Array) -> pa.Table:
            facts = {_FILE: rows[FILE], _AGE: ranks(rows[time or ID]), _OUTDATED: values}
            return pa.table(_digests(rows, identifying) | facts)

        tables = [listed(rows, pa.nulls(len(rows), pa.uint64())) for rows in lost]
        tables += [listed(rows, lasting_digests(rows, content)) for rows in outdated]
        if tables:
            notes = {"identifying": list(identifying), "content": list(content), "is_timed": bool(time)}
            self._keep(pa.concat_tables(tables), notes, looked_until=None)

    def take_over(self, other: "Missing") -> None:
        for part in other._shelf.parts(MISSING):
            self._keep(other._shelf.read(part), part.notes, None)

    def look_in(self, log: RowLog, time: str | None) -> None:
        """Strike out what is back."""
        ends = [max((getattr(part, name)[1] for part in log.parts), default=0) for name in ("ids", "changes")]
        for part in list(self._shelf.parts(MISSING)):
            notes = part.notes
            scope = Spans(time, notes["spans"]) if time and notes["is_timed"] else Scope()
            last_id, last_change = notes["looked_until"] or (-1, -1)
            unseen = (each for each in log.parts if each.ids[1] > last_id or each.changes[1] > last_change)
            if any(scope.may_meet(each.ranges) for each in unseen):
                rest = self._not_among(part, log.read(scope))
                self._shelf.drop(MISSING, [part])
                self._keep(rest, notes, ends)

    def _not_among(self, part: Part, kept: Iterable[pa.Table]) -> pa.Table:
        listed, identifying, content = (
            self._shelf.read(part),
            part.notes["identifying"],
            part.notes["content"],
        )
        tables = []
        for rows in kept:
            if set(identifying) <= set(rows.column_names):
                is_alike = set(content) <= set(rows.column_names)
                values = lasting_digests(rows, content) if is_alike else pa.nulls(len(rows), pa.uint64())
                tables.append(pa.table(_digests(rows, identifying) | {_OUTDATED: values}))
        found = pa.concat_tables(tables) if tables else listed.slice(0, 0)
        lost, outdated = (
            listed.filter(listed[_OUTDATED].is_null()),
            listed.filter(listed[_OUTDATED].is_valid()),
        )
        # A file that still has an older row has not rolled on or gone, so an edit has withdrawn this one.
        survivors = lost.filter(
            pc.and_(pc.is_in(lost[_SIGHTING], found[_SIGHTING]), pc.greater(lost[_FILE], 0))
        )
        oldest = survivors.group_by(_FILE, use_threads=False).aggregate([(_AGE, "min")])
        limits = oldest[f"{_AGE}_min"].take(pc.index_in(lost[_FILE], oldest[_FILE]))
        is_withdrawn = pc.greater(lost[_AGE], limits).fill_null(False)
        lost = lost.filter(pc.invert(pc.or_(pc.is_in(lost[_ROW], found[_ROW]), is_withdrawn)))
        # A row that is still lacking may yet come with its outdated values.
        stands = pc.or_(pc.is_in(outdated[_OUTDATED], found[_OUTDATED]), pc.is_in(outdated[_ROW], lost[_ROW]))
        return pa.concat_tables([lost, outdated.filter(stands)])

    def _keep(self, rows: pa.Table, notes: dict[str, object], looked_until: list[int] | None) -> None:
        if rows.num_rows:
            spans = spans_of(rows[_AGE]) if notes["is_timed"] else [(EARLIEST, LATEST)]
            self._shelf.add(
                MISSING,
                rows,
                spans=list(map(list, spans)),
                identifying=notes["identifying"],
                content=notes["content"],
                is_timed=notes["is_timed"],
                looked_until=looked_until,
            )


def _digests(rows: pa.Table, identifying: Sequence[str]) -> dict[str, pa.Array]:
    return {_ROW: lasting_digests(rows, identifying), _SIGHTING: lasting_digests(rows, [*identifying, PLACE])}
