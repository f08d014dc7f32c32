"""What one end of a graph needs of the sources above it: all their present rows in each run, or their history."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from core.engine.assignment import Node
from core.engine.records.links import Relation
from core.engine.running.clock_columns import clock_columns
from core.engine.step import Target
from core.engine.traits import Input, Needs, Reads
from core.tables.table import fold

Above = Mapping[str, list[Node]]
"""Each step, last in the list of all the steps whose rows reach it."""


@dataclass(frozen=True)
class Demand:
    """A source that is in none of these may be read either way."""

    whole: set[Node]
    tables: set[Node]
    """Those among the whole that a join takes for a table."""
    answers: set[Node]
    """Those that give all their rows anyway, and of which each run's are meant as a whole."""
    history: set[Node]

    @property
    def without_history(self) -> set[Node]:
        return self.whole | self.answers


def above_each(nodes: list[Node]) -> Above:
    above: dict[str, list[Node]] = {}
    for node in nodes:
        above[node.id] = list(dict.fromkeys([*(each for wire in node.wires for each in above[wire]), node]))
    return above


def ends_of(nodes: list[Node]) -> list[Node]:
    """The targets, and the steps that nothing reads."""
    read = {wire for node in nodes for wire in node.wires}
    return [node for node in nodes if isinstance(node.step, Target) or node.id not in read]


def demand_of(end: Node, above: Above) -> Demand:
    """A target that only passes rows on asks nothing here."""
    steps = [node for node in above[end.id] if node is end or not isinstance(node.step, Target)]
    wires = [(node, wire) for node in steps for wire in node.inputs]
    judges = [node for node in above[end.id] if _judges_answers(node)]
    mended = {each for node in steps if revisits_readings(node, end, above) for each in above[node.id]}
    answers = {each for node in judges for each in sources_of(above[node.id]) if _drops_readings(each)}
    # An upsert may as well be given all of a query in every run, and so follows each edit at once.
    appends = isinstance(end.step, Target) and not end.traits.takes_corrections
    keepers = {
        source
        for source in sources_of(steps)
        if _can_keep(source)
        or (_drops_readings(source) and source in mended)
        or (_drops_readings(source) and source not in answers and (appends or source.traits.drops_old_rows))
    }
    lasting = {each for node in steps if _sums_up(node, end, above) for each in above[node.id]} & keepers
    whole = {each for node, wire in wires for each in _read_whole(node, wire, end, above, keepers, lasting)}
    # An old reading must not lose its neighbours or its inputs when its source no longer shows them.
    looked_at = {each for _, wire in wires if wire.needs is Needs.NEIGHBOURS for each in above[wire.step]}
    history = {*keepers, *sources_of(looked_at)} - whole
    tables = {each for node, wire in wires if _is_table(node, wire, above) for each in above[wire.step]}
    return Demand(whole, tables & whole, answers - history, history)


def revisits_readings(node: Node, end: Node, above: Above) -> bool:
    """Whether what the step has made of old readings must change with later ones, or with a table."""
    is_timed = _are_timed(node, above)
    if _sums_up(node, end, above) or (len(is_timed) > 1 and all(is_timed)):
        return True
    meets_table = node.traits.has_reference or any(wire.needs is Needs.MATCHES for wire in node.inputs)
    # A stamp of `now()` makes each run's rows a record of their own.
    is_stamped = any(each.traits.tells_time for each in above[end.id])
    return meets_table and end.traits.takes_corrections and not is_stamped


def sources_of(nodes: list[Node] | set[Node]) -> list[Node]:
    return [node for node in nodes if not node.inputs]


def may_roll(source: Node) -> bool:
    """Not so where the user has asked for just the present files."""
    return source.traits.has_time and (_drops_readings(source) or source.traits.reads is Reads.EITHER)


def needs_own_history(node: Node) -> bool:
    """Only a history tells an export that corrects another from an old one that was saved again."""
    return node.traits.may_overlap and node.traits.has_time and _can_keep(node)


def _drops_readings(source: Node) -> bool:
    """True of an API or a query that cannot be asked for what is new."""
    traits = source.traits
    return traits.has_time and traits.reads is Reads.ALL and (traits.drops_old_rows or traits.is_purged)


def _sums_up(node: Node, end: Node, above: Above) -> bool:
    """Whether its results would shrink as readings roll off. Those of a stamped answer or a forecast are meant to."""
    if any(wire.needs is Needs.PERIODS for wire in node.inputs):
        return True
    is_total = any(
        wire.needs is Needs.ALL_ROWS and wire.link.relation is not Relation.ROW for wire in node.inputs
    )
    is_forecast = any(each.traits.gives_future for each in above[node.id])
    return is_total and not (is_forecast or _goes_by_clock(node, end, above))


def _goes_by_clock(total: Node, end: Node, above: Above) -> bool:
    """Whether it is of the last hours, or is logged with its time. An upsert's mere stamp says when a row was read."""
    if not end.traits.takes_corrections:
        return any(each.traits.tells_time for each in above[end.id])
    stamps = clock_columns(above[total.id])

    def uses_clock(node: Node) -> bool:
        settings = fold(node.step.model_dump_json(exclude_defaults=True, warnings=False)) if stamps else ""
        words = (rf"\b{re.escape(name)}\b" for name in stamps.get(node.id, ()))
        return node.traits.tells_time or any(re.search(word, settings) for word in words)

    steps = (
        each for each in above[total.id] if not (each.traits.follow_clock or isinstance(each.step, Target))
    )
    return any(map(uses_clock, steps))


def _judges_answers(node: Node) -> bool:
    """A least number of rows, a stamp of `now()` or a forecast is meant for each whole answer."""
    return node.step.expect.sets_a_least or node.traits.tells_time or node.traits.gives_future


def _read_whole(
    node: Node, wire: Input, end: Node, above: Above, keepers: set[Node], lasting: set[Node]
) -> list[Node]:
    """The sources that must give all their present rows for this input's sake."""
    if not wire.needs_old_rows:
        return []
    sources = [source for source in sources_of(above[wire.step]) if source.traits.reads is not Reads.NEW]
    # A total over the last hours changes as time passes, though no row does.
    is_rolling = (
        wire.needs is Needs.ALL_ROWS
        and any(each.traits.tells_time for each in above[node.id])
        and _goes_by_clock(node, end, above)
    )
    if wire.needs is Needs.PRESENT_ROWS or is_rolling or _is_table(node, wire, above):
        return sources
    if wire.needs is Needs.NEIGHBOURS:
        return [source for source in sources if source.traits.history is None]
    if wire.needs is Needs.ALL_ROWS:
        # Where it covers all readings ever of one source, those must not lose the others that they meet.
        is_for_ever = any(_can_keep(each) and each.traits.has_time for each in sources_of(above[wire.step]))
        return [
            each
            for each in sources
            if not (_can_keep(each) or each in lasting or (is_for_ever and each in keepers))
        ]
    return [source for source in sources if source not in keepers]


def _are_timed(node: Node, above: Above) -> list[bool]:
    """For each input."""
    return [any(source.traits.has_time for source in sources_of(above[each.step])) for each in node.inputs]


def _is_table(node: Node, wire: Input, above: Above) -> bool:
    """Whether a join's input has no time. If neither has one, the first is read on, and the second is the table."""
    if wire.needs is not Needs.MATCHES:
        return False
    is_timed, side = _are_timed(node, above), node.inputs.index(wire)
    return not is_timed[side] and (side > 0 or is_timed[1] or not wire.is_independent)


def _can_keep(source: Node) -> bool:
    return source.traits.history is not None and source.traits.reads is not Reads.ALL
