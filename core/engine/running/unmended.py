"""Sees to what targets hold of readings that have changed, where their source is read whole.

With no history, pipedeck does not know what it wrote for a reading, so what it cannot write anew is a problem.
"""

from collections.abc import Iterable, Mapping

from core.engine.assignment import Node
from core.engine.context import Horizon, RunContext, StepRun
from core.engine.running.feeds import Feed
from core.engine.running.passes import Passes
from core.engine.running.sinks import Sink
from core.errors import PipedeckError
from core.history.scope import EARLIEST, Spans, spans_of
from core.tables.matching import lasting_digests
from core.tables.table import Table
from core.words import counted

NOT_MENDED, _DELETED = "not mended", "deleted readings"
_MOST_TABLE_ROWS = 10_000
_HAS_LOST_ROWS = "table has lost rows"
"""A sink's entry. Its old readings would then lose their match, if they met today's table."""


class Unmended:
    def __init__(self, context: RunContext, runs: Mapping[str, StepRun], feeds: Mapping[str, Feed]) -> None:
        self._context, self._runs, self._feeds = context, runs, feeds

    def check_table(self, table: Feed, sinks: Iterable[Sink]) -> None:
        """Call once it has been read. Old readings come again, and a row that it has lost would blank their results."""
        for sink in (sink for sink in sinks if table.node in sink.route.kept_by_hand):
            former, present = set(sink.entries.get(_entry(table), ())), _digests_of(table)
            if present and (lost := len(former) - len(present)) > 0 and not self._context.assignment.accepts:
                error = PipedeckError(
                    f"The table of {table.node.id} has lost {counted(lost, 'row')}, which stored results may rest on.",
                    "Put it back. If the source no longer gives those readings, use `pipedeck run NAME --accept`.",
                )
                self._context.failures.setdefault(sink.id, error)

    def report(self, sink: Sink) -> None:
        """Call once the sink has been given this run's rows."""
        route = sink.route
        rolling = [self._feeds[node.id] for node in route.feeds if node.may_roll and route.keeps_old_readings]
        for feed in rolling:
            if feed.charted.rolled_off.is_redated:
                self._not_mended(sink, f"{feed.node.id} now gives its readings other times or series")
            self._report_lost(sink, feed)

    def spread_tables(self, sink: Sink) -> None:
        """A corrected gain reaches the readings that have rolled off too. Call before the sink finishes."""
        route = sink.route
        rolling = [self._feeds[node.id] for node in route.feeds if node.may_roll]
        is_read = all(
            feed.batches.latest() and feed.node.id not in self._context.failures for feed in rolling
        )
        for table in (self._feeds[node.id] for node in route.kept_by_hand if is_read):
            if sink.is_halted or not (present := _digests_of(table)):
                continue
            former = set(sink.entries.get(_entry(table), ()))
            if len(present) < len(former):
                sink.entries[_HAS_LOST_ROWS] = True
            is_due = (
                former - present and present - former and not route.holds_latest_of(rolling[0].history.shape)
            )
            if is_due and any(feed.charted.rolled_off.has_any for feed in rolling):
                if (
                    sink.is_final
                    or route.sink.traits.is_costly
                    or route.histories
                    or _HAS_LOST_ROWS in sink.entries
                ):
                    self._not_mended(
                        sink, f"the table of {table.node.id} has changed since old readings met it"
                    )
                else:
                    self._give_all(sink, rolling)
            if not sink.is_halted:
                sink.entries[_entry(table)] = sorted(present)

    def _give_all(self, sink: Sink, rolling: list[Feed]) -> None:
        passes = Passes(self._context, self._runs, [sink], [sink.route])
        kept_from = max(feed.charted.rolled_off.complete_from for feed in rolling)
        with passes.flowing(Horizon(complete_from=None if kept_from == EARLIEST else kept_from)) as flow:
            passes.pour(flow, lambda node: self._feeds[node.id].as_of(None))
        passes.flush()

    def _not_mended(self, sink: Sink, reason: str) -> None:
        sink.run.problems.report(
            NOT_MENDED,
            f"{sink.id} may have outdated rows, as {reason}",
            "Mend them there, or else dismiss this.",
        )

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
        lost = (set(known.get("keys", ())) | self._keys(sink, feed, before)) - self._keys(sink, feed, present)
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


def _entry(table: Feed) -> str:
    return f"table of {table.node.id}"


def _digests_of(table: Feed) -> set[int]:
    """One for each distinct row. Empty if the table was not read, or is too large to be kept by hand."""
    tables = table.edition.tables() if table.edition.rows <= _MOST_TABLE_ROWS else ()
    return {
        each for rows in filter(len, tables) for each in lasting_digests(rows.data, rows.columns).to_pylist()
    }
