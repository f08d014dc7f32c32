"""The end of a route. It takes what is new or differs, and confirms its place once that is safe."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import RunContext, StepRun
from core.engine.expectations.gate import PublishingGate
from core.engine.running.rounds import ROUND_ROWS, ROUND_SECONDS
from core.engine.running.routes import Route, acts
from core.engine.running.saving import Saver
from core.engine.state import Kind
from core.engine.step import Target
from core.history.parts import PLACE, Place
from core.tables.census import Census
from core.tables.matching import digests, surplus
from core.tables.schemas import comparable, conform
from core.tables.spool import Spool
from core.tables.table import Table


class Sink:
    """This base class is the sink of a step that nothing reads, and delivers nowhere."""

    waits_for_finish = False
    """Whether what it was given is safe only once it has finished."""
    starts_from_the_first_row = False
    """Whether a new one is given all of the history."""
    appends_whole_readings = False
    """Whether it cannot take corrections, and its sources give all their readings in every run."""

    def __init__(self, route: Route, runs: Mapping[str, StepRun], context: RunContext, saver: Saver) -> None:
        self.route, self.run, self.id = route, runs[route.sink.id], route.sink.id
        self._runs, self._context, self._saver = runs, context, saver
        part_of = route.sink.traits.part_of
        self.shared_file = self.run.path(part_of).resolve() if part_of else None
        self.takes_partial = isinstance(route.sink.step, Target) and route.sink.step.takes_partial
        self.entries = self.run.state[Kind.PLACE]
        self.place = Place.load(self.entries[PLACE]) if PLACE in self.entries else Place()
        self.saved_place = self.place
        self.is_suspended = False
        """Whether it takes no rows for now, because too many were rejected."""
        self.is_repeating = False
        """Whether it is being given rows that it may have had."""
        self.is_retrying = False
        """Whether it is being given rejects that are tried again."""
        self.may_be_outdated = False
        """Whether it is being given rows whose keys may have come again since, which nothing has noticed."""
        self.is_given_missed = False
        """Whether it is being given the rows of an earlier run, which its source no longer shows."""
        self.is_recalculating = False
        """Whether old rows can differ though their own source has not changed them."""
        self.can_wait = True
        """Whether its feeds keep their rows, so that it can be given them later."""
        self.is_beside_history = any(
            feed.gives_all and runs[feed.id].node.has_history for feed in route.feeds
        )
        """Whether it takes all the present rows of a feed whose history goes to others."""
        self.awaits_all_rows = bool(route.judged_whole)
        """Whether it can take no row until its feeds have given all."""
        self._queued: list[Table] = []
        self._queued_at = 0.0
        self._before, self._after = self._spool(), self._spool()
        self.gate = PublishingGate(self.run, runs, context, self._spool)

    @property
    def is_halted(self) -> bool:
        return self.has_failure_on(self.route)

    @property
    def is_incomplete(self) -> bool:
        """Whether a failure keeps rows from it. Only one that takes partial results then goes on."""
        return self._lacks_rows(self.route)

    def has_failure_on(self, route: Route) -> bool:
        if self.takes_partial:
            return self.id in self._context.failures or self.id in self._context.blocked
        return self._lacks_rows(route)

    def _lacks_rows(self, route: Route) -> bool:
        """A source that fails stops only the steps that need all of its rows, and have no history of them."""
        stopped = self._context.failures.keys() | self._context.blocked
        needed = (feed.id for feed in route.feeds if not feed.has_history and feed.id in route.needed_whole)
        return bool(stopped) and not stopped.isdisjoint({*route.steps, *needed})

    @property
    def is_final(self) -> bool:
        """Whether it cannot take corrections."""
        return False

    def open(self) -> None:
        """Get ready. A failure here leaves the sink behind."""

    def begin_pass(self) -> None:
        assignment = self.run.assignment
        is_extra = assignment.window or assignment.replay or assignment.reread
        with self._context.sparing_others(self.id):
            self.gate.begin(is_regular=not (is_extra or self.is_repeating or self.is_recalculating))

    def end_pass(self, censuses: Mapping[str, Census]) -> None:
        """Judge the pass by what its steps gave, and write the rows that had to wait for that."""
        self._context.censuses |= censuses
        with self._context.sparing_others(self.id):
            if not self.is_halted:
                self._write_queued()
            if not (self.is_incomplete or self.is_suspended):
                self._deliver(self.gate.open())

    def expect(self, table: Table) -> None:
        """Take rows that the steps gave before the change. Only what differs from them is delivered."""
        if len(table):
            self._before.add(self.one_for_each_key(table, is_compared=True, is_trial=True))

    def receive(self, table: Table) -> None:
        if self.is_suspended or not len(table):
            return
        with self._context.sparing_others(self.id):
            table = self.one_for_each_key(self._admitted(table), is_compared=bool(self._before.rows))
            if self._before.rows:
                self._after.add(table)
            else:
                self._queue(table)

    def flush(self) -> None:
        """The steps have given all that a change comes to."""
        before, after = self._before, self._after
        if before.rows:
            self._before, self._after = self._spool(), self._spool()
        if self.is_halted or self.is_suspended:
            self._queued = []
            return
        with self._context.sparing_others(self.id):
            if before.rows:
                new, gone = _difference(before, after, self._spool)
                due = new.tables() if self.is_repeating else self._reconcile(new, gone)
                for table in due:
                    self._queue(table)
            self._write_queued()

    def confirm(self, place: Place) -> None:
        """Everything up to this place has been given to it."""
        if self.is_incomplete or self.is_suspended or self.gate.is_shut:
            return
        self.place = place
        if not self.waits_for_finish:
            self.save()

    def resume(self) -> None:
        """Keep the rejects, which then count as known, and take rows again."""
        self.save()
        self._context.rejects.first_seen.clear()
        self.is_suspended = False

    def save(self) -> None:
        self.entries[PLACE], self.saved_place = self.place.dump(), self.place
        inner = (node.id for node in (*self.route.inner, self.route.sink) if node.id in self.route.steps)
        self._saver.save(self._runs[step] for step in dict.fromkeys(inner))

    def after_all_rows(self) -> None:
        """It has been given all of the history again."""

    def finish(self) -> None:
        """It has caught up."""
        self.save()

    def abort(self) -> None:
        """Let go of what was opened, as the sink or the run has ended early."""

    def too_many_rejects(self) -> Exception | None:
        feeds = [feed.id for feed in self.route.feeds]
        judged = [*([feed] for feed in feeds), [*feeds, *self.route.steps]]
        return next(filter(None, map(self._saver.too_many_rejects, judged)), None)

    def one_for_each_key(self, table: Table, is_compared: bool, is_trial: bool = False) -> Table:
        return table

    def _admitted(self, table: Table) -> Table:
        """A step that only calculates has seen to its rejects in the flow."""
        if not acts(self.route.sink):
            return table
        table = self.run.rejects.without_retried(table)
        self.run.rejects.notice(table)
        return table

    def _reconcile(self, new: Spool, gone: Spool) -> Iterator[Table]:
        """The rows to write, given those that the steps give now and those that they give no longer."""
        return new.tables()

    def _write(self, table: Table) -> None:
        pass

    def _queue(self, table: Table) -> None:
        """Rows wait for the end of their round, so that a step that fails in it leaves no target ahead."""
        if not self._queued:
            self._queued_at = time.monotonic()
        if len(table):
            self._queued.append(table)
        # One round can become many rows, or take long.
        if sum(map(len, self._queued)) > ROUND_ROWS or time.monotonic() - self._queued_at > ROUND_SECONDS:
            self._write_queued()

    def _write_queued(self) -> None:
        queued, self._queued = self._queued, []
        if self.can_wait and self.too_many_rejects():
            self.is_suspended = True
            return
        self._deliver(table for table in queued if not self.gate.holds_back(table))

    def _deliver(self, tables: Iterable[Table]) -> None:
        for table in tables:
            self._context.host.confirm_lease()
            self._write(table)

    def _spool(self) -> Spool:
        return Spool(self.id, self.run.assignment.scratch / "spools")


def identities(table: Table, key: list[str]) -> pa.Table:
    """A row with no key is the same row as long as it comes from the same line."""
    return table.data.select(key) if key else pa.table({"origin": table.origins})


def _difference(before: Spool, after: Spool, spool: Callable[[], Spool]) -> tuple[Spool, Spool]:
    """The rows that only `after` has, and those that only `before` has. Identical rows each count."""
    schema = comparable(after.schema, before.schema)
    is_large = before.is_large or after.is_large

    def contents(rows: Spool) -> pa.Array:
        conformed = (conform(table.data, schema) for table in rows.tables())
        return digests(conformed, shorten=is_large)

    old, new = contents(before), contents(after)
    results = spool(), spool()
    for result, rows, is_wanted in zip(
        results, (after, before), (surplus(new, old), surplus(old, new)), strict=True
    ):
        start = 0
        for table in rows.tables():
            if pc.any(mask := is_wanted[start : start + len(table)]).as_py():
                result.add(replace(table.filter(mask), shape=after.shape if after.rows else before.shape))
            start += len(table)
        rows.clear()
    return results
