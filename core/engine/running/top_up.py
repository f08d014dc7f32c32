"""Gives totals by period, and joins of readings, those that their sources showed earlier as well as today's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pyarrow.compute as pc

from core.clock import HOUR, micros
from core.engine.assignment import Node
from core.engine.context import Horizon
from core.engine.running.feeds import Feed
from core.engine.running.passes import Passes
from core.engine.running.routes import Route
from core.engine.running.sinks import Sink
from core.engine.traits import Needs
from core.history.parts import Place
from core.history.scope import LATEST
from core.tables.matching import ranks
from core.tables.table import Table


def top_up(passes: Passes, feeds: Mapping[str, Feed], sink: Sink, horizon: Horizon) -> None:
    """One pass makes up for any runs that the sink has missed."""
    route, place = sink.route, passes.place
    rolling = [feeds[node.id] for node in route.feeds if node.may_roll]
    first = min(sink.retried_from, *(_first_due(feed, place) for feed in rolling))
    if horizon.final_at and place.clock:  # Periods that were open last time may have closed.
        first = min(first, place.clock - route.wait)
    # A day in a zone may have 25 hours.
    complete_from = first - route.period_span - HOUR - 2 * route.join_span
    leading = _leading_feeds(route)

    def rows(node: Node) -> Iterator[Table]:
        feed = feeds[node.id]
        if node.may_roll:
            since = (first if node.id in leading else complete_from) - route.join_span
            yield from feed.charted.as_tables(feed.charted.rolled_off.since(since))
        yield from feed.batches.read(feed.batches.latest())

    if first < LATEST:
        kept_from = max(complete_from, *(feed.charted.rolled_off.complete_from for feed in rolling))
        horizon = replace(horizon, complete_from=kept_from, changed_from=first)
    passes.deliver(rows, horizon)
    passes.place = replace(place, clock=micros(sink.run.started))


def _first_due(feed: Feed, place: Place) -> int:
    """The time of the oldest reading that is shown, or that came since this place."""
    time = feed.history.shape.time
    changed = (each.after[time] for each in feed.history.rows.since(place)) if time else ()
    return min(
        [feed.charted.rolled_off.first_shown, *(pc.min(ranks(each)).as_py() or LATEST for each in changed)]
    )


def _leading_feeds(route: Route) -> set[str]:
    """Those whose rows reach the sink one by one. They must not go further back than their matches do."""
    leading = {route.inlet}
    for node in reversed(route.inner):
        for side, wire in enumerate(node.inputs if node.id in leading else ()):
            if wire.needs is not Needs.PERIODS and not (side and wire.needs is Needs.MATCHES):
                leading.add(wire.step)
    return leading
