"""What the steps after a block still need of its output, which retention must keep or the block make again."""

from collections.abc import Callable, Iterator
from functools import cached_property

from core.datasets.blocks.results import RESULTS, Result
from core.engine.assignment import Node
from core.engine.context import StepRun
from core.engine.records.recording import SavedTable
from core.engine.records.rejects import stored_files
from core.engine.state import Kind
from store import state


class LaterSteps:
    def __init__(self, run: StepRun, fingerprint_of: Callable[[Node], str | None]) -> None:
        """`fingerprint_of` gives None for a step that runs no block."""
        self._run, self._fingerprint_of = run, fingerprint_of
        self._nodes: dict[str, Node] = {}
        for node in run.assignment.nodes:
            if any(wire == run.node.id or wire in self._nodes for wire in node.wires):
                self._nodes[node.id] = node

    @cached_property
    def lacking(self) -> set[str]:
        """The items that a later block must do again, and whose files it no longer has."""
        return {result.given.name for result in self._open if not result.given.exists()}

    @cached_property
    def unfinished(self) -> set[str]:
        """The items that a later block must do again, or that a later step has rejected."""
        folder = self._run.workspace.rejects_folder(self._run.assignment.pipeline_id)
        tables = (
            SavedTable(path).columns("name") for step in self._nodes for path in stored_files(folder, step)
        )
        rejected = {name for table in tables for column in table.columns for name in column.to_pylist()}
        return rejected | {result.given.name for result in self._open}

    @cached_property
    def _open(self) -> list[Result]:
        return [result for node in self._nodes.values() for result in self._open_in(node)]

    def _open_in(self, node: Node) -> Iterator[Result]:
        if (fingerprint := self._fingerprint_of(node)) is None:
            return
        with self._run.workspace.store.read() as db:
            stored = state.load(db, self._run.assignment.pipeline_id, node.id, RESULTS)
            delivered = state.load(db, self._run.assignment.pipeline_id, node.id, Kind.ITEM)
        results = map(Result.from_json, stored.values())
        yield from (result for result in results if result.output and result.is_open(fingerprint, delivered))
