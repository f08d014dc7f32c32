"""Notes the keys of a target that several rows may claim, where the history cannot look those rows up.

It cannot if a step computes the target's own key, if the route is not linear, or if the row is a retried reject. Such a
key is contested whenever its row changes. Before the run ends, the steps give once more all of its rows that may win,
and the target gets the one that does.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.running.dates_ahead import DatesAhead
from core.engine.running.reach import holds_latest, keeps_time, own_key_in_feed, reach_of
from core.engine.running.routes import Route
from core.history.scope import EARLIEST, LATEST, Spans
from core.history.shelf import Shelf
from core.history.source_history import History
from core.tables.matching import ValueRange, among_rows
from core.tables.table import Shape, Table

_CONTESTED = "contested"


class Contests:
    def __init__(
        self, route: Route, histories: Mapping[str, History], shelf: Shelf, dates: DatesAhead
    ) -> None:
        self._route, self._histories, self._shelf, self._dates = route, histories, shelf, dates
        self._keys: pa.Table | None = None

    @property
    def are_open(self) -> bool:
        return bool(self._shelf.parts(_CONTESTED))

    @property
    def span(self) -> tuple[int, int] | None:
        """The times of all rows that may win. None if those may have any."""
        spans = [part.notes["span"] for part in self._shelf.parts(_CONTESTED)]
        first, last = min(first for first, _ in spans), max(last for _, last in spans)
        return None if first == EARLIEST else (first, last)

    @property
    def keys(self) -> pa.Table:
        if self._keys is None:
            self._keys = self._shelf.read_all(self._shelf.parts(_CONTESTED))
        return self._keys

    def go_by_time(self, shape: Shape, key: list[str]) -> bool:
        """Whether the newest row wins. Otherwise, the one that was read last does."""
        return holds_latest(self._route, self._histories, shape, key)

    def order_of(self, tables: Sequence[Table], key: list[str]) -> pa.Array | None:
        """The places of the rows, oldest first, if the newest wins. One dated ahead counts when it was read."""
        if not self.go_by_time(tables[0].shape, key):
            return None
        times = pa.concat_arrays([table.data[table.shape.time].combine_chunks() for table in tables])
        keys = {"time": times}
        if pa.types.is_timestamp(times.type) and not any(
            feed.traits.gives_future for feed in self._route.feeds
        ):
            counts_at = [chunk for table in tables for chunk in self._dates.count_at(table).chunks]
            keys = {"counts_at": pa.chunked_array(counts_at, pa.int64()), **keys}
        return pc.sort_indices(pa.table(keys), [(name, "ascending", "at_start") for name in keys]).cast(
            pa.int64()
        )

    def note(
        self, table: Table, key: list[str], is_out_of_turn: bool = False, is_withdrawal: bool = False
    ) -> bool:
        """These rows have met others in the target, or have left it. Gives whether that makes a contest.

        Rows that come out of turn have not brought their rivals from the history.
        """
        if not self._may_have_unseen_rivals(table, key, is_out_of_turn):
            return False
        span, time = (EARLIEST, LATEST), table.shape.time
        is_timed = time and keeps_time(self._route, self._histories, time)
        if is_timed and (ends := ValueRange.of(table.data[time])):
            if time in key:
                span = ends
            elif not is_withdrawal and self.go_by_time(table.shape, key):
                span = ends.low, LATEST
        self._shelf.drop(_CONTESTED, [p for p in self._shelf.parts(_CONTESTED) if p.notes["key"] != key])
        self._shelf.add(_CONTESTED, table.data.select(key), key=key, span=list(span))
        return True

    def rivals_in(self, table: Table) -> Table:
        """The rows with a contested key."""
        if not set(self.keys.column_names) <= set(table.columns):  # The key has been edited since.
            return table.slice(0, 0)
        rivals, time = table.filter(among_rows(table.data, self.keys)), table.shape.time
        if time and (span := self.span):  # Around the span, the steps lack some of their rows.
            return rivals.filter(Spans(time, [span]).holds(rivals.data))
        return rivals

    def close(self) -> None:
        self._shelf.drop(_CONTESTED, self._shelf.parts(_CONTESTED))
        self._keys = None

    def _may_have_unseen_rivals(self, table: Table, key: list[str], is_out_of_turn: bool) -> bool:
        route, traits, shape = self._route, self._route.sink.traits, table.shape
        if not (traits.own_key and traits.takes_corrections and self._histories):
            return False
        if (shape.key and set(shape.key) <= set(key)) or reach_of(route, self._histories, False).is_all:
            return False
        return is_out_of_turn or not (
            route.is_linear and own_key_in_feed(route, self._histories[route.feeds[0].id])
        )
