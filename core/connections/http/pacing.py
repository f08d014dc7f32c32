"""When the next request may go: a rate, and the pauses that servers ask for."""

import re
import threading
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Protocol

from core.clock import Clock
from core.connections.http.messages import Answer

_UNIX_TIME = re.compile(r"\b1\d{9}(?:\.\d+)?\b")
_SECONDS_LEFT = re.compile(r"\b(?:in|after|wait) (\d{1,4}) seconds?\b(?!.*\d seconds?)", re.I)
_LONGEST_IN_WORDS = 600
"""A later time in a message is more likely an id."""


class Pacer(Protocol):
    """A client asks before every request, retries, redirects and logins included. Threads share it."""

    def take_turn(self, host: str) -> float:
        """Claim the host's next free moment, and give the seconds until then."""

    def hold(self, host: str, seconds: float) -> None:
        """Keep all who share the pacer away from the host for a while."""


class LocalPacer:
    """For the requests of one step in one run."""

    def __init__(self, rate: float | None, clock: Clock) -> None:
        self._interval = 1 / rate if rate else 0.0
        self._clock = clock
        self._lock = threading.Lock()
        self._free_at: dict[str, float] = {}

    def take_turn(self, host: str) -> float:
        with self._lock:
            now = self._clock.now().timestamp()
            turn = max(self._free_at.get(host, now), now)
            self._free_at[host] = turn + self._interval
            return turn - now

    def hold(self, host: str, seconds: float) -> None:
        with self._lock:
            self._free_at[host] = max(self._free_at.get(host, 0), self._clock.now().timestamp() + seconds)


def retry_after(answer: Answer, now: datetime) -> float | None:
    """The seconds that the server asks for: as a number, as a date, or as the Unix time when its limit resets."""
    text = answer.headers.get("retry-after", "").strip()
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    reset = answer.headers.get("x-ratelimit-reset", "")
    if not text and reset.isdecimal() and answer.is_throttled:
        return max(float(reset) - now.timestamp(), 0)
    if not text and answer.is_throttled:
        return _pause_in_words(answer.excerpt, now)
    try:
        moment = parsedate_to_datetime(text)
    except ValueError:
        return None
    return max((moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds(), 0)


def _pause_in_words(message: str, now: datetime) -> float | None:
    """Some servers say when to come back only in their message, rounded down to a second."""
    pauses = [float(time) - now.timestamp() for time in _UNIX_TIME.findall(message)]
    pauses += map(float, _SECONDS_LEFT.findall(message))
    return next((pause + 1 for pause in pauses if 0 <= pause <= _LONGEST_IN_WORDS), None)
