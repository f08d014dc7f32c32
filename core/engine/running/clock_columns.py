"""The columns that come from `now()`. They differ in each run, so they do not tell one reject from another."""

from collections.abc import Sequence

from core.engine.assignment import Node
from core.roles import Role, settings_with
from core.tables.table import fold


def clock_columns(nodes: Sequence[Node]) -> dict[str, set[str]]:
    """Those of the rows that reach each step, with their names folded."""
    if not any(node.traits.tells_time for node in nodes):
        return {}
    from core.engine.queries.expressions import parse, tells_time  # It loads DuckDB.

    given: dict[str, set[str]] = {}
    for node in nodes:
        names = {fold(wire.carries(name) or name) for wire in node.inputs for name in given[wire.step]}
        for setting in settings_with(type(node.step), Role.NEW_COLUMNS):
            for name, expression in getattr(node.step, setting).items():
                if tells_time(expression) or names.intersection(map(fold, parse(expression).columns or ())):
                    names.add(fold(name))
                else:
                    names.discard(fold(name))
        given[node.id] = names
    return {node.id: {name for wire in node.wires for name in given[wire]} for node in nodes}
