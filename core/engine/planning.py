"""What a step can say of its next run without running."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from core.engine.assignment import Node
from core.workspace import Workspace
from store import state


@dataclass(frozen=True)
class Pending:
    items: int
    reason: str
    is_due: bool = True
    """False for items that the next run leaves for later."""
    is_again: bool = False
    """Whether they were done before, so that what later steps made of them is replaced."""


@dataclass(frozen=True)
class Planning:
    workspace: Workspace
    pipeline_id: int
    steps: Sequence[str]
    """The ids of all the pipeline's steps, in order."""
    node: Node
    above: Sequence[Node]

    def state(self, kind: str) -> dict[str, Any]:
        with self.workspace.store.read() as db:
            return state.load(db, self.pipeline_id, self.node.id, kind)


class Planned:
    """A step that knows what its next run will work on."""

    def plan(self, planning: Planning) -> Iterable[Pending]:
        """It must change nothing."""
        raise NotImplementedError
