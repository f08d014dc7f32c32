"""A costly step cannot go over its rows twice, so targets that need them in different ways each get a copy of it.

For a replacement it works on all the present rows in every run anyway, so the copy adds one more time for each row.
"""

from collections.abc import Set
from dataclasses import replace

from core.engine.assignment import COPY, Node
from core.engine.step import Target
from core.pipelines.reading_needs import Above, above_each, demand_of, ends_of, may_roll, sources_of


def with_copies(nodes: list[Node]) -> list[Node]:
    while shared := _shared_step(nodes, above := above_each(nodes)):
        nodes = _copied(nodes, above, *shared)
    return nodes


def _shared_step(nodes: list[Node], above: Above) -> tuple[Node, set[Node]] | None:
    """With the ends that need it given a source whole, of which others want the history."""
    steps = [node for node in nodes if node.is_costly_follower and not node.traits.in_workspace]
    demands = {end: demand_of(end, above) for end in ends_of(nodes)} if steps else {}
    for step in steps:
        below = {end: demand for end, demand in demands.items() if step in above[end.id]}
        for source in filter(may_roll, sources_of(above[step.id])):
            whole = {end for end, demand in below.items() if source in demand.without_history}
            if whole and any(source in demand.history for demand in below.values()):
                return step, whole
    return None


def _copied(nodes: list[Node], above: Above, step: Node, whole: Set[Node]) -> list[Node]:
    """The steps from this one on that both kinds of end rely on are copied for those in `whole`."""
    later = [node for node in nodes if step in above[node.id]]
    ends = set(ends_of(nodes)).intersection(later)
    for_whole, for_others = (
        {each for end in some for each in above[end.id]} for some in (whole, ends - whole)
    )
    taken = {node.id for node in nodes}
    outputs: dict[tuple[str, bool], str] = {}
    """The step that gives the rows of each, to the whole ends and to the others."""

    def rewired(node: Node, is_whole: bool) -> Node:
        wires = (replace(wire, step=outputs.get((wire.step, is_whole), wire.step)) for wire in node.inputs)
        return replace(node, inputs=tuple(wires))

    result = []
    for node in nodes:
        if node not in later:
            result.append(node)
        elif isinstance(node.step, Target):  # To the other kind it only passes rows on.
            result.append(rewired(node, node in whole))
            outputs[node.id, node not in whole] = rewired(node, node not in whole).wires[0]
        else:
            result.append(rewired(node, node not in for_others))
            if node in for_whole and node in for_others:
                name = node.id + COPY
                while name in taken:
                    name += COPY
                outputs[node.id, True] = name
                result.append(replace(rewired(node, True), id=name, copy_of=node.copy_of or node.id))
    copies = {step: name for (step, _), name in outputs.items() if name not in taken}
    return [replace(node, after=(*node.after, *filter(None, map(copies.get, node.after)))) for node in result]
