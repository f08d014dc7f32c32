"""Digests of the rows that the history no longer keeps, so that a source which gives one again gives nothing new."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY
from core.history.scope import Scope, Spans, spans_of
from core.history.shelf import Shelf
from core.tables.matching import lasting_digests

FORGOTTEN = "forgotten"
KEPT_FOR = 400 * DAY
_DIGEST, _TIME = "digest", "time"


class Forgotten:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def __bool__(self) -> bool:
        return bool(self._shelf.parts(FORGOTTEN))

    def add(self, rows: pa.Table, content: Sequence[str], time: str | None, now: int) -> None:
        columns = {_DIGEST: lasting_digests(rows, content)}
        if time:
            columns[_TIME] = rows[time]
        self._shelf.add(FORGOTTEN, pa.table(columns), [_TIME] if time else [], content=list(content), at=now)

    def holds(self, rows: pa.Table, time: str | None) -> pa.Array:
        scope = Spans(_TIME, spans_of(rows[time])) if time else Scope()
        is_held = pa.repeat(False, len(rows))
        digests: dict[tuple[str, ...], pa.Array] = {}
        for part in self._shelf.parts(FORGOTTEN):
            content = tuple(part.notes["content"])
            if scope.may_meet(part.ranges) and set(content) <= set(rows.column_names):
                if content not in digests:
                    digests[content] = lasting_digests(rows, content)
                is_held = pc.or_(is_held, pc.is_in(digests[content], self._shelf.read(part)[_DIGEST]))
        return is_held

    def expire(self, now: int) -> None:
        parts = self._shelf.parts(FORGOTTEN)
        self._shelf.drop(FORGOTTEN, [part for part in parts if part.notes["at"] < now - KEPT_FOR])

    def clear(self) -> None:
        self._shelf.drop(FORGOTTEN, self._shelf.parts(FORGOTTEN))
