"""A clock that moves only when it is told to."""

import threading
from datetime import UTC, datetime, timedelta

from core.clock import Clock
from core.durations import parse_duration

MONDAY_NOON = datetime(2026, 6, 15, 12, tzinfo=UTC)


class FakeClock(Clock):
    def __init__(self, time=MONDAY_NOON):
        self.time = time
        self._lock = threading.Lock()

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.advance(timedelta(seconds=seconds))

    def advance(self, duration):
        with self._lock:
            self.time += parse_duration(duration)
