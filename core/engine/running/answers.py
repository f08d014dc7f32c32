"""Holds all the present rows against the limits in `expect`, for a sink that is given only the changes."""

from collections.abc import Iterable, Mapping

from core.engine.assignment import Node
from core.engine.context import Horizon, RunContext, StepRun
from core.engine.running.feeds import Feed
from core.engine.running.passes import Passes
from core.engine.running.sinks import Sink
from core.tables.table import Table


def judge_answers(
    context: RunContext, runs: Mapping[str, StepRun], feeds: Mapping[str, Feed], sink: Sink, unread: set[str]
) -> None:
    route = sink.route
    shown = {node.id for node in route.feeds if node.is_shown or node.gives_all}
    if not route.judged_whole or shown & {*unread, *context.failures, *context.blocked}:
        return

    def rows(node: Node) -> Iterable[Table]:
        return feeds[node.id].as_of(None) if node.id in shown else ()

    passes = Passes(context, runs, [sink], [route])
    with context.trying():  # A step that also needs other feeds may fail without them.
        trial = passes.expect(rows, Horizon(), take=lambda _: None)
    passes.flush()
    sink.gate.require_limits(route.judged_whole, trial.censuses)
