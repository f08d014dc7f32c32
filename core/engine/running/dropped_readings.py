"""Stops a total or a join that would be made from too few readings, as its source is read whole for another step."""

from collections.abc import MutableMapping, Sequence
from typing import Any

import pyarrow as pa

from core.engine.assignment import Node
from core.engine.context import RunContext
from core.engine.running.routes import Route
from core.engine.traits import Needs, Reads
from core.errors import PipedeckError
from core.history.scope import LATEST
from core.tables.series import extremes_by, series_names, times_of
from core.tables.table import Table

_ENTRY = "oldest readings"


class DroppedReadings:
    """Follows the time of each series' oldest reading, which a source that rolls on does not keep."""

    def __init__(self, source: Node, routes: Sequence[Route], context: RunContext) -> None:
        self._source, self._context, traits = source, context, source.traits
        could_keep = source.whole and (traits.drops_old_rows or traits.reads is Reads.EITHER)
        self._sinks = [route.sink for route in routes if could_keep and _rests_on_old_readings(route, source)]
        self._firsts: dict[str, int] = {}

    def note(self, table: Table) -> None:
        if self._sinks and len(table):
            rows = pa.table({"series": series_names(table), "time": times_of(table)})
            for name, first, _ in extremes_by(rows.drop_null(), "series", "time"):
                self._firsts[name] = min(first, self._firsts.get(name, first))

    def check(self, entries: MutableMapping[str, Any]) -> None:
        """Call once the source has been read."""
        if not self._sinks:
            return
        known = {} if self._context.assignment.accepts else entries.get(_ENTRY, {}).get("firsts", {})
        is_short = any(self._firsts.get(name, LATEST) > first for name, first in known.items())
        entries[_ENTRY] = {"firsts": known if is_short else self._firsts, "is_short": is_short}
        step = self._source.id
        for sink in self._sinks if is_short else ():
            error = PipedeckError(
                f"{step} no longer shows its oldest readings, without which stored results would become wrong. "
                "It has no history, as another step needs only its present rows.",
                f"Give that step, such as a `replace`, a copy of {step} of its own. "
                "If the readings were deleted on purpose, use `pipedeck run NAME --accept`.",
            )
            self._context.failures.setdefault(sink.id, error)


def has_dropped_readings(entries: MutableMapping[str, Any]) -> bool:
    return bool(entries.get(_ENTRY, {}).get("is_short"))


def _rests_on_old_readings(route: Route, source: Node) -> bool:
    """By period, or in a join with other readings."""
    if (
        not (source.traits.has_time and source in route.feeds)
        or route.needs_only_the_last
        or route.has_totals
    ):
        return False
    needs = {each.needs for node in route.inner for each in node.inputs}
    is_timed_join = Needs.MATCHES in needs and sum(feed.traits.has_time for feed in route.feeds) > 1
    return route.has_periods or is_timed_join
