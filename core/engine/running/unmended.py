"""Reports the rows that a target still holds of readings that have gone or moved, where their source is read whole.

With no history, pipedeck does not know what it wrote for a reading, and so cannot delete that.
"""

from collections.abc import Iterable, Mapping

from core.engine.assignment import Node
from core.engine.context import Horizon, RunContext, StepRun
from core.engine.running.feeds import Feed
from core.engine.running.passes import Passes
from core.engine.running.sinks import Sink
from core.history.scope import Spans, spans_of
from core.tables.matching import lasting_digests
from core.tables.table import Table
from core.words import counted

NOT_MENDED, _DELETED = "not mended", "deleted readings"


def report_not_mended(sink: Sink, reason: str) -> None:
    message = f"{sink.id} may have outdated rows, as {reason}"
    sink.run.problems.report(NOT_MENDED, message, "Mend them there, or else dismiss this.")


class Unmended:
    def __init__(self, context: RunContext, runs: Mapping[str, StepRun], feeds: Mapping[str, Feed]) -> None:
        self._context, self._runs, self._feeds = context, runs, feeds

    def report(self, sink: Sink) -> None:
        """Call once the sink has been given this run's rows."""
        route = sink.route
        rolling = [self._feeds[node.id] for node in route.feeds if node.may_roll and route.keeps_old_readings]
        for feed in rolling:
            if feed.charted.rolled_off.is_redated:
                report_not_mended(sink, f"{feed.node.id} now gives its readings other times or series")
            self._report_lost(sink, feed)

    def _report_lost(self, sink: Sink, feed: Feed) -> None:
        """Its rows that have gone with a reading that was deleted, or corrected to what a step leaves out."""
        route, shape, problems = sink.route, feed.history.shape, sink.run.problems
        changes, entry = feed.charted.rolled_off.changes, f"lost of {feed.node.id}"
        known = sink.entries.pop(entry, {}) if problems.has(_DELETED) else {}
        is_by_reading = shape.time in shape.key and not (
            route.histories or route.has_periods or route.holds_latest_of(shape)
        )
        if not (shape.time and is_by_reading and (changes or known)):
            return
        before = [feed.table(each.before) for each in changes]
        spans = [
            *known.get("spans", ()),
            *(span for rows in before for span in spans_of(rows.data[shape.time])),
        ]
        scope = Spans(shape.time, spans)
        present = list(feed.charted.as_tables(feed.history.rows.read(scope)))
        had, given = set(known.get("keys", ())), self._keys(sink, feed, present)
        # While the steps fail, nothing shows that they give a lost row again.
        lost = (self._keys(sink, feed, before) - given) | (had if sink.is_halted else had - given)
        if lost:
            sink.entries[entry] = {"keys": sorted(lost), "spans": list(map(list, scope.spans))}
            message = f"{sink.id} has {counted(len(lost), 'reading')} that the steps no longer give"
            problems.report(_DELETED, message, "Delete them there, or else dismiss this.", len(lost))
        elif known:
            problems.clear(_DELETED)

    def _keys(self, sink: Sink, feed: Feed, tables: list[Table]) -> set[int]:
        """Of those readings that the steps pass on. While they fail, of all."""

        def rows(node: Node) -> Iterable[Table]:
            return tables if node is feed.node else self._feeds[node.id].as_of(None)

        if not sink.is_halted:
            passes, given = Passes(self._context, self._runs, [sink], [sink.route]), list[Table]()
            with self._context.trying():
                passes.expect(rows, Horizon(), take=given.append)
            passes.flush()
            tables = given
        keyed = (table for table in tables if len(table) and table.shape.key)
        return {each for table in keyed for each in lasting_digests(table.data, table.shape.key).to_pylist()}
