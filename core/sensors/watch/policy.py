"""What a pipeline's settings say about its sensors."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from core.sensors.alarms.rules import AlarmRule
from core.sensors.calendar import Calendar
from core.sensors.silence import SilenceLimits


@dataclass(frozen=True)
class WatchPolicy:
    alarms: Sequence[AlarmRule] = ()
    silence: SilenceLimits = field(default_factory=SilenceLimits)
    calendar: Calendar = field(default_factory=Calendar)
