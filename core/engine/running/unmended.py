"""Reports what targets still hold of readings that have changed, where their source is read whole.

With no history, pipedeck does not know what it wrote for them, and so cannot delete or mend that.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import Horizon, RunContext, StepRun
from core.engine.running.feeds import Feed
from core.engine.running.passes import Passes
from core.engine.running.sinks import Sink
from core.tables.matching import among_rows, lasting_digests
from core.tables.schemas import stacked_comparably
from core.tables.table import Table
from core.words import counted

NOT_MENDED, _DELETED = "not mended", "deleted readings"
_MOST_TABLE_ROWS = 10_000


class Unmended:
    def __init__(self, context: RunContext, runs: Mapping[str, StepRun], feeds: Mapping[str, Feed]) -> None:
        self._context, self._runs, self._feeds = context, runs, feeds

    def report(self, sink: Sink) -> None:
        """Call once the sink has been given this run's rows."""
        route = sink.route
        rolling = [self._feeds[node.id] for node in route.feeds if node.may_roll and route.keeps_old_readings]
        for feed in rolling:
            if feed.charted.rolled_off.is_redated:
                self._not_mended(sink, f"{feed.node.id} now gives its readings other times or series")
            if lost := self._lost(sink, feed):
                total = lost + sink.run.problems.count(_DELETED)
                message = f"{sink.id} has {counted(total, 'reading')} that the steps no longer give"
                sink.run.problems.report(_DELETED, message, "Delete them there, or else dismiss this.", total)
        for node in route.kept_by_hand if rolling else ():
            has_changed = self._has_changed(sink, self._feeds[node.id])
            if has_changed and any(feed.charted.rolled_off.has_any for feed in rolling):
                self._not_mended(
                    sink, f"the table of {node.id} has changed, but not the readings that rolled off"
                )

    def _not_mended(self, sink: Sink, reason: str) -> None:
        sink.run.problems.report(
            NOT_MENDED,
            f"{sink.id} may have outdated rows, as {reason}",
            "Mend them there, or else dismiss this.",
        )

    def _lost(self, sink: Sink, feed: Feed) -> int:
        """How many of its rows have gone with a reading that was deleted, or corrected to what a step leaves out."""
        route, shape, changes = sink.route, feed.history.shape, feed.charted.rolled_off.changes
        if not changes or route.has_periods or route.holds_latest_of(shape) or shape.time not in shape.key:
            return 0
        if not route.is_linear or sink.is_halted:
            return sum(len(each.before) for each in changes if not len(each.after))
        before, after = (self._keys(sink, feed, [each[side] for each in changes]) for side in (0, 1))
        return len(before) - (among_rows(before, after).true_count if len(before) and len(after) else 0)

    def _keys(self, sink: Sink, feed: Feed, rows: Sequence[pa.Table]) -> pa.Table:
        passes, given = Passes(self._context, self._runs, [sink], [sink.route]), list[Table]()
        with self._context.trying():
            passes.expect(lambda _: map(feed.table, filter(len, rows)), Horizon(), take=given.append)
        passes.flush()
        keys = [table.data.select(sink.route.key_in(table)) for table in given]
        return stacked_comparably(keys) if keys and keys[0].num_columns else pa.table({})

    def _has_changed(self, sink: Sink, table: Feed) -> bool:
        """Whether a row that it had is another now. New rows change nothing that was matched."""
        tables = [each.data for each in table.edition.tables() if len(each)]
        if sink.is_halted or not 0 < table.edition.rows <= _MOST_TABLE_ROWS:
            return False
        rows = pa.concat_tables(tables)
        digests = pc.unique(lasting_digests(rows, rows.column_names)).to_pylist()
        entry = f"table of {table.node.id}"
        former, sink.entries[entry] = sink.entries.get(entry, []), digests
        return not set(former) <= set(digests)
