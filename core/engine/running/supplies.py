"""Runs a route over all that its feeds stand by, for a sink that asks for its whole input."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from core.engine.assignment import Node
from core.engine.context import RunContext, StepRun
from core.engine.running.feeds import Feed
from core.engine.running.flow import Flow
from core.engine.running.routes import Route
from core.engine.running.sinks import Sink
from core.engine.step import Stocked
from core.engine.supply import Stock
from core.history.scope import Scope
from core.tables.table import Table


class Supplies:
    """Each feed is asked for its stock once in a run, and only if a sink needs it."""

    def __init__(
        self,
        context: RunContext,
        runs: Mapping[str, StepRun],
        feeds: Mapping[str, Feed],
        sinks: Mapping[str, Sink],
    ) -> None:
        self._context, self._runs, self._feeds, self._sinks = context, runs, feeds, sinks
        self._stocks: dict[tuple[str, bool], Stock | None] = {}
        """By feed, and by whether it is the history's."""
        for sink in sinks.values():
            sink.run.supply = _SinkSupply(self, sink)

    def is_cut_off(self, sink: Sink) -> bool:
        """A step that failed halfway has old and new results, and the sink must not publish the mixture.

        Nor has a costly step given all of its rows if some of its input never came.
        """
        unkept = (node.id for node in sink.route.feeds if not node.has_history)
        if sink.route.sink.whole and sink.route.sink.traits.is_costly and any(map(self._has_failed, unkept)):
            return True
        feeds = (node.id for node in sink.route.feeds if isinstance(node.step, Stocked))
        return sink.waits_for_finish and any(map(self._has_failed, feeds))

    def rows_of(self, route: Route) -> list[Table] | None:
        stocks = {node.id: stock for node in route.feeds if (stock := self.stock_of(node))}
        if len(stocks) < len(route.feeds):
            return None
        # The steps have counted and rejected each row when it came, so this pass leaves no trace.
        trials = {node.id: self._runs[node.id].trial(None) for node in route.inner}
        outlet = _Collector(route)
        with closing(Flow(self._context, trials, [outlet])) as flow:
            for step, stock in stocks.items():
                for table in stock.tables:
                    if table.columns:
                        flow.give(step, table)
            flow.finish()
        for node in route.inner:
            self._runs[node.id].rejects.forget_known()
        for step in route.steps & self._context.failures.keys():
            raise self._context.failures[step]
        return outlet.tables

    def is_complete(self, route: Route) -> bool:
        """A table that is joined to a complete stock is taken to be whole, wherever it comes from."""
        stocks = {node.id: self.stock_of(node) for node in route.feeds}
        complete = {step for step, stock in stocks.items() if stock and stock.is_complete}
        return bool(complete) and stocks.keys() <= complete | route.needed_whole

    def feeds_above(self, route: Route) -> Iterator[Node]:
        yield from route.feeds
        for node in route.feeds:
            if node.id in self._sinks:
                yield from self.feeds_above(self._sinks[node.id].route)

    def stock_of(self, node: Node) -> Stock | None:
        if (node.id, node.has_history) not in self._stocks:
            self.renew(node, ())
        return self._stocks[node.id, node.has_history]

    def renew(self, node: Node, origins: Collection[int]) -> None:
        stock = None
        if isinstance(node.step, Stocked) and not self._has_failed(node.id):
            stock = node.step.stock(self._runs[node.id], origins)
        self._stocks[node.id, node.has_history] = stock or self._kept_rows(node)

    def _kept_rows(self, node: Node) -> Stock | None:
        feed = self._feeds[node.id]
        if node.has_history:
            history = feed.history
            tables = [feed.table(rows) for rows in (history.rows.nothing(), *history.rows.read(Scope()))]
            return Stock(tables, is_complete=history.complete_from is None, may_have_forgotten=True)
        if not (node.gives_all and feed.batches.latest()) or self._has_failed(node.id):
            return None
        return Stock(list(feed.as_of(None)), is_complete=feed.node.traits.is_sample, may_have_forgotten=True)

    def _has_failed(self, step: str) -> bool:
        return step in self._context.failures or step in self._context.blocked


@dataclass(frozen=True)
class _SinkSupply:
    supplies: Supplies
    sink: Sink

    def rows(self) -> list[Table] | None:
        return self.supplies.rows_of(self.sink.route)

    def is_complete(self) -> bool:
        return self.supplies.is_complete(self.sink.route)

    def stocks(self) -> list[Stock]:
        return list(filter(None, map(self.supplies.stock_of, self.supplies.feeds_above(self.sink.route))))

    def renew(self, origins: Collection[int]) -> None:
        for node in self.sink.route.feeds:
            if node.traits.is_costly:
                self.supplies.renew(node, origins)

    def require_few_rejects(self) -> None:
        if error := self.sink.too_many_rejects():
            raise error


@dataclass(frozen=True)
class _Collector:
    route: Route
    tables: list[Table] = field(default_factory=list)
    is_halted: bool = False

    def receive(self, table: Table) -> None:
        self.tables.append(table)
