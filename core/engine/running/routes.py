"""Cuts a graph into routes. A route leads from feeds, whose rows are kept, to one sink, which has a place.

A feed is a source or a costly step. A sink is a target, a costly step, a step whose readings are kept, or a step
that nothing reads. The steps between them only calculate, so they can be run again on old rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from core.clock import span_micros
from core.engine.assignment import Node
from core.engine.calibrator import Calibrator
from core.engine.step import Target
from core.engine.traits import Input, Needs
from core.tables.spool import Spool
from core.tables.table import Shape, Table, match_column


@dataclass(frozen=True)
class Route:
    sink: Node
    feeds: tuple[Node, ...]
    inner: tuple[Node, ...]
    """In the graph's order. A sink that only calculates is the last of these."""

    @property
    def inlet(self) -> str:
        """The step whose output goes to the sink."""
        return self.sink.wires[0] if acts(self.sink) else self.sink.id

    def feed(self, node: Node) -> Node:
        """As the sink sees it."""
        return self.feeds[self.feeds.index(node)]

    @cached_property
    def judged_whole(self) -> list[Node]:
        """The steps with a limit in `expect` that is meant for all present rows, though the sink takes only changes."""
        nodes = dict.fromkeys((*self.feeds, *self.inner, self.sink))
        return [node for node in nodes if node.is_shown and node.step.expect.sets_a_least]

    @cached_property
    def steps(self) -> set[str]:
        """The steps whose failure stops the sink. A target that only passes rows on is not among them."""
        return {self.sink.id, *(node.id for node in self.inner if not isinstance(node.step, Target))}

    @cached_property
    def waits_for(self) -> tuple[str, ...]:
        nodes = (node for node in (*self.inner, self.sink) if node.id in self.steps)
        return tuple(dict.fromkeys(step for node in nodes for step in node.after))

    @cached_property
    def is_linear(self) -> bool:
        """Whether each round goes through by itself. Such a route has one feed."""
        return not any(each.is_held for node in (*self.inner, self.sink) for each in node.inputs)

    @cached_property
    def replaces(self) -> bool:
        """Whether the sink has use only for the rows of the latest run."""
        return any(each.needs is Needs.PRESENT_ROWS for each in self.sink.inputs)

    @cached_property
    def needs_only_the_last(self) -> bool:
        """Whether a run that it has missed is of no use to it, nor to any target after it."""
        traits = self.sink.traits
        is_one_table = self.sink.whole and not self.sink.feeds_a_log
        return self.replaces or (traits.is_costly and (traits.in_workspace or is_one_table))

    @property
    def gives_one_table(self) -> bool:
        """What a costly step gives in a run is one edition, so an earlier one would double or displace its rows."""
        sink = self.sink
        return sink.traits.is_costly and sink.gives_all and (sink.whole or sink.traits.asks_once_a_run)

    @cached_property
    def keeps_old_readings(self) -> bool:
        """Whether what it was given in one run still stands after the next."""
        return acts(self.sink) and not (self.needs_only_the_last or self.has_totals)

    @cached_property
    def has_totals(self) -> bool:
        return any(each.needs is Needs.ALL_ROWS for each in self._inputs)

    @cached_property
    def has_groups(self) -> bool:
        return any(each.is_total for each in self._inputs)

    @cached_property
    def has_periods(self) -> bool:
        return any(each.needs is Needs.PERIODS for each in self._inputs)

    @cached_property
    def sums_up(self) -> bool:
        return self.has_totals or self.has_periods

    @cached_property
    def has_whole_readings(self) -> bool:
        """Whether its rows have a time, and come again in every run."""
        return all(feed.gives_all for feed in self.feeds) and any(feed.has_readings for feed in self.feeds)

    @cached_property
    def period_span(self) -> int:
        """How long before a reading a period that counts it may begin, in microseconds like the next."""
        return sum(span_micros(each.span) for each in self._inputs if each.needs is Needs.PERIODS)

    @cached_property
    def join_span(self) -> int:
        """How far to either side a reading may meet others."""
        return sum(span_micros(each.span) for each in self._inputs if each.needs is not Needs.PERIODS)

    @property
    def _inputs(self) -> list[Input]:
        return [each for node in self.inner for each in node.inputs]

    def sums_across(self, columns: Sequence[str]) -> bool:
        """Whether a total may count rows that differ in these columns."""
        totals = (each for each in self._inputs if each.needs in (Needs.ALL_ROWS, Needs.PERIODS))
        return any(not set(columns) <= set(each.link.columns) for each in totals)

    def passes_one_by_one(self, step: str) -> bool:
        """Whether some of this step's rows can go to the sink without the others, though they may meet a table."""
        carriers = {step}
        for node in self.inner:
            for side, wire in enumerate(node.inputs):
                if wire.step not in carriers:
                    continue
                meets_table = wire.needs is Needs.MATCHES and wire.is_independent and not side
                if (
                    node.id in self.steps
                    and wire.needs_old_rows
                    and not (meets_table or wire.needs is Needs.KEYS)
                ):
                    return False
                carriers.add(node.id)
        return True

    def first_step_after(self, feed: Node) -> Node:
        """The first that takes the feed's rows as they are, and does not only pass them on."""
        carriers = {feed.id}
        for node in self.inner:
            if not carriers.isdisjoint(node.wires):
                if node.id in self.steps:
                    return node
                carriers.add(node.id)
        return self.sink

    def holds_latest_of(self, shape: Shape) -> bool:
        """Whether the sink keeps just the latest reading for each series of a feed."""
        traits = self.sink.traits
        key = [match_column(name, shape.series) or name for name in traits.own_key]
        return traits.takes_corrections and not self.replaces and shape.is_latest_value(key)

    def key_in(self, rows: Table | Spool) -> list[str]:
        """The columns by which the sink tells these rows apart: its own key, or else theirs."""
        named = filter(None, (match_column(name, rows.columns) for name in self.sink.traits.own_key))
        return list(dict.fromkeys(named)) or list(rows.shape.key)

    @cached_property
    def histories(self) -> list[Node]:
        return [feed for feed in self.feeds if feed.has_history]

    @cached_property
    def needed_whole(self) -> set[str]:
        """The feeds of which some step needs more than the changed rows."""
        needed: set[str] = set()
        for node in reversed((*self.inner, self.sink)):
            if node.id in needed:
                needed.update(node.wires)
            elif node.id in self.steps:
                needed.update(each.step for each in node.inputs if each.needs_old_rows)
        return needed & {feed.id for feed in self.feeds}

    @cached_property
    def tables(self) -> list[Node]:
        """The steps with a table that old rows have met, so that a change to it must reach them."""
        if not self.histories:
            return []
        read_whole = [feed for feed in self.feeds if feed.id in self.needed_whole and not feed.has_history]
        return read_whole + [node for node in self.inner if node.traits.has_reference]


def acts(node: Node) -> bool:
    return isinstance(node.step, Target) or node.traits.is_costly


def acts_outside(node: Node) -> bool:
    """Whether what it does reaches beyond the workspace's datasets, projects and blocks."""
    return acts(node) and not node.traits.in_workspace


def is_feed(node: Node) -> bool:
    return not node.inputs or node.traits.is_costly


def routes_of(nodes: Sequence[Node]) -> list[Route]:
    read = {wire for node in nodes for wire in node.wires}
    watched = {node for node in nodes if isinstance(node.step, Calibrator) and not node.copy_of}
    ends = (node for node in nodes if acts(node) or node in watched or node.id not in read)
    sinks = [node for node in ends if node.inputs]
    return [route_to(sink, nodes, is_feed) for sink in sinks]


def route_for_replay(sink: Node, nodes: Sequence[Node]) -> Route:
    """The route from the history, through any costly steps."""
    return route_to(sink, nodes, lambda node: not node.inputs or node.has_history)


def route_to(sink: Node, nodes: Sequence[Node], starts_at: Callable[[Node], bool]) -> Route:
    wanted = set(sink.wires)
    feeds: list[Node] = []
    inner = [] if acts(sink) else [sink]
    for node in reversed(sink.sees(nodes)):
        if node.id in wanted and starts_at(node):
            feeds.insert(0, node)
        elif node.id in wanted:
            inner.insert(0, node)
            wanted.update(node.wires)
    return Route(sink, tuple(feeds), tuple(inner))
