"""The sink of a target that may be ahead of the history, as the workspace was restored."""

from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa

from core.engine.context import StepRun
from core.engine.running.disputes import Disputes
from core.engine.running.target_sink import LOST_ROWS, TargetSink
from core.engine.state import Kind
from core.engine.step import Holding
from core.history.columns import PREFIX
from core.history.parts import RESTORED, Part, parts_in
from core.history.written import DISPUTED_KEYS
from core.tables.spool import Spool
from core.tables.table import Table


def was_restored(run: StepRun) -> bool:
    return RESTORED in run.state[Kind.PLACE] or bool(parts_in(run.state[Kind.HISTORY], DISPUTED_KEYS))


class RestoredSink(TargetSink):
    @cached_property
    def disputes(self) -> Disputes:
        return Disputes(self, self.written, {feed.node.id: feed for feed in self._feeds}, self._differing)

    def open(self) -> None:
        super().open()
        if self.holding not in (Holding.AS_WRITTEN, Holding.LOST_ROWS):  # There is nothing to overwrite.
            self.entries.pop(RESTORED, None)

    def finish(self) -> None:
        self.disputes.report()
        super().finish()

    def after_comparing(self, snapshot: list[Part]) -> None:
        """A key that was written since the backup, and that the steps do not give, is an orphan."""
        if not self.run.problems.has(LOST_ROWS):  # Only a true replay ends that problem.
            self.after_replay(snapshot, None, prunes=False)
        self.disputes.note_checked()

    def _in_doubt(self, table: Table) -> pa.Array | None:
        """A row that was changed after the backup, and has been changed back, only seems to be as it was."""
        return pa.repeat(True, len(table)) if self.disputes.is_unchecked else super()._in_doubt(table)

    def _reconcile(self, new: Spool, gone: Spool) -> Iterator[Table]:
        marks = [name for name in gone.columns if name.startswith(PREFIX)]
        former = (table.drop(marks) for table in gone.tables())
        self.disputes.expect(former, self.route.key_in(gone))
        return super()._reconcile(new, gone)

    def _write(self, table: Table) -> None:
        due = self.disputes.sift(table, self.route.key_in(table))
        if len(due):
            super()._write(due)
        if len(due) < len(table) and self._tracks_keys:  # The target has these keys, so they are no orphans.
            self._note_written(table)

    def _differing(self, table: Table) -> Table | None:
        with self._context.working(self.run):
            return self._writer.differing(table) if self._writer else None
