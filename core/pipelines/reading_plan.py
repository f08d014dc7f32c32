"""Decides for each source whether it is read whole on each run, keeps a history, or both.

Each end of the graph takes it in the way that it needs, so that a replacement costs no other target its history.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import product

from core.engine.assignment import Node
from core.engine.step import Target
from core.engine.traits import Needs, Reads
from core.pipelines.problems import InvalidPipeline, Mistake
from core.pipelines.reading_needs import (
    Above,
    above_each,
    demand_of,
    ends_of,
    may_roll,
    needs_own_history,
    revisits_readings,
    sources_of,
)
from core.pipelines.step_copies import with_copies

Locate = Callable[[str], tuple[str | int, ...]]
Choice = frozenset[Node]
"""The sources whose history a step takes."""


def with_reading_plan(nodes: list[Node], locate: Locate) -> list[Node]:
    """`locate` gives the place of a step in its document."""
    above = above_each(nodes := with_copies(nodes))
    planner = _Planner(nodes, above)
    if problems := [*_problems(nodes, above, locate), *planner.problems(locate)]:
        raise InvalidPipeline(problems)
    return planner.planned()


class _Planner:
    def __init__(self, nodes: list[Node], above: Above) -> None:
        self._nodes, self._above = nodes, above
        self._demands = {end: demand_of(end, above) for end in ends_of(nodes)}
        self._whole = {source for each in self._demands.values() for source in each.whole}
        self._choices: dict[Node, Choice] = {}
        self._asked: defaultdict[str, set[Choice]] = defaultdict(set)
        """What the readers of each step have chosen."""
        self._choose()
        wires = [wire for node in nodes for wire in node.inputs]
        self._needed = {each for wire in wires if wire.needs_old_rows for each in above[wire.step]}
        self._contested = {each for node in nodes if _may_hold_latest(node, above) for each in above[node.id]}
        logs = (
            node for node in nodes if isinstance(node.step, Target) and _keeps_earlier_rows(above[node.id])
        )
        self._logged = {each for node in logs for each in above[node.id]}
        judges = (node for node in nodes if node.step.expect.sets_a_least)
        self._judged = {each for node in judges for each in above[node.id]}

    def _choose(self) -> None:
        wanted = {source for each in self._demands.values() for source in each.history}
        wanted -= set(self._whole_for_all())
        for node in reversed(self._nodes):
            asked = self._asked[node.id]
            if node in self._demands:
                choice = frozenset(wanted - self._demands[node].without_history)
                onward = {choice, *asked}
            elif node.is_costly_follower:  # It works once, for all its readers.
                choice = frozenset.intersection(*asked)
                onward = {choice}
            else:
                choice, onward = frozenset[Node]().union(*asked), asked
            self._choices[node] = choice | {node} if needs_own_history(node) else choice
            for wire in node.wires:
                self._asked[wire] |= onward

    def _whole_for_all(self) -> Iterator[Node]:
        """A join's table is, and so is what a costly step needs whole, if `with_copies` has not copied it."""
        for end, demand in self._demands.items():
            yield from demand.tables
            for step in _costly_among(self._above[end.id]):
                shared = demand.without_history.intersection(self._above[step.id])
                yield from (source for source in shared if step.traits.in_workspace or not may_roll(source))

    def problems(self, locate: Locate) -> Iterator[Mistake]:
        """A block is never copied, so it may lack the earlier readings that a later step goes back to."""
        above = self._above
        for end, demand in self._demands.items():
            needy = [node for node in above[end.id] if revisits_readings(node, end, above)]
            for step in _costly_among(above[end.id]):
                lost = (demand.history - self._choices[step]).intersection(above[step.id])
                for source, node in product(filter(may_roll, lost), needy):
                    if source in above[node.id]:
                        yield Mistake(
                            locate(step.id),
                            f"{step.id} gets only the present rows of {source.id}, for another target's sake, but "
                            f"{node.id} needs the earlier ones too. Give {end.id} a `{step.step.use}` step of its own",
                        )

    def planned(self) -> list[Node]:
        views: dict[Choice, dict[str, Node]] = {choice: {} for choice in self._choices.values()}
        planned: dict[str, Node] = {}
        for node in self._nodes:
            view = views[self._choices[node]]
            own = self._as_seen(node, self._choices[node], view)
            for choice, each in views.items():
                each[node.id] = own if node.is_costly_follower else self._as_seen(node, choice, each)
            seen = (view[each.id] for each in self._above[node.id][:-1])
            others = tuple(each for each in seen if each.reading != planned[each.id].reading)
            planned[node.id] = replace(own, view=others)
        return list(planned.values())

    def _as_seen(self, node: Node, choice: Choice, view: Mapping[str, Node]) -> Node:
        """`view` has the steps before it, under the same choice."""
        if not node.inputs:
            return self._source(node, choice)
        inputs = [view[wire] for wire in node.wires]
        gives_all, is_costly = all(each.gives_all for each in inputs), node.traits.is_costly
        is_kept = any(view[each.id].has_history for each in self._above[node.id][:-1])
        return replace(
            node,
            whole=gives_all and node in self._needed,
            gives_all=gives_all,
            has_history=is_kept and is_costly and (node in self._needed or node in self._contested),
            is_shown=not (gives_all or is_costly) and all(each.gives_all or each.is_shown for each in inputs),
            feeds_a_log=node in self._logged,
            may_roll=gives_all and any(each.may_roll for each in inputs),
        )

    def _source(self, node: Node, choice: Choice) -> Node:
        reads_all = node.traits.reads is Reads.ALL
        node = replace(node, feeds_a_log=node in self._logged)
        if node in choice and node in self._choices[node]:
            is_taken_whole = any(node not in each for each in self._asked[node.id])
            return replace(
                node, has_history=True, is_shown=is_taken_whole or (reads_all and node in self._judged)
            )
        gives_all = reads_all or node in self._whole
        whole = node in self._whole or (gives_all and node in self._needed)
        return replace(node, whole=whole, gives_all=gives_all, may_roll=gives_all and may_roll(node))


def _problems(nodes: list[Node], above: Above, locate: Locate) -> Iterator[Mistake]:
    for node in nodes:
        for wire in node.inputs:
            for source in sources_of(above[wire.step]):
                rule = source.traits.history
                if wire.needs is Needs.PRESENT_ROWS and source.traits.reads is Reads.NEW:
                    yield Mistake(
                        locate(source.id),
                        f"{node.id} needs the whole table, but {source.id} gives only what is new. Let it read "
                        "everything, or choose another `mode`, such as upsert",
                    )
                elif wire.needs is Needs.ALL_ROWS and rule and rule.keep:
                    yield Mistake(
                        (*locate(source.id), "keep"),
                        f"{node.id} needs all rows, so none may be forgotten. Take `keep` out, or sum up by "
                        "period with `aggregate` and `every`",
                    )


def _costly_among(steps: list[Node]) -> list[Node]:
    """`steps` are an end and all above it."""
    return [node for node in steps[:-1] if node.is_costly_follower]


def _may_hold_latest(node: Node, above: Above) -> bool:
    """Under a target's own key, a late reading must meet the newer ones."""
    has_readings = any(source.traits.has_time for source in sources_of(above[node.id]))
    return has_readings and bool(node.traits.own_key) and node.traits.takes_corrections


def _keeps_earlier_rows(steps: list[Node]) -> bool:
    """`steps` are a target and all above it."""
    *inner, target = steps
    needs = {wire.needs for node in inner for wire in node.inputs if not isinstance(node.step, Target)}
    return Needs.ALL_ROWS not in needs and all(wire.needs is not Needs.PRESENT_ROWS for wire in target.inputs)
