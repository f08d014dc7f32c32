"""Tries stored rejects again. They go before the new rows, so that a newer row from the source wins."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from core.clock import moment
from core.engine.assignment import Node, nodes_above
from core.engine.context import Horizon, RunContext, StepRun
from core.engine.records.rejects import is_missed
from core.engine.running import repeats
from core.engine.running.feeds import Feed, histories_of
from core.engine.running.missed.rejecting import MissedRejects, reject_missed
from core.engine.running.passes import Passes
from core.engine.running.reach import Reach, reach_of
from core.engine.running.reading import KeptRound, retry_rounds, typed_again
from core.engine.running.routes import Route, is_feed, route_to
from core.engine.running.sinks import Sink
from core.engine.step import Source, Target
from core.errors import TooManyRejects, explain, is_outage
from core.history.provenance import Provenance, ReadKind, new_file
from core.tables.matching import ValueRange
from core.tables.table import Table
from core.tables.window import Window
from core.words import counted

_MOST_TRIES = 200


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
        sources = (node for node in assignment.nodes if node.whole and not node.inputs)
        self._dropping = {
            node.id for node in sources if node.traits.drops_old_rows or (node.may_roll and node.feeds_a_log)
        }
        """The sources that are read whole, and may no longer show a row. An old one must not pass for a present one."""
        spared = [step for step in self._dropping if not self._logs_take(runs[step].node)]
        self._due = context.rejects.due_for_retry(spared) if is_regular else {}
        self._waiting: defaultdict[str, list[Callable[[], bool]]] = defaultdict(list)
        """What each sink is to be given once the tables on its route have been read."""
        self._tried: dict[str, list[Path]] = {}
        self._tries_left = _MOST_TRIES
        for step, key in _later_keys(assignment.nodes).items():
            runs[step].rejects.later_key = key

    def of_source(self, source: Source, feed: Feed) -> Iterator[KeptRound]:
        for rejects, _ in self._take(feed.run):
            feed.expect(Provenance(-new_file(), ReadKind.RETRY))
            yield from retry_rounds(source, feed, rejects, self._context)
            feed.expect(None)
        self._context.rejects.end_retries(feed.node.id)

    def between_steps(self) -> None:
        """The rejects of a step wait while any sink that depends on it is down, or they would reach only some."""
        for step, run in self._runs.items():
            sinks = self._depending_on(step)
            if any(sink.is_halted for sink in sinks):
                if step in self._dropping:
                    self._due.pop(step, None)
            elif run.node.inputs or step in self._dropping:
                with self._context.sparing_others(step):
                    self._hand_out(run, sinks)

    def _hand_out(self, run: StepRun, sinks: list[Sink]) -> None:
        node, has_given = run.node, False
        late = [
            sink for sink in sinks if _takes_alone(sink.route, node) and self._onward(sink, node).needed_whole
        ]
        for rejects, may_fail in self._take(run):
            give = self._give_apart if may_fail else self._give
            for rows in [rejects] if node.inputs else typed_again(run, rejects, self._context):
                has_given |= give(run, rows, [sink for sink in sinks if sink not in late])
                for sink in late:
                    sink.awaits_all_rows = True
                    self._waiting[sink.id].append(partial(give, run, rows, [sink]))
            self._context.rejects.commit([node.id])  # Their sources may be about to withdraw them.
        self._context.rejects.end_retries(node.id)
        run.rejects.has_retried = has_given and node.gives_all and not node.whole

    def before_catching_up(self, sink: Sink) -> None:
        for give in self._waiting.pop(sink.id, ()):
            give()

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
        for sink in self._sinks.values():
            MissedRejects(self._context, self._runs, sink).review()
        for step, error in self._context.failures.items():
            if isinstance(error, TooManyRejects):
                self._context.rejects.retry_in_next_run(step)

    def _depending_on(self, step: str) -> list[Sink]:
        node, sinks = self._runs[step].node, self._sinks.values()
        if step in self._dropping:
            return [sink for sink in sinks if node in sink.route.feeds and sink.route.keeps_old_readings]
        # A replacement takes no old row, so it holds up no retry.
        return [
            sink
            for sink in sinks
            if step in sink.route.steps and (step == sink.id or not sink.route.replaces)
        ]

    def _logs_take(self, source: Node) -> bool:
        routes = [sink.route for sink in self._depending_on(source.id)]
        return bool(routes) and all(
            route.passes_one_by_one(source.id) and not route.histories for route in routes
        )

    def _take(self, run: StepRun) -> Iterator[tuple[Table, bool]]:
        """Each file's rows, and whether a run has failed on them."""
        for path in self._due.pop(run.node.id, ()):
            rejects = self._context.rejects.rows_to_retry(path, run.workspace, not run.node.inputs)
            self._tried.setdefault(run.node.id, []).append(path)
            if len(rejects) and self._can_give(run, is_missed(path)):
                run.log.info(f"trying {counted(len(rejects), 'reject')} again")
                yield rejects, is_missed(path)

    def _can_give(self, run: StepRun, are_missed: bool) -> bool:
        """Where every row comes again anyway, a retry would double it. But a source may no longer show a row."""
        if not _goes_with_others(run.node) or run.node.id in self._dropping:
            return True
        routes = [sink.route for sink in self._depending_on(run.node.id)]
        may_not_return = any(node.id in self._dropping for route in routes for node in route.feeds)
        if not (are_missed or may_not_return):
            return not run.node.whole
        # In a total, or in the table of a join, an old row would pass for a present one.
        unkept = (route for route in routes if not (route.histories or route.needs_only_the_last))
        whole = [route for route in unkept if route.needed_whole and not _takes_alone(route, run.node)]
        stay = any(are_missed or not route.has_totals for route in whole)
        if stay and not run.rejects.awaits_return:
            run.rejects.awaits_return = True
            run.log.warn(
                "rejects of a total or of a joined table count only if their source gives them again"
            )
        return not stay

    def _give_apart(self, run: StepRun, rejects: Table, sinks: list[Sink]) -> bool:
        """Rows that fail a step are found by halving, and stay rejects, so that they hold up no others."""
        for sink in sinks:
            sink.may_be_outdated = run is not sink.run
        with self._context.trying() as failures:
            has_given = self._give(run, rejects, sinks)
        for sink in sinks:
            sink.may_be_outdated = False
        self._tries_left -= 1
        outages = {
            step: error for step, error in failures.items() if step in self._sinks and is_outage(error)
        }
        self._context.failures |= outages
        if outages or not failures:
            return has_given
        if len(rejects) == 1 or self._tries_left <= 0:
            reject_missed(run, rejects, explain(next(iter(failures.values()))).message)
            return False
        halves = rejects.slice(0, len(rejects) // 2), rejects.slice(len(rejects) // 2)
        return any([*(self._give_apart(run, half, sinks) for half in halves)])

    def _give(self, run: StepRun, rejects: Table, sinks: list[Sink]) -> bool:
        """Whether any sink has got these very rows."""
        node, plain = run.node, []
        for sink in sinks:
            histories = histories_of(sink.route, self._feeds)
            if (node.gives_all and not _goes_with_others(node)) or _takes_alone(sink.route, node):
                plain.append(sink)
            elif sink.route.needed_whole or reach_of(sink.route, histories, sink.is_final) != Reach():
                if histories:  # Its steps need the rows around these.
                    repeats.ask_again(sink, _window_of(rejects))
            else:
                plain.append(sink)
        onward = [self._onward(sink, node) for sink in plain]
        passes = Passes(self._context, self._runs, plain, onward)
        for sink in plain:
            sink.is_retrying = True
        if plain and node.id == plain[0].id and node.id != plain[0].route.inlet:
            plain[0].receive(rejects)
        elif plain:
            with passes.flowing(Horizon(is_retry=True)) as flow:
                for step in {step for route in onward for step in route.needed_whole} - {_origin(node)}:
                    for table in self._feeds[step].as_of(None):
                        flow.give(step, table)
                if node.inputs:
                    flow.receive(node.id, node.wires[0], rejects)
                else:
                    flow.give(node.id, rejects)
                flow.finish()
        passes.flush()
        for sink in plain:
            sink.is_retrying = False
        return bool(plain)

    def _onward(self, sink: Sink, node: Node) -> Route:
        """From a step's input."""
        nodes = self._context.assignment.nodes
        return route_to(sink.route.sink, nodes, lambda each: each.id in node.wires or is_feed(each))


def _later_keys(nodes: Sequence[Node]) -> dict[str, tuple[str, ...]]:
    """For each step that gives all its rows: the key by which every target after it upserts, if they have one."""
    keys: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for target in (node for node in nodes if isinstance(node.step, Target)):
        for node in (*nodes_above(nodes, target.id), target):
            is_by_key = node.gives_all and target.traits.takes_corrections
            keys[node.id].add(target.traits.own_key if is_by_key else ())
    return {step: found.pop() for step, found in keys.items() if len(found) == 1}


def _origin(node: Node) -> str:
    """The step whose output a step's rejects are."""
    return node.wires[0] if node.inputs else node.id


def _takes_alone(route: Route, node: Node) -> bool:
    """Whether a sink with no history can take the step's rejects without the other rows of their run."""
    return route.keeps_old_readings and not route.histories and route.passes_one_by_one(_origin(node))


def _goes_with_others(node: Node) -> bool:
    """Whether it, or a later step, needs all the rows of a source that is read whole."""
    return node.whole or (node.gives_all and any(wire.needs_old_rows for wire in node.inputs))


def _window_of(rejects: Table) -> Window | None:
    time = rejects.shape.time
    is_timed = time in rejects.columns and pa.types.is_timestamp(rejects.data[time].type)
    ends = ValueRange.of(rejects.data[time]) if is_timed else None
    return Window(moment(ends.low), moment(ends.high)) if ends else None
