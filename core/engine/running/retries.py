"""Tries stored rejects again. They go before the new rows, so that a newer row from the source wins."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa

from core.clock import moment
from core.engine.context import Horizon, RunContext, StepRun
from core.engine.running import repeats
from core.engine.running.feeds import Feed, histories_of
from core.engine.running.passes import Passes
from core.engine.running.reach import Reach, reach_of
from core.engine.running.reading import KeptRound, retry_rounds
from core.engine.running.routes import route_to
from core.engine.running.sinks import Sink
from core.engine.step import Source
from core.history.provenance import Provenance, ReadKind, new_file
from core.tables.matching import ValueRange
from core.tables.table import Table
from core.tables.window import Window
from core.words import counted


class Retries:
    def __init__(
        self,
        context: RunContext,
        runs: Mapping[str, StepRun],
        feeds: Mapping[str, Feed],
        sinks: Mapping[str, Sink],
    ) -> None:
        self._context, self._runs, self._feeds, self._sinks = context, runs, feeds, sinks
        assignment = context.assignment
        is_regular = not (assignment.dry or assignment.window or assignment.replay)
        # Old rows would pass for present ones. Those still shown come again, and the others stay rejects.
        spared = [node.id for node in assignment.nodes if node.whole and node.traits.drops_old_rows]
        self._due = context.rejects.due_for_retry(spared) if is_regular else {}
        self._spared = set(spared)
        self._tried: dict[str, list[Path]] = {}

    def of_source(self, source: Source, feed: Feed) -> Iterator[KeptRound]:
        for rejects in self._take(feed.run):
            feed.expect(Provenance(-new_file(), ReadKind.RETRY))
            yield from retry_rounds(source, feed, rejects, self._context)
            feed.expect(None)
        self._context.rejects.end_retries(feed.node.id)

    def between_steps(self) -> None:
        """The rejects of a step wait while any sink that depends on it is down, or they would reach only some."""
        for step, run in self._runs.items():
            sinks = self._depending_on(step)
            if run.node.inputs and not any(sink.is_halted for sink in sinks):
                has_given = False
                for rejects in self._take(run):
                    has_given |= self._give(run, rejects, sinks)
                    self._context.rejects.commit([step])  # Their sources may be about to withdraw them.
                run.rejects.has_retried = has_given and run.node.gives_all and not run.node.whole

    def forget(self) -> None:
        """Remove the stored rejects that were tried. Those that failed again have been stored anew."""
        for step, paths in self._tried.items():
            if step not in self._context.failures and not any(
                sink.is_halted for sink in self._depending_on(step)
            ):
                if self._runs[step].rejects.awaits_return:
                    self._context.rejects.keep_unreturned(step, paths)
                for path in paths:
                    path.unlink(missing_ok=True)

    def _depending_on(self, step: str) -> list[Sink]:
        return [sink for sink in self._sinks.values() if step in sink.route.steps]

    def _take(self, run: StepRun) -> Iterator[Table]:
        for path in self._due.get(run.node.id, ()):
            rejects = self._context.rejects.rows_to_retry(path, run.workspace, not run.node.inputs)
            self._tried.setdefault(run.node.id, []).append(path)
            if len(rejects) and self._can_give(run):
                run.log.info(f"trying {counted(len(rejects), 'reject')} again")
                yield rejects

    def _can_give(self, run: StepRun) -> bool:
        """Where every row comes again anyway, a retry would double it. But an API may no longer show a row."""
        if not run.node.whole:
            return True
        routes = [sink.route for sink in self._depending_on(run.node.id)]
        if all(self._spared.isdisjoint(node.id for node in route.feeds) for route in routes):
            return False
        # A join cannot take them apart from the other rows of their run.
        run.rejects.awaits_return = any(
            route.needed_whole and not (route.histories or route.needs_only_the_last or route.has_totals)
            for route in routes
        )
        return not run.rejects.awaits_return

    def _give(self, run: StepRun, rejects: Table, sinks: list[Sink]) -> bool:
        """Whether any sink has got these very rows."""
        step, plain = run.node.id, []
        for sink in sinks:
            histories = histories_of(sink.route, self._feeds)
            if run.node.gives_all and not run.node.whole:  # No later step needs other rows.
                plain.append(sink)
            elif sink.route.needed_whole or reach_of(sink.route, histories, sink.is_final) != Reach():
                if histories:  # Its steps need the rows around these.
                    repeats.ask_again(sink, _window_of(rejects))
            else:
                plain.append(sink)
        nodes = self._context.assignment.nodes
        onward = [route_to(sink.route.sink, nodes, lambda node: node.id in run.node.wires) for sink in plain]
        passes = Passes(self._context, self._runs, plain, onward)
        for sink in plain:
            sink.is_retrying = True
        if plain and step == plain[0].id and step != plain[0].route.inlet:
            plain[0].receive(rejects)
        elif plain:
            with passes.flowing(Horizon()) as flow:
                flow.receive(step, run.node.wires[0], rejects)
                flow.finish()
        passes.flush()
        for sink in plain:
            sink.is_retrying = False
        return bool(plain)


def _window_of(rejects: Table) -> Window | None:
    time = rejects.shape.time
    is_timed = time in rejects.columns and pa.types.is_timestamp(rejects.data[time].type)
    ends = ValueRange.of(rejects.data[time]) if is_timed else None
    return Window(moment(ends.low), moment(ends.high)) if ends else None
