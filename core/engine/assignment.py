"""What the engine is given for one run: the graph, the run's particulars, and a host that keeps its results."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from sqlmodel import Session

from core.engine.reports import StepReport, Trigger
from core.engine.state import Changes
from core.engine.step import Step
from core.tables.window import Window
from core.workspace import Workspace


@dataclass(frozen=True)
class Node:
    """A step in its place in the graph. A child pipeline's steps have ids such as `parent/child`."""

    id: str
    step: Step
    wires: tuple[str, ...]
    after: tuple[str, ...]
    folder: Path
    """Where the step's relative paths start."""
    whole: bool = False
    """Whether a later step needs every row from this one on each run."""


@dataclass(frozen=True)
class Assignment:
    workspace: Workspace
    run_id: int
    pipeline_id: int
    family_id: int
    """Shared by a pipeline and its duplicates."""
    trigger: Trigger
    memory: int
    """In bytes, for the whole worker."""
    recorded_rows: int
    max_rejects: float
    window: Window | None = None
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


class Host(Protocol):
    """The engine calls these from more than one thread."""

    def load_state(self, step: str, kind: str) -> dict[str, Any]: ...

    def save_state(self, changes: Changes) -> None:
        """Save all or nothing. Raises Stopped if the run may no longer save."""

    def transaction(self) -> AbstractContextManager[Session]:
        """A write to the store. Raises Stopped if the run may no longer save."""

    def confirm_lease(self) -> None:
        """Raises Stopped if the run may no longer deliver."""

    def stop_requested(self) -> bool: ...

    def secret(self, name: str) -> str: ...

    def watch(self, steps: list[StepReport]) -> None:
        """Take the reports, which the engine keeps current, to show how far the run is."""

    def enter_step(self, step: str, seconds_left: float | None) -> None:
        """A step starts or resumes its work, with this much of its `timeout` left."""

    def leave_step(self, step: str) -> None: ...
