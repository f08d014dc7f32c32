"""Takes rows through the steps to some sinks: as they were, to learn what the sinks have, or as they are."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from core.engine.assignment import Node
from core.engine.context import Horizon, RunContext, StepRun
from core.engine.reports import StepReport
from core.engine.running.feeds import Feed
from core.engine.running.flow import Flow
from core.engine.running.routes import Route
from core.engine.running.sinks import Sink
from core.history.parts import Place
from core.tables.census import Census
from core.tables.table import Table

Rows = Callable[[Node], Iterable[Table]]
"""Gives the tables of a feed for one pass."""
Sieve = Callable[[Table], Table]


class Trial(NamedTuple):
    """What the steps have counted in a pass that left no trace."""

    censuses: Mapping[str, Census]
    reports: list[StepReport]


@dataclass(frozen=True)
class _Outlet:
    """A sink, at the end of the route that this pass takes."""

    route: Route
    sink: Sink
    take: Callable[[Table], None]

    def receive(self, table: Table) -> None:
        self.take(table)

    @property
    def is_halted(self) -> bool:
        return self.sink.is_halted or self.sink.has_failure_on(self.route)


class Passes:
    """Runs routes over given rows. The sinks are at one place, and their routes have the same feeds."""

    def __init__(
        self, context: RunContext, runs: Mapping[str, StepRun], sinks: Sequence[Sink], routes: Sequence[Route]
    ) -> None:
        self._context, self._runs, self._sinks, self._routes = context, runs, sinks, routes
        self._steps = {node.id: node for route in routes for node in route.inner}
        self._former: dict[tuple[str, str], list[Table]] = {}
        self.place = sinks[0].place if sinks else Place()

    @property
    def are_halted(self) -> bool:
        return all(sink.is_halted for sink in self._sinks)

    def confirm(self, place: Place) -> None:
        self.place = place
        for sink in self._sinks:
            sink.confirm(place)

    def give(self, flow: Flow, feed: Feed, tables: Iterable[Table], place: Place) -> None:
        """Deliver one round, which brings the sinks to `place`."""
        for table in tables:
            if table.columns:
                flow.give(feed.node.id, table)
        self.flush()
        self.confirm(place)
        self._context.check_stop()

    def expect(
        self,
        rows: Rows,
        horizon: Horizon,
        references: Mapping[str, Table] = {},
        keeps_removed: bool = False,
        take: Callable[[Table], None] | None = None,
    ) -> Trial:
        """Run the steps over rows as they were, and leave no trace but what the sinks, or `take`, are given."""
        trials = {step: self._runs[step].trial(references.get(step)) for step in self._steps}
        with self._flowing(trials, horizon, [take or sink.expect for sink in self._sinks]) as flow:
            flow.saved_tables = self._former if keeps_removed else None
            self.pour(flow, rows)
        return Trial(flow.censuses, [run.log.report for run in trials.values()])

    def deliver(self, rows: Rows, horizon: Horizon, only: Sieve | None = None) -> None:
        """`only` picks among the rows that the steps give."""
        with self.judged(horizon, only) as flow:
            flow.former_tables, self._former = self._former, {}
            self.pour(flow, rows)
        self.flush()

    def flush(self) -> None:
        for sink in self._sinks:
            sink.flush()
        for step in (*self._steps, *(sink.id for sink in self._sinks)):
            self._runs[step].rejects.forget_known()

    @contextmanager
    def judged(self, horizon: Horizon, only: Sieve | None = None) -> Iterator[Flow]:
        """A flow whose rows are held against what the sinks expect."""
        for sink in self._sinks:
            sink.begin_pass()
        with self.flowing(horizon, only) as flow:
            yield flow
        for sink in self._sinks:
            sink.end_pass(flow.censuses)

    def flowing(self, horizon: Horizon, only: Sieve | None = None) -> AbstractContextManager[Flow]:
        def receiver(sink: Sink) -> Callable[[Table], None]:
            return (lambda table: sink.receive(only(table))) if only else sink.receive

        return self._flowing(self._runs, horizon, list(map(receiver, self._sinks)))

    @contextmanager
    def _flowing(
        self, runs: Mapping[str, StepRun], horizon: Horizon, receivers: Sequence[Callable[[Table], None]]
    ) -> Iterator[Flow]:
        for step in self._steps:
            runs[step].horizon = horizon
        with closing(
            Flow(self._context, runs, list(map(_Outlet, self._routes, self._sinks, receivers)))
        ) as flow:
            yield flow
        for step in self._steps:
            runs[step].horizon = Horizon()

    def pour(self, flow: Flow, rows: Rows) -> None:
        for feed in self._routes[0].feeds:
            for table in rows(feed):
                if table.columns:
                    flow.give(feed.id, table)
                self._context.check_stop()
        flow.finish()
