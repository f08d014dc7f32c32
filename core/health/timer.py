"""The clock behind `stale_after` and `silent_after`, which stands still in a pause and on a site's closed days."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from core.sensors.calendar import Calendar


class Pause(NamedTuple):
    start: datetime
    end: datetime | None = None


@dataclass(frozen=True)
class Timer(Calendar):
    pauses: Sequence[Pause] = ()
    """When the pipeline was paused, oldest first."""
    holds: Sequence[Pause] = ()
    """When its connections were on hold. Those count as pauses."""

    @property
    def is_stopped(self) -> bool:
        return bool(self.pauses) and self.pauses[-1].end is None

    def start(self, since: datetime, limit: timedelta) -> datetime | None:
        """From when `limit` is counted. A pause starts the count anew, unless the limit had passed before it."""
        for pause in sorted([*self.pauses, *self.holds], key=lambda each: each.start):
            if self.after(since, limit) <= pause.start:
                break
            if pause.end is None:
                return None
            since = max(since, pause.end)
        return since

    def deadline(self, since: datetime, limit: timedelta) -> datetime | None:
        """None during a pause that began in time."""
        start = self.start(since, limit)
        return self.after(start, limit) if start else None


def in_words(span: timedelta) -> str:
    """Rounded down: 40s, 12m, 1h 30m, 70h, 9d 4h. Hours run on past a day, to compare with a limit."""
    seconds = max(int(span.total_seconds()), 0)
    hours, minutes = divmod(seconds // 60, 60)
    if hours >= 96:
        return f"{hours // 24}d {hours % 24}h".removesuffix(" 0h")
    if hours >= 6:
        return f"{hours}h"
    if hours:
        return f"{hours}h {minutes}m".removesuffix(" 0m")
    return f"{minutes}m" if minutes else f"{seconds}s"
