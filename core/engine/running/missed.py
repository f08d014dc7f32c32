"""The readings that a sink has missed, of sources that are read whole.

When a step fails, the sink gives up the rows of such a source: they may be at fault, and the next run reads all anew.
But an API may show only its latest readings. Those that it no longer shows come from the rows kept for charts.
"""

from collections.abc import Iterator, Mapping

import pyarrow.compute as pc

from core.engine.running.feeds import Feed
from core.engine.running.routes import Route
from core.history.columns import ID
from core.history.parts import Place
from core.history.scope import LATEST, Spans
from core.tables.matching import among_rows
from core.tables.table import Table


def first_missed(route: Route, feeds: Mapping[str, Feed], place: Place) -> int:
    """The id of the first reading that a sink at this place never got, or 0."""
    logs = (feeds[node.id].history.rows for node in route.feeds if _gives_readings(route, feeds[node.id]))
    increments = (each for log in logs for each in log.since(place))
    new = (after[ID].filter(pc.invert(pc.is_in(after[ID], before[ID]))) for before, after, _ in increments)
    return place.missed_from or min((pc.min(ids).as_py() for ids in new if len(ids)), default=0)


def missed_rows(route: Route, feed: Feed, place: Place) -> Iterator[Table]:
    """Without those that a later answer, which still waits for the sink, has as well."""
    if not (place.missed_from and _gives_readings(route, feed)):
        return
    key = feed.history.identifying_columns
    waiting = feed.batches.read(part for edition in feed.batches.editions(place.change) for part in edition)
    later_keys = [table.data.select(key) for table in waiting if set(key) <= set(table.columns)]
    for rows in feed.history.rows.read(Spans(ID, [(place.missed_from, LATEST)])):
        for keys in later_keys:
            rows = rows.filter(pc.invert(among_rows(rows, keys)))
        if rows.num_rows:
            yield feed.table(rows)


def _gives_readings(route: Route, feed: Feed) -> bool:
    """A replacement, or a total over all rows, has use only for the present ones."""
    is_present_only = route.replaces or route.has_totals or feed.node in route.tables
    return feed.node.gives_all and bool(feed.history.shape.time) and not is_present_only
