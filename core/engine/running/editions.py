"""Catches sinks up with feeds that have no history, from the batches that each run kept: its edition."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

from core.engine.assignment import Node
from core.engine.context import Horizon
from core.engine.running.feeds import Feed
from core.engine.running.kept_rows import KeptRows
from core.engine.running.missed import missed_rows
from core.engine.running.passes import Passes
from core.engine.running.routes import Route
from core.history.batches import digest_of
from core.tables.table import Table


class Editions:
    def __init__(self, passes: Passes, feeds: Mapping[str, Feed], route: Route, horizon: Horizon) -> None:
        self._passes, self._feeds, self._route, self._horizon = passes, feeds, route, horizon
        self._kept = KeptRows(feeds, route)

    def give(self, this_run: int) -> None:
        route = self._route
        if self._gives_one_table():
            self._deliver(this_run)
        elif route.is_linear and not route.replaces:
            self._give_in_rounds(self._feeds[route.feeds[0].id])
        elif not any(node.gives_all for node in route.feeds):
            self._deliver(None)
        else:
            traits = route.sink.traits
            needs_only_the_last = route.replaces or (traits.in_workspace and traits.is_costly)
            if not needs_only_the_last:
                self._give_runs_before(this_run)
            self._deliver(this_run)

    def _gives_one_table(self) -> bool:
        """What a costly step gives in a run is one edition, so a missed one would double or displace today's rows."""
        sink = self._route.sink
        is_one_table = sink.whole or sink.traits.asks_once_a_run
        return sink.traits.is_costly and sink.gives_all and is_one_table

    def _give_in_rounds(self, feed: Feed) -> None:
        """Each run's edition of a whole table is judged by itself."""
        passes = self._passes
        editions = feed.batches.editions(passes.place.change)
        if not feed.node.gives_all:
            editions = [list(chain.from_iterable(editions))]
        for parts in editions:
            with passes.judged(self._horizon) as flow:
                passes.give(flow, feed, missed_rows(self._route, feed, passes.place), passes.place)
                for part in parts:
                    passes.give(flow, feed, feed.batches.read([part]), passes.place.at(part.changes[1]))
                flow.finish()
            passes.flush()
            passes.confirm(replace(passes.place, missed_from=0))

    def _give_runs_before(self, this_run: int) -> None:
        last_changes: dict[int, int] = {}
        for node in self._route.feeds:
            for edition in self._feeds[node.id].batches.editions(self._passes.place.change):
                run = edition[0].notes["run"]
                last_changes[run] = max(edition[-1].changes[1], last_changes.get(run, 0))
        for run, change in sorted(last_changes.items(), key=lambda item: item[1]):
            if run != this_run and self._is_whole(run):
                self._deliver(run)
                self._passes.confirm(self._passes.place.at(change))

    def _deliver(self, run: int | None) -> None:
        place = self._passes.place

        def rows(node: Node) -> Iterator[Table]:
            yield from missed_rows(self._route, self._feeds[node.id], place)
            yield from self._kept.pending(place, run, node)

        self._passes.deliver(rows, self._horizon)
        self._passes.place = replace(place, missed_from=0)

    def _is_whole(self, run: int) -> bool:
        """Whether an earlier run read to the end all that the steps need whole."""
        for feed in self._route.needed_whole:
            own = (each for each in self._feeds[feed].batches.editions() if each[0].notes["run"] == run)
            if all(digest_of(edition) is None for edition in own):
                return False
        return True
