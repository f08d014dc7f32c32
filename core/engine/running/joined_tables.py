"""Follows the edits to a table, such as one of gains, that meets readings which are read whole."""

from collections.abc import Iterable, Mapping

from core.engine.context import Horizon, RunContext, StepRun
from core.engine.running.feeds import Feed
from core.engine.running.passes import Passes
from core.engine.running.sinks import Sink
from core.engine.running.unmended import report_not_mended
from core.errors import PipedeckError
from core.history.scope import EARLIEST
from core.tables.matching import lasting_digests
from core.words import counted

_MOST_ROWS = 10_000
_HAS_LOST_ROWS = "table has lost rows"
"""A sink's entry. Its old readings would then lose their match, if they met today's table."""


class JoinedTables:
    def __init__(self, context: RunContext, runs: Mapping[str, StepRun], feeds: Mapping[str, Feed]) -> None:
        self._context, self._runs, self._feeds = context, runs, feeds

    def check(self, table: Feed, sinks: Iterable[Sink]) -> None:
        """Call once it has been read. Old readings come again, and a row that it has lost would blank their results."""
        for sink in (sink for sink in sinks if table.node in sink.route.kept_by_hand):
            former, present = sink.entries.get(_entry(table), ()), _digests_of(table)
            if present and (lost := len(former) - len(present)) > 0 and not self._context.assignment.accepts:
                error = PipedeckError(
                    f"The table of {table.node.id} has lost {counted(lost, 'row')}, which stored results may rest on.",
                    "Put it back. If the source no longer gives those readings, use `pipedeck run NAME --accept`.",
                )
                self._context.failures.setdefault(sink.id, error)

    def spread(self, sink: Sink) -> None:
        """A correction reaches the readings that have rolled off too. Call before the sink finishes."""
        rolling = [self._feeds[node.id] for node in sink.route.feeds if node.may_roll]
        if any(feed.node.id in self._context.failures or not feed.batches.latest() for feed in rolling):
            return
        for table in (self._feeds[node.id] for node in sink.route.kept_by_hand):
            if sink.is_halted or not (present := _digests_of(table)):
                continue
            former = set(sink.entries.get(_entry(table), ()))
            if len(present) < len(former):
                sink.entries[_HAS_LOST_ROWS] = True
            # A new row gives a match to old readings that had none, which only a target that appends cannot take.
            has_changed = present - former and (
                former - present or (former and sink.route.sink.traits.takes_corrections)
            )
            if has_changed and any(_has_rolled_off(sink, feed) for feed in rolling):
                self._mend(sink, table, rolling)
            if not sink.is_halted:
                sink.entries[_entry(table)] = sorted(present)

    def _mend(self, sink: Sink, table: Feed, rolling: list[Feed]) -> None:
        route = sink.route
        if sink.is_final or route.sink.traits.is_costly or route.histories or _HAS_LOST_ROWS in sink.entries:
            report_not_mended(sink, f"the table of {table.node.id} has changed since old readings met it")
            return
        passes = Passes(self._context, self._runs, [sink], [route])
        kept_from = max(feed.charted.rolled_off.complete_from for feed in rolling)
        with passes.flowing(Horizon(complete_from=None if kept_from == EARLIEST else kept_from)) as flow:
            passes.pour(flow, lambda node: self._feeds[node.id].as_of(None))
        passes.flush()


def _has_rolled_off(sink: Sink, feed: Feed) -> bool:
    return not sink.route.holds_latest_of(feed.history.shape) and feed.charted.rolled_off.has_any


def _entry(table: Feed) -> str:
    return f"table of {table.node.id}"


def _digests_of(table: Feed) -> set[int]:
    """One for each distinct row. Empty if the table was not read, or is too large to be kept by hand."""
    tables = filter(len, table.edition.tables() if table.edition.rows <= _MOST_ROWS else ())
    return {each for rows in tables for each in lasting_digests(rows.data, rows.columns).to_pylist()}
