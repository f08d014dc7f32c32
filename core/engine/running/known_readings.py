"""Tells which rows of a source that is read whole rest on readings that an append has had.

Those are passed over by their key. Otherwise, an edit to a step or to a table would append them all again.
"""

from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.running.feeds import Feed
from core.engine.running.routes import Route
from core.history.parts import Place
from core.history.scope import Spans, spans_of
from core.tables.matching import among_rows
from core.tables.table import Table


class KnownReadings:
    """The rows that are kept for charts show what is new or corrected since a place. Ask once they are all read."""

    def __init__(self, route: Route, feeds: Sequence[Feed], since: Place) -> None:
        self._route, self._feeds, self._since = route, feeds, since

    def among(self, table: Table) -> pa.Array | pa.ChunkedArray:
        time, key = table.shape.time, list(table.shape.key)
        if time is None or time not in key or not self._changed:
            return pa.repeat(time in key, len(table))
        if (
            not (self._route.period_span or self._route.join_span)
            and len(self._feeds) == 1
            and key == self._changed[0].column_names
        ):
            near = Spans(key[-1], spans_of(table.data[time])).pick(pa.concat_tables(self._changed))
            return pc.invert(among_rows(table.data, near))
        return pc.invert(Spans(time, self._spans).holds(table.data))

    @cached_property
    def _changed(self) -> list[pa.Table]:
        """The keys, each of which ends with the time."""
        return [
            each.after.select(list(dict.fromkeys([*feed.history.shape.series, time])))
            for feed in self._feeds
            if (time := feed.history.shape.time)
            for each in feed.history.rows.since(self._since)
        ]

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        """A reading counts in the period that began before it, and meets the rows to both sides in a join."""
        before, around = max(self._route.period_span - 1, 0), self._route.join_span
        changed = (span for keys in self._changed for span in spans_of(keys.columns[-1]))
        return [(first - before - around, last + around) for first, last in changed]
