"""What the engine is given for one run: the graph, the run's particulars, and a host that keeps its results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol

from core.engine.reports import StepReport, Trigger
from core.engine.settings import StepSettings
from core.engine.state import StateStore
from core.engine.traits import Input, Traits
from core.sensors.watch.policy import WatchPolicy
from core.tables.window import Window
from core.workspace import Workspace

COPY = "/(all)"
"""Ends the id of a step's copy."""


@dataclass(frozen=True, eq=False)
class Node:
    """A step in its place in the graph. A child pipeline's steps have ids such as `parent/child`.

    One target may take a source's history while another takes all its present rows. The steps that they share are then
    described for the first, and the second has them in its `view`.
    """

    id: str
    step: StepSettings
    inputs: tuple[Input, ...]
    after: tuple[str, ...]
    folder: Path
    """Where the step's relative paths start."""
    whole: bool = False
    """Whether a later step needs every row from this one on each run."""
    gives_all: bool = False
    """Whether it gives all of its present rows on each run, for that reason or because it can do no other."""
    has_history: bool = False
    """Whether all the rows that it has given are kept."""
    is_shown: bool = False
    """Whether each run also has all of its present rows, beside the changes in a history."""
    feeds_a_log: bool = False
    """Whether a target after it keeps the rows of earlier runs."""
    may_roll: bool = False
    """Whether it gives all of its present readings, and earlier ones that it has dropped still count."""
    copy_of: str = ""
    """The step that it stands for, if it gives a replacement its rows while that one gives others theirs."""
    view: tuple["Node", ...] = ()
    """The steps above it that it sees otherwise than the graph has them."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def reading(self) -> tuple[bool, ...]:
        """All that may differ between views."""
        return self.whole, self.gives_all, self.has_history, self.is_shown, self.may_roll

    def sees(self, nodes: Sequence["Node"]) -> list["Node"]:
        seen = {node.id: node for node in self.view}
        return [seen.get(node.id, node) for node in nodes]

    @cached_property
    def traits(self) -> Traits:
        return self.step.traits

    @property
    def has_readings(self) -> bool:
        """For a source, or a costly step behind one that is read whole."""
        return self.traits.has_time or self.may_roll

    @property
    def is_costly_follower(self) -> bool:
        return bool(self.inputs) and self.traits.is_costly

    @property
    def wires(self) -> tuple[str, ...]:
        """The ids of the steps that it reads."""
        return tuple(each.step for each in self.inputs)


@dataclass(frozen=True)
class Replay:
    """Gives the history to the targets again, through today's steps, and asks no source."""

    window: Window | None = None
    target: str | None = None
    prune: bool = False
    resend: bool = False


@dataclass(frozen=True)
class Reread:
    """Has the sources give again all that they still have, and mends the history and the targets with it."""

    since: datetime | None = None
    """For a source that is asked by time. By default, the first time that is kept."""


@dataclass(frozen=True)
class Assignment:
    workspace: Workspace
    nodes: list[Node]
    """Each step comes after those that it reads or waits for."""
    run_id: int
    pipeline_id: int
    name: str
    """The pipeline's."""
    family_id: int
    """Shared by a pipeline and its duplicates."""
    trigger: Trigger
    memory: int
    """In bytes, for the whole worker."""
    recorded_rows: int
    max_rejects: float
    window: Window | None = None
    replay: Replay | None = None
    reread: Reread | None = None
    accepts: bool = False
    """Whether to publish what falls short of expectations."""
    dry: bool = False
    row_limit: int | None = None
    """For a preview: each source stops after this many rows."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """What else was asked of this run, for the steps that know of it."""

    @property
    def folder(self) -> Path:
        return self.workspace.run_folder(self.run_id)

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    def node(self, step: str) -> Node:
        return next(node for node in self.nodes if node.id == step)

    def nodes_before(self, step: str) -> list[Node]:
        return list(takewhile(lambda node: node.id != step, self.nodes))

    def nodes_above(self, step: str) -> list[Node]:
        return nodes_above(self.nodes, step)


def nodes_above(nodes: Sequence[Node], step: str) -> list[Node]:
    """The steps whose rows reach this one, as it sees them."""
    wanted = {step}
    for node in reversed(nodes):
        if node.id == step:
            nodes = node.sees(nodes)
        if node.id in wanted:
            wanted.update(node.wires)
    return [node for node in nodes if node.id in wanted - {step}]


class Host(StateStore, Protocol):
    """The engine calls these from more than one thread."""

    def confirm_lease(self) -> None:
        """Raises Stopped if the run may no longer deliver."""

    def stop_requested(self) -> bool: ...

    def secret(self, name: str) -> str: ...

    def watch_policy(self) -> WatchPolicy: ...

    def watch(self, steps: list[StepReport]) -> None:
        """Take the reports, which the engine keeps current, to show how far the run is."""

    def enter_step(self, step: str, seconds_left: float | None) -> None:
        """A step starts or resumes its work, with this much of its `timeout` left."""

    def leave_step(self, step: str) -> None: ...
