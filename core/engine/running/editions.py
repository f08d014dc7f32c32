"""Catches sinks up with feeds that have no history, from the batches that each run kept: its edition."""

from collections.abc import Mapping
from functools import partial
from itertools import chain

from core.engine.context import Horizon
from core.engine.running.feeds import Feed
from core.engine.running.kept_rows import KeptRows
from core.engine.running.passes import Passes
from core.engine.running.sinks import Sink
from core.history.batches import by_reading, last_changes
from core.tables.schemas import stacked
from core.tables.table import Table


def horizon_of(sink: Sink, feeds: Mapping[str, Feed], run: int | None) -> Horizon:
    """An append gets only the periods that had closed when that run read their rows."""
    if not (sink.appends_whole_readings and sink.route.has_periods):
        return Horizon()
    return Horizon(final_at=min(feeds[node.id].batches.read_at(run) for node in sink.route.feeds))


class Editions:
    def __init__(self, passes: Passes, feeds: Mapping[str, Feed], sink: Sink) -> None:
        """The other sinks of the passes are of this one's kind."""
        self._passes, self._feeds, self._sink, self._route = passes, feeds, sink, sink.route
        self._kept = KeptRows(feeds, sink.route)

    def give(self, this_run: int) -> None:
        route = self._route
        if route.gives_one_table:
            self._deliver(this_run)
        elif route.is_linear and not route.replaces:
            self._give_in_rounds(self._feeds[route.feeds[0].id])
        elif not any(node.gives_all for node in route.feeds):
            self._deliver(None)
        else:
            if not route.needs_only_the_last:
                self._give_runs_before(this_run)
            self._deliver(this_run)

    def _give_in_rounds(self, feed: Feed) -> None:
        """Each run's edition of a whole table is judged by itself."""
        passes = self._passes
        editions = feed.batches.editions(passes.place.change)
        if self._route.feed(feed.node).gives_all:
            editions = list(chain.from_iterable(map(by_reading, editions)))
        else:
            editions = [list(chain.from_iterable(editions))]
        for parts in editions:
            with passes.judged(Horizon()) as flow:
                if parts is editions[-1] and (newer := self._newer_values(feed)):
                    rows = stacked([*filter(len, feed.batches.read(parts)), *newer])
                    passes.give(flow, feed, [rows], passes.place.at(parts[-1].changes[1]))
                else:
                    for part in parts:
                        passes.give(flow, feed, feed.batches.read([part]), passes.place.at(part.changes[1]))
                flow.finish()
            passes.flush()

    def _newer_values(self, feed: Feed) -> list[Table]:
        """A table of latest values must not go back when its source does."""
        is_latest = self._route.holds_latest_of(feed.history.shape)
        return feed.present.newer() if is_latest else []

    def _give_runs_before(self, this_run: int) -> None:
        batches = [self._feeds[node.id].batches for node in self._route.feeds]
        for run, change in last_changes(batches, self._passes.place.change).items():
            if run != this_run:
                self._deliver(run)
                self._passes.confirm(self._passes.place.at(change))

    def _deliver(self, run: int | None) -> None:
        rows = partial(self._kept.pending, self._passes.place, run)
        self._passes.deliver(rows, horizon_of(self._sink, self._feeds, run))
