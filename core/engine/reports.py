"""What a run is asked to do, and what it reports. Light enough for any screen to import."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any


class Trigger(StrEnum):
    SCHEDULE = "schedule"
    MANUAL = "manual"
    API = "api"
    RESYNC = "resync"
    BACKFILL = "backfill"


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"


class StepStatus(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Window:
    """The readings that a resync or a backfill asks for. No series means all of them."""

    since: datetime
    until: datetime
    series: tuple[str, ...] = ()


@dataclass(frozen=True)
class Counts:
    new: int = 0
    changed: int = 0
    unchanged: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.new + other.new, self.changed + other.changed, self.unchanged + other.unchanged)

    @property
    def total(self) -> int:
        return self.new + self.changed + self.unchanged


@dataclass
class StepReport:
    """Plain values, so that `asdict` stores it and `StepReport(**stored)` reads it back."""

    id: str
    use: str
    inputs: list[str] = field(default_factory=list)
    status: str = StepStatus.WAITING
    rows_in: int = 0
    rows_out: int = 0
    rejected: int = 0
    seconds: float = 0.0
    new: int = 0
    changed: int = 0
    unchanged: int = 0
    progress: str = ""
    done: int | None = None
    total: int | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    """What else the step counted, such as a join's matches."""


@dataclass(frozen=True)
class Outcome:
    status: RunStatus
    steps: list[StepReport]
    counts: Counts = Counts()
    error: str | None = None
    hint: str | None = None
    cause: str | None = None

    @property
    def rejected(self) -> int:
        return sum(step.rejected for step in self.steps)
