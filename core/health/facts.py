"""All that a pipeline's health is worked out from, besides the time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from core.health.policy import HealthLimits
from core.health.rejects import RejectTally
from core.health.timer import Timer
from core.sensors.series import Entries


@dataclass(frozen=True)
class Running:
    id: int
    progressed_at: datetime
    usual: timedelta = timedelta(0)
    """How long the pipeline's long runs take."""


@dataclass(frozen=True)
class ConnectionHold:
    connection: str
    since: datetime
    until: datetime | None
    note: str | None = None


@dataclass(frozen=True)
class Facts:
    id: int
    name: str
    created_at: datetime
    limits: HealthLimits
    timer: Timer
    hold: str | None = None
    paused_until: datetime | None = None
    connection_holds: Sequence[ConnectionHold] = ()
    """The latest of each of its connections, which may be over."""
    last_success: datetime | None = None
    consecutive_failures: int = 0
    is_known_to_fail: bool = False
    """Whether these failures are a problem already, perhaps by a limit that has been raised since."""
    failing_since: datetime | None = None
    last_error: str | None = None
    last_hint: str | None = None
    last_cause: str | None = None
    runs_behind: int = 0
    running: Running | None = None
    positions: Mapping[str, Entries] = field(default_factory=dict)
    """By step."""
    rejects: Mapping[str, RejectTally] = field(default_factory=dict)
    """By step."""
    reported: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The problems that steps have saved in their state, by step and name."""
