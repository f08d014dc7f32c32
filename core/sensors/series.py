"""The positions of a step's series, as they stand in its state.

All series share one entry, so that a poll of thousands costs one read and one write.
Times are microseconds since 1970, as in the tables.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from core.clock import SECOND, moment

SERIES = "series"
AWAITED = "awaited"
"""The series that were silent when the positions were cleared. Only health looks at them."""
AHEAD = "ahead"
"""The series that have given readings dated after their positions. No poll looks at them."""
ASKED = "asked:"
"""Starts the key of each device's `Asked`. A source without `for_each` is one device, with an empty name."""

_GAPS_KEPT = 5

Entries = Mapping[str, Any]


class Arrivals(NamedTuple):
    """When a series' readings arrive. Series that arrive together share one."""

    arrived: int
    gaps: tuple[int, ...]
    """The latest waits between arrivals, in seconds. The first is a guess from the readings' own spacing."""
    device: str = ""
    retired: bool = False
    rewound_from: int | None = None
    """The last reading, if a rewind or a retry left the position before it. Reading up to here is no arrival."""
    dated_until: int | None = None
    """For a series that is `AHEAD`: the furthest date that it has given."""

    @property
    def usual_gap(self) -> int:
        """The longest wait but one, in seconds: an outage is not usual, and an upload in bursts is."""
        return sorted(self.gaps)[-2] if len(self.gaps) > 2 else max(self.gaps)

    def after_arrival(self, now: int, device: str) -> "Arrivals":
        waited = (now - self.arrived) // SECOND
        gaps = self.gaps if now == self.arrived else (*self.gaps[1 - _GAPS_KEPT :], waited)
        return Arrivals(now, gaps, device, self.retired)


class Position(NamedTuple):
    reached: int
    """Every reading up to this time has been delivered."""
    arrivals: Arrivals

    @property
    def last_reading(self) -> datetime:
        return moment(self.reached)

    @property
    def newest(self) -> int:
        return self.arrivals.rewound_from or self.reached

    @property
    def furthest(self) -> int:
        return self.arrivals.dated_until or self.newest

    @property
    def retired(self) -> bool:
        return self.arrivals.retired

    def rewound(self, to: int) -> "Position":
        return self if to >= self.reached else Position(to, self.arrivals._replace(rewound_from=self.newest))


class Asked(NamedTuple):
    """What a device that is asked for windows of time was last asked."""

    polled: int
    swept: int
    """When it was last asked from the oldest position of all."""
    owed: int | None = None
    """The next poll starts here at the latest: a window was left unfinished, or was rewound to."""


def read_arrivals(entries: Entries, key: str = SERIES) -> Iterator[tuple[Arrivals, dict[str, int]]]:
    """Each pattern of arrivals, with how far each of the series that share it has reached."""
    for (arrived, gaps, *rest), reached in entries.get(key, ()):
        yield Arrivals(arrived, tuple(gaps), *rest), reached


def read_positions(entries: Entries, key: str = SERIES) -> dict[str, Position]:
    """By series. A source without a series has one, whose name is empty."""
    return {
        name: Position(at, arrivals)
        for arrivals, reached in read_arrivals(entries, key)
        for name, at in reached.items()
    }


def known_series(entries: Entries) -> dict[str, Position]:
    """The positions, and the series that are ahead or awaited. One stays so until it has a newer reading."""
    known = read_positions(entries)
    for key in (AHEAD, AWAITED):
        for name, former in read_positions(entries, key).items():
            if name not in known or known[name].furthest <= former.furthest:
                known[name] = former
    return known


def known_arrivals(entries: Entries) -> Iterator[tuple[Arrivals, dict[str, int]]]:
    if AWAITED in entries or AHEAD in entries:
        entries = {SERIES: stored_positions(known_series(entries))}
    return read_arrivals(entries)


def stored_positions(positions: Mapping[str, Position]) -> list[Any]:
    by_arrivals: defaultdict[Arrivals, dict[str, int]] = defaultdict(dict)
    for name, (reached, arrivals) in positions.items():
        by_arrivals[arrivals][name] = reached
    return [
        [[arrivals.arrived, list(arrivals.gaps), *arrivals[2:]], reached]
        for arrivals, reached in by_arrivals.items()
    ]
