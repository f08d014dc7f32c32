"""The columns that come from `now()`. They differ in each run, so they do not tell one reject from another."""

from collections.abc import Sequence

from core.engine.assignment import Node
from core.tables.table import fold


def clock_columns(nodes: Sequence[Node]) -> dict[str, set[str]]:
    """Those of the rows that reach each step, with their names folded."""
    if not any(node.traits.tells_time for node in nodes):
        return {}
    given: dict[str, set[str]] = {}
    for node in nodes:
        names = {fold(wire.carries(name) or name) for wire in node.inputs for name in given[wire.step]}
        follow = node.traits.follow_clock
        given[node.id] = follow(names) if follow else names
    return {node.id: {name for wire in node.wires for name in given[wire]} for node in nodes}
