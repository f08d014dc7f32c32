"""A stretch of time, for some series or for all."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Window:
    """The readings that a resync or a backfill asks for. No series means all of them."""

    since: datetime
    until: datetime
    series: tuple[str, ...] = ()
