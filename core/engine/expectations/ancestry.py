"""The steps whose rows reach a sink, and what it means to the sink if one of them gives less."""

from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import blake2b

from core.engine.assignment import Node, nodes_above
from core.engine.settings import StepSettings
from core.engine.traits import Input, Needs

_TOTALS = (Needs.ALL_ROWS, Needs.PERIODS)
_SHARED_SETTINGS = set(StepSettings.model_fields) - {"use"}


class Ancestry:
    def __init__(self, sink: Node, nodes: Sequence[Node]) -> None:
        self.sink = sink
        self.nodes = [*nodes_above(nodes, sink.id), sink]
        """In the graph's order, with the sink last. They go on past costly steps, up to the sources."""

    @property
    def replaces(self) -> bool:
        return any(wire.needs is Needs.PRESENT_ROWS for wire in self.sink.inputs)

    @cached_property
    def summed(self) -> set[str]:
        """The steps whose rows go into a total."""
        return self._feeding(lambda node, wire: wire.needs in _TOTALS)

    @cached_property
    def tables(self) -> set[str]:
        """The steps that give all of a table with which rows that come only once are joined or summed up."""
        whole = {node.id for node in self.nodes if node.gives_all}
        needs = (Needs.MATCHES, *_TOTALS)

        def is_table(node: Node, wire: Input) -> bool:
            if wire.needs not in needs or wire.step not in whole:
                return False
            return not node.gives_all or (wire is not node.inputs[0] and self._may_not_return(node.wires[0]))

        return self._feeding(is_table)

    def _may_not_return(self, step: str) -> bool:
        """A replacement has no use for such rows."""
        above = [*nodes_above(self.nodes, step), *(node for node in self.nodes if node.id == step)]
        return not self.replaces and any(
            node.traits.drops_old_rows or node.traits.is_costly for node in above
        )

    @cached_property
    def settings(self) -> dict[str, str]:
        """For each step, a digest of its settings, of those before it, and of where the sink writes."""
        digests: dict[str, str] = {}
        for node in self.nodes:
            own = node.step.model_dump_json(exclude=_SHARED_SETTINGS, exclude_defaults=True, warnings=False)
            parts = [own, self.sink.traits.address, *(digests[wire] for wire in node.wires)]
            digests[node.id] = blake2b("\n".join(parts).encode(), digest_size=8).hexdigest()
        return digests

    def may_use(self, step: str, column: str) -> bool:
        """False only if it is certain that the column has no effect on what the sink gets."""
        readers = [(node, wire) for node in self.nodes for wire in node.inputs if wire.step == step]
        return not readers or any(self._passes(node, wire, column) for node, wire in readers)

    def _passes(self, node: Node, wire: Input, column: str) -> bool:
        if wire.uses is None or column.casefold() in map(str.casefold, wire.uses):
            return True
        onward = wire.carries(column)
        return onward is not None and self.may_use(node.id, onward)

    def _feeding(self, is_meant: Callable[[Node, Input], bool]) -> set[str]:
        """The steps whose rows reach such an input."""
        found: set[str] = set()
        for node in reversed(self.nodes):
            found.update(wire.step for wire in node.inputs if node.id in found or is_meant(node, wire))
        return found
