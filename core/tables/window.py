"""A stretch of time, for some series or for all."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime


@dataclass(frozen=True)
class Window:
    """The readings that a resync or a backfill asks for. No series means all of them."""

    since: datetime
    until: datetime
    series: tuple[str, ...] = ()

    @classmethod
    def onwards(cls, since: datetime, series: Iterable[str] = ()) -> "Window":
        return cls(since, datetime(9999, 1, 1, tzinfo=UTC), tuple(sorted(series)))


ALL_TIME = Window.onwards(datetime(1000, 1, 1, tzinfo=UTC))
