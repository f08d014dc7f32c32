"""Asks a step that looks at neighbouring rows which old rows it must see. Only it knows how far off those are."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import chain

from core.engine.context import Focus, RunContext, StepRun
from core.engine.looking_around import LooksAround
from core.engine.running.flow import Flow
from core.engine.running.passes import Rows
from core.engine.running.reach import Reach
from core.engine.running.routes import Route, route_to
from core.tables.table import Table

Span = tuple[int, int]


@dataclass(frozen=True)
class _Output(Route):
    """Leads to what a step gives, whatever the step is."""

    @property
    def inlet(self) -> str:
        return self.sink.id


@dataclass(frozen=True)
class _Tap:
    route: Route
    taken: list[tuple[str, Table]]
    is_halted = False

    def receive(self, table: Table) -> None:
        self.taken.append((self.route.inlet, table))


class Surroundings:
    def __init__(
        self,
        context: RunContext,
        runs: Mapping[str, StepRun],
        route: Route,
        reach: Reach,
        rows_within: Callable[[list[Span]], Rows],
        extent: Span,
    ) -> None:
        """`extent` has the first and the last time of the feeds' rows."""
        self._context, self._runs, self._feeds, self._rows_within = context, runs, route.feeds, rows_within
        self._run, self._margin, self.extent = runs[reach.asks], reach.margin, extent
        own = route_to(self._run.node, context.assignment.nodes, route.feeds.__contains__)
        self._before = own.inner[:-1]

    def of(self, changed: Rows, spans: list[Span]) -> tuple[list[Span], Focus | None]:
        """The spans of time that the steps must see, and what of them the step itself need work on.

        `spans` hold the times of the changed rows.
        """
        if self._margin is None:
            focus = self._ask(self._inputs(changed))
            return focus.needed, focus
        if not spans:
            return [], None
        # Other steps spread the change, before this one or after it, and those after it need all that it gives.
        first, last = min(first for first, _ in spans), max(last for _, last in spans)
        for _ in ("before", "after"):
            focus = self._ask(
                chain(self._inputs(changed), self.between(first - self._margin, last + self._margin))
            )
            touched = focus.touched or (first, last)
            first, last = min(first, touched[0]), max(last, touched[1])
        return [
            (start - self._margin, end + self._margin) for start, end in [*focus.needed, (first, last)]
        ], None

    def between(self, first: int, last: int) -> Iterator[tuple[str, Table]]:
        margin = self._margin or 0
        return self._inputs(self._rows_within([(first - margin, last + margin)]))

    def _ask(self, changed: Iterable[tuple[str, Table]]) -> Focus:
        step = self._run.node.step
        assert isinstance(step, LooksAround)
        with self._context.working(self._run):
            return step.focus(changed, self, self._run)

    def _inputs(self, rows: Rows) -> Iterator[tuple[str, Table]]:
        """What the step's inputs make of these rows. It leaves no trace."""
        assignment, taken = self._context.assignment, list[tuple[str, Table]]()
        taps = [
            _Tap(_Output(assignment.node(wire), self._feeds, self._before), taken)
            for wire in self._run.node.wires
        ]
        trials = {node.id: self._runs[node.id].trial(None) for node in self._before}
        with closing(Flow(self._context, trials, taps)) as flow:
            for feed in self._feeds:
                for table in rows(feed):
                    if table.columns:
                        flow.give(feed.id, table)
                    yield from taken
                    taken.clear()
            flow.finish()
        yield from taken
