"""The sink of a step that costs or acts. It gets each row once, and what it gives is kept like a source's rows."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import RunContext, StepRun
from core.engine.running.feeds import Change, Feed
from core.engine.running.rounds import ROUND_ROWS, ROUND_SECONDS, are_alike
from core.engine.running.routes import Route, route_for_replay
from core.engine.running.saving import Saver
from core.engine.running.sinks import Sink, identities
from core.engine.state import Kind
from core.engine.step import Stage, Step, Target
from core.errors import TooManyRejects
from core.history.provenance import Provenance, ReadKind
from core.tables.matching import among_rows
from core.tables.spool import Spool
from core.tables.table import Table
from core.words import counted

WITHDRAWN = "withdrawn rows"
_FEWEST_FAILURES = 3
_ALL_FAILED = "all failed"
"""The entry that has the number of rows, if the step's last run failed on all of them."""
Emit = Callable[[Feed, list[Change]], None]


class CostlySink(Sink):
    def __init__(
        self,
        route: Route,
        runs: Mapping[str, StepRun],
        context: RunContext,
        saver: Saver,
        feed: Feed,
        emit: Emit,
    ) -> None:
        super().__init__(route, runs, context, saver)
        self._feed, self._emit = feed, emit
        self._stage: Stage | None = None
        self._has_had_rows = False
        self._held = {each.step: self._spool() for each in route.sink.inputs if each.is_held}
        self.waits_for_finish = bool(self._held)
        # Its output is like one file that grows: each row is new, unless it has been withdrawn first.
        feed.expect(Provenance(1, ReadKind.APPENDED))

    def open(self) -> None:
        if not self.route.waits_for:
            self._started()

    def finish(self) -> None:
        self._feed.gives_missed = False
        if self.run.assignment.replay is None or self._has_had_rows:
            self._send(partial(self._started().finish, self._held))
        self.abort()
        self._require_some_success()
        self._feed.withdraw_deleted()
        self._feed.complete()
        self._emit(self._feed, [])
        self.save()

    def abort(self) -> None:
        stage, self._stage = self._stage, None
        if stage:
            stage.close()

    def _require_some_success(self) -> None:
        """However small the run: a script that cannot start, or a wrong address, fails every row alike."""
        report, assignment = self.run.log.report, self.run.assignment
        # A few broken items are tried again on every run, and are all that a run with nothing new has.
        fresh = report.rejected if self.run.node.gives_all else self._context.rejects.first_seen[self.id]
        fails_now = fresh >= _FEWEST_FAILURES and report.rejected >= report.rows_in
        fails_still = 0 < self.entries.pop(_ALL_FAILED, 0) <= report.rejected
        if (fails_now or fails_still) and not report.rows_out and assignment.max_rejects < 1:
            self.entries[_ALL_FAILED] = report.rejected
            self.run.state.save_now(Kind.PLACE)
            raise TooManyRejects(
                f"It failed on all {report.rejected:,} rows that it was given.",
                f"See why with `pipedeck rows {assignment.run_id} {self.id} --rejected`. "
                "To set such rows aside and go on, set `max_rejects: 1`.",
            )

    def _started(self) -> Stage:
        step = self.route.sink.step
        assert isinstance(step, Step)
        if self._stage is None:
            with self._context.working(self.run):
                self._stage = step.start(self.run)
        return self._stage

    def receive(self, table: Table) -> None:
        if len(table):
            super().receive(table)
        elif not self.is_suspended:  # Later steps need its columns.
            with self._context.sparing_others(self.id):
                self._write(table)

    def _reconcile(self, new: Spool, gone: Spool) -> Iterator[Table]:
        if self._feed.node.has_history:
            for table in gone.tables():
                self._withdraw(table)
        elif gone.rows and self._leads_to_target:
            self._report_withdrawn(new, gone)
        return new.tables()

    @property
    def _leads_to_target(self) -> bool:
        nodes = self.run.assignment.nodes
        routes = (route_for_replay(node, nodes) for node in nodes if isinstance(node.step, Target))
        return any(self.run.node in route.inner for route in routes)

    def _report_withdrawn(self, new: Spool, gone: Spool) -> None:
        """The step's output is not kept, so only a replay can tell what the targets have of these rows."""
        key = list(gone.shape.key)
        left = pa.concat_tables(identities(table, key) for table in gone.tables())
        for table in new.tables():
            left = left.filter(pc.invert(among_rows(left, identities(table, key))))
        if len(left):
            total = len(left) + self.run.problems.count(WITHDRAWN)
            self.run.problems.report(
                WITHDRAWN,
                f"{counted(total, 'row')} went from the source after {self.id} had worked on them",
                "The targets keep what came of them. `pipedeck replay NAME --prune` deletes that; or dismiss this.",
                total,
            )

    def _withdraw(self, inputs: Table) -> None:
        """What the step gave for these rows no longer stands. Its rows carry their input's columns."""
        history = self._feed.history
        shared = [name for name in inputs.columns if name in history.columns.names]
        columns = (
            list(inputs.shape.key) if inputs.shape.key and set(inputs.shape.key) <= set(shared) else shared
        )
        if not columns:
            return
        if changes := self._feed.withdraw(inputs.data.select(columns)):
            self._emit(self._feed, changes)

    def _write(self, table: Table) -> None:
        self.run.log.report.rows_in += len(table)
        self._has_had_rows = True
        self._feed.gives_missed = self.run.node.whole and (self.is_retrying or self.is_given_missed)
        if self._held:
            self._held[self.route.inlet].add(table)
        else:
            self._send(partial(self._started().receive, table))

    def _send(self, produce: Callable[[], Iterable[Table]]) -> None:
        for table in in_rounds(self._context.worked(self.run, produce)):
            self.run.record(table)
            self._emit(self._feed, self._feed.keep(table, {}, ()))
            self._context.check_stop()


def in_rounds(tables: Iterable[Table]) -> Iterator[Table]:
    """Small tables that come quickly are joined, since each is saved. What came before a failure is given."""
    waiting: list[Table] = []
    due = time.monotonic() + ROUND_SECONDS
    try:
        for table in tables:
            if waiting and not are_alike(waiting[0], table):
                yield Table.concat(waiting)
                waiting = []
            waiting.append(table)
            if sum(map(len, waiting)) > ROUND_ROWS // 2 or time.monotonic() > due:
                yield Table.concat(waiting)
                waiting, due = [], time.monotonic() + ROUND_SECONDS
    except Exception:
        if waiting:
            yield Table.concat(waiting)
        raise
    if waiting:
        yield Table.concat(waiting)
