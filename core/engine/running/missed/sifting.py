"""Gives a sink the rows that it missed while it failed, of sources that are read whole and may no longer show them.

The rows may have been at fault themselves, and would then block the sink for good. So each earlier run's rows are
tried first. Those that are unsound become rejects, and those that a later run has as well are left to that run.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import pyarrow.compute as pc

from core.engine.assignment import Node
from core.engine.context import Horizon, RunContext, StepRun
from core.engine.expectations.findings import Shortfall
from core.engine.running.editions import horizon_of
from core.engine.running.feeds import Feed
from core.engine.running.missed.rejecting import MissedRejects
from core.engine.running.missed.setbacks import Setback
from core.engine.running.missed.unshown import Unshown, sole_key
from core.engine.running.passes import Passes, Rows
from core.engine.running.saving import are_too_many
from core.engine.running.sinks import Sink
from core.errors import PipedeckError, explain
from core.history.batches import Edition, first_complete, last_changes, run_of
from core.history.columns import CHANGE
from core.history.scope import Scope
from core.tables.spool import Spool
from core.tables.table import Table

_WAY_OUT = (
    "These rows are an earlier run's. If they are at fault, `pipedeck run NAME --accept` sets them aside."
)
_EDITED = "it was read before its source was edited"


@dataclass(frozen=True)
class _Tried:
    """What the steps make of one run's rows."""

    rows: Rows
    change: int
    horizon: Horizon
    output: Spool
    error: Exception | None = None
    objection: Shortfall | None = None
    has_many_rejects: bool = False


class Missed:
    def __init__(
        self, context: RunContext, runs: Mapping[str, StepRun], feeds: Mapping[str, Feed], sink: Sink
    ) -> None:
        self._context, self._runs, self._feeds, self._sink = context, runs, feeds, sink
        self._passes = Passes(context, runs, [sink], [sink.route])
        self._rejects = MissedRejects(context, runs, sink)
        self._route, self._since = sink.route, sink.place.change

    def give(self) -> bool:
        """All runs but the last. False if the sink cannot go on."""
        self._set_aside_unkept()
        sink, setback = self._sink, Setback.of(self._sink)
        runs = list(self._waiting_runs(setback)) if setback else []
        if setback and len(runs) > 1:
            last = self._try(*runs[-1])
            if last.error or last.objection:
                # This fails likewise, and records the rows that show why.
                self._passes.deliver(last.rows, last.horizon)
                self._context.blocked.add(sink.id)
                return False
            self._give_earlier((self._try_earlier(last, *run) for run in runs[:-1]), last, setback)
            if sink.is_halted or sink.is_suspended:
                self._note_stuck(setback)
                return False
            setback._replace(is_stuck=False).note(sink)
        return True

    def _set_aside_unkept(self) -> None:
        """An edit has given a source a history, which cannot take the rows that waited without one."""
        for node in self._route.histories:
            feed = self._feeds[node.id]
            if waiting := [
                each for each in feed.batches.unkept(self._since) if not each[0].notes["is_table"]
            ]:
                kept = self._spooled(map(feed.table, feed.history.rows.read(Scope())))
                step = self._route.first_step_after(node) if node.inputs else node
                for edition in waiting:
                    rows = self._spooled(feed.batches.read(edition))
                    self._rejects.add(step, rows, kept, sole_key(self._route, rows), _EDITED)

    def _waiting_runs(self, setback: Setback) -> Iterator[tuple[Rows, int, Horizon]]:
        """Each run's rows with its last change, oldest first."""
        if self._since < setback.history_until:
            yield partial(self._former_history, setback.history_until), setback.history_until, Horizon()
        batches = [self._feeds[node.id].batches for node in self._route.feeds]
        for run, change in last_changes(batches, self._since).items():
            yield partial(self._edition, run), change, horizon_of(self._sink, self._feeds, run)

    @cached_property
    def _editions(self) -> dict[str, list[Edition]]:
        return {node.id: self._feeds[node.id].batches.editions(self._since) for node in self._route.feeds}

    def _edition(self, run: int, node: Node) -> Iterator[Table]:
        editions = self._editions[node.id]
        if node.id in self._route.needed_whole:
            found = first_complete(editions, run)
        else:
            at = bisect_left(editions, run, key=run_of)
            found = next((each for each in editions[at : at + 1] if run_of(each) == run), [])
        return self._feeds[node.id].batches.read(found)

    def _former_history(self, until: int, node: Node) -> Iterator[Table]:
        feed = self._feeds[node.id]
        increments = feed.history.rows.since(self._sink.place)
        tables = [
            feed.table(each.after.filter(pc.less_equal(each.after[CHANGE], until))) for each in increments
        ]
        return iter(tables) if tables else self._edition(0, node)

    def _try(self, rows: Rows, change: int, horizon: Horizon) -> _Tried:
        sink, output = self._sink, self._spooled(())

        def take(table: Table) -> None:
            if len(table):
                output.add(table)

        with self._context.trying() as failures, self._context.sparing_others(sink.id):
            trial = self._passes.expect(rows, horizon, take=take)
            if output.rows:
                output.find(self._route.sink.traits.own_key)  # The sink would fail without its key.
            objection = sink.gate.objection(trial.censuses, output)
        self._passes.flush()
        if error := next(iter(failures.values()), None):
            if isinstance(error, OSError):
                raise error
            return _Tried(rows, change, horizon, output, error)
        rejected = sum(report.rejected for report in trial.reports)
        most = max((report.rows_in for report in trial.reports), default=0)
        has_many = are_too_many(rejected, most, self._context.assignment.max_rejects)
        return _Tried(rows, change, horizon, output, None, objection, has_many)

    def _try_earlier(self, last: _Tried, rows: Rows, change: int, horizon: Horizon) -> _Tried:
        """A table that the rows were joined with may have been at fault, and the last run has a sound one."""
        tried, is_of_table = self._try(rows, change, horizon), self._sink.gate.is_of_table
        if (tried.error or tried.objection) and any(map(is_of_table, self._route.feeds)):
            return self._try(lambda node: (last.rows if is_of_table(node) else rows)(node), change, horizon)
        return tried

    def _give_earlier(self, earlier: Iterator[_Tried], last: _Tried, setback: Setback) -> None:
        """A run is held against the next one that is sound."""
        waiting: list[_Tried] = []
        for tried in chain(earlier, [last]):
            if tried is last or not self._fault_of(tried, last, setback):
                for each in waiting:
                    self._settle(each, tried, self._fault_of(each, last, setback), setback)
                    if self._sink.is_halted or self._sink.is_suspended:
                        return
                    self._passes.confirm(self._sink.place.at(each.change))
                    each.output.clear()
                waiting = []
            waiting.append(tried)

    def _fault_of(self, tried: _Tried, last: _Tried, setback: Setback) -> str:
        if tried.change <= setback.drafts_until:
            return _EDITED
        if tried.error:  # With no row, the last run cannot show that the steps have been mended.
            return explain(tried.error).message if last.output.rows else ""
        if tried.has_many_rejects and not last.has_many_rejects:
            return "most of that run's rows were rejected"
        if self._route.sink.traits.asks_once_a_run or (setback.is_stuck and self._context.assignment.accepts):
            return f"{self._sink.id} failed in that run"
        return tried.objection.message if tried.objection else ""

    def _settle(self, tried: _Tried, later: _Tried, fault: str, setback: Setback) -> None:
        route, key = self._route, sole_key(self._route, later.output)
        if fault == _EDITED and setback.has_one_draft:
            for node in route.feeds:
                self._rejects.add_draft(
                    route.first_step_after(node),
                    self._spooled(tried.rows(node)),
                    self._spooled(later.rows(node)),
                    fault,
                )
        elif fault and (tried.error or tried.has_many_rejects):
            retries = fault != _EDITED and not route.needed_whole
            for node in route.feeds:
                rows, shown = (self._spooled(each.rows(node)) for each in (tried, later))
                self._rejects.add(route.first_step_after(node), rows, shown, key, fault, retries)
        elif fault:
            self._rejects.add(route.sink, tried.output, later.output, key, fault)
        else:
            self._sink.is_given_missed = True
            self._passes.deliver(tried.rows, tried.horizon, Unshown(tried.output, later.output, key))
            self._sink.is_given_missed = False

    def _note_stuck(self, setback: Setback) -> None:
        sink = self._sink
        setback._replace(is_stuck=True).note(sink)
        if isinstance(error := self._context.failures.get(sink.id), PipedeckError):
            error.hint = f"{error.hint} {_WAY_OUT}".strip()

    def _spooled(self, tables: Iterable[Table]) -> Spool:
        spool = Spool(self._sink.id, self._context.assignment.scratch / "spools")
        for table in filter(len, tables):
            spool.add(table)
        return spool
