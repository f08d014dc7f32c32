"""The clock behind `stale_after` and `silent_after`, which stands still in a pause and may do so at weekends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

SATURDAY = 5
NO_TIME = timedelta(0)


class Pause(NamedTuple):
    start: datetime
    end: datetime | None = None


@dataclass(frozen=True)
class Timer:
    """Counts real time. A weekend is Saturday 00:00 to Monday 00:00 in `zone`, however long that is."""

    zone: tzinfo = UTC
    pause_on_weekends: bool = False
    pauses: Sequence[Pause] = ()
    """When the pipeline was paused, oldest first."""

    @property
    def is_stopped(self) -> bool:
        return bool(self.pauses) and self.pauses[-1].end is None

    def start(self, since: datetime, limit: timedelta) -> datetime | None:
        """From when `limit` is counted. A pause starts the count anew, unless the limit had passed before it."""
        for pause in self.pauses:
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

    def weekend_time(self, start: datetime, end: datetime) -> timedelta:
        """How much of the time between `start` and `end` does not count."""
        total = NO_TIME
        for begins, ends in self._weekends(start):
            if begins >= end:
                break
            total += max(min(ends, end) - max(begins, start), NO_TIME)
        return total

    def counted(self, start: datetime, end: datetime) -> timedelta:
        start, end = start.astimezone(UTC), end.astimezone(UTC)
        return end - start - self.weekend_time(start, end)

    def after(self, start: datetime, limit: timedelta) -> datetime:
        """The first moment at which `limit` has been counted since `start`."""
        start = start.astimezone(UTC)
        deadline = start + limit
        for begins, ends in self._weekends(start):
            if begins >= deadline:
                break
            deadline += ends - max(begins, start)
        return deadline

    def _weekends(self, start: datetime) -> Iterator[tuple[datetime, datetime]]:
        """Every weekend that ends after `start`."""
        day = start.astimezone(self.zone).date()
        saturday = day + timedelta(days=SATURDAY - day.weekday())
        while self.pause_on_weekends:
            yield _midnight(saturday, self.zone), _midnight(saturday + timedelta(days=2), self.zone)
            saturday += timedelta(weeks=1)


@lru_cache(maxsize=1024)
def _midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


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
