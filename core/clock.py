"""The time, behind one object that tests replace. Tables and state hold times as microseconds since 1970."""

import time
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def micros(moment: datetime) -> int:
    return span_micros(moment - _EPOCH)


def span_micros(span: timedelta) -> int:
    return span // timedelta(microseconds=1)


def iso_milliseconds(at: datetime) -> str:
    """As Edge Impulse writes times: 2026-03-01T14:30:00.000Z."""
    return at.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def moment(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
