"""What a run is asked to do, and what it reports. Light enough for any screen to import."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from core.tables.counts import Counts

ACCEPT = "accept"
"""The option of a run that publishes what falls short of expectations."""
REPEATED_KEYS = "repeated_keys"
"""The note that counts the rows whose key a target was given again."""
FRESH = "fresh"
"""The option of a dry run that uses no saved page."""


class Trigger(StrEnum):
    SCHEDULE = "schedule"
    MANUAL = "manual"
    API = "api"
    PUSH = "push"
    RESYNC = "resync"
    BACKFILL = "backfill"
    REPLAY = "replay"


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
    sifts: bool = False
    has_item_logs: bool = False
    has_dictionary: bool = False
    """These three are as in the step's traits."""
    unmatched: int = 0
    """A join's rows, or a lookup's texts, that found no match."""


class RejectCount(NamedTuple):
    stored: int = 0
    distinct: int = 0
    """Without those that only repeat the fault of another, in the same place of the same page."""
    mended: int = 0
    """Those whose row has since come again, or whose line an edit has removed."""


@dataclass(frozen=True)
class Outcome:
    status: RunStatus
    steps: list[StepReport]
    counts: Counts = field(default_factory=Counts)
    error: str | None = None
    hint: str | None = None
    cause: str | None = None
    stored_rejects: dict[str, RejectCount] | None = None
    """What the pipeline has after the run, by step. None if they were not counted."""

    @property
    def rejected(self) -> int:
        return sum(step.rejected for step in self.steps)
