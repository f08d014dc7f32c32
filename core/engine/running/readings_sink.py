"""The sink that keeps what a `sensors` step gives, for charts, alarms and reports."""

from collections.abc import Iterator, Mapping
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import RunContext, StepRun
from core.engine.running.feeds import Feed
from core.engine.running.routes import Route
from core.engine.running.saving import Saver
from core.engine.running.sinks import Sink
from core.engine.state import Kind
from core.prefetch import Background
from core.sensors.logs.calibrated import KIND, CalibratedLog, ReadingShelf
from core.tables.census import Census
from core.tables.matching import among_rows
from core.tables.spool import Spool
from core.tables.table import Table

_KEY = ["sensor", "time"]


class ReadingsSink(Sink):
    starts_from_the_first_row = True

    def __init__(
        self, route: Route, runs: Mapping[str, StepRun], context: RunContext, saver: Saver, feed: Feed
    ) -> None:
        """`feed` keeps the step's register, in the same folder."""
        super().__init__(route, runs, context, saver)
        run = self.run
        self.log = CalibratedLog(
            ReadingShelf(feed.shelf.folder, run.state[Kind.HISTORY], run.workspace, run.secrets.scrubber)
        )
        self._outdated = list(self.log.parts)
        self.has_started_over = False
        self._has_written = False
        self._writing = Background()
        """Writes each file while the targets take the same rows. It ends before any state is saved."""

    def end_pass(self, censuses: Mapping[str, Census]) -> None:
        super().end_pass(censuses)
        self._end_writing()

    def flush(self) -> None:
        super().flush()
        self._end_writing()

    def abort(self) -> None:
        self._writing.close()

    def after_all_rows(self) -> None:
        """The steps may no longer give some of the readings from before."""
        self.log.shelf.drop(KIND, self._outdated)
        self._outdated, self.has_started_over = [], True

    def finish(self) -> None:
        if self._has_written and all(feed.gives_all for feed in self.route.feeds):
            self.after_all_rows()
        super().finish()

    def tidy(self, feeds: Mapping[str, Feed]) -> None:
        """Readings are kept for as long as the rows that they were made from."""
        starts = [feeds[node.id].history.complete_from for node in self.route.histories]
        if starts and None not in starts:
            firsts = (feeds[node.id].history.first_time for node in self.route.histories)
            self.log.erase(min(time for time in (*starts, *firsts) if time is not None))
        self.log.merge()

    def _reconcile(self, new: Spool, gone: Spool) -> Iterator[Table]:
        """The withdrawals go first, so that the rows which replace them have the last word."""
        for table in gone.tables():
            keys = table.data.select(_KEY)
            if not new.is_large:
                for later in new.tables():
                    keys = keys.filter(pc.invert(among_rows(keys, later.data.select(_KEY))))
            self._keep(keys)
        return new.tables()

    def _write(self, table: Table) -> None:
        self._keep(table.data)

    def _keep(self, rows: pa.Table) -> None:
        if rows.num_rows and not self.run.assignment.dry:
            self._writing.start(partial(self.log.add, rows, self.run.assignment.run_id))
            self._has_written = True

    def _end_writing(self) -> None:
        with self._context.sparing_others(self.id):
            self._writing.wait()
