"""The positions of a step's series, as they stand in its state, and the changes that an operator can make.

All series share one entry, so that a poll of thousands costs one read and one write.
Times are microseconds since 1970, as in the tables.
"""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

SERIES = "series"
ASKED = "asked:"
"""Starts the key of each feed's `Asked`. A feed is one device of `for_each`, or else the whole source."""

SECOND = 1_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_GAPS_KEPT = 5

Entries = Mapping[str, Any]


def micros(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def moment(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def ledger_span(resync_seconds: float | None) -> timedelta:
    """How far back a reading may be read again without being sent again. It outlasts any backtrack or resync."""
    return max(timedelta(days=7), timedelta(seconds=resync_seconds or 0)) + timedelta(days=1)


class Position(NamedTuple):
    reached: int
    """Every reading up to this time has been delivered."""
    newest: int
    """The newest reading so far. A rewind leaves it, so that reading again is not taken for an arrival."""
    arrived: int
    gaps: list[int]
    """The latest waits between arrivals, in seconds. The first is a guess from the readings' own spacing."""
    feed: str = ""
    retired: bool = False

    @property
    def last_reading(self) -> datetime:
        return moment(self.reached)

    @property
    def arrived_at(self) -> datetime:
        return moment(self.arrived)

    @property
    def usual_gap(self) -> int:
        """The longest wait but one, in seconds: an outage is no habit, and an upload in bursts is."""
        return sorted(self.gaps)[-2] if len(self.gaps) > 2 else max(self.gaps)

    def moved(self, reached: int, now: int, feed: str) -> "Position":
        if reached <= self.newest or now == self.arrived:
            return Position(reached, max(reached, self.newest), self.arrived, self.gaps, feed, self.retired)
        gaps = [*self.gaps[1 - _GAPS_KEPT :], (now - self.arrived) // SECOND]
        return Position(reached, reached, now, gaps, feed, self.retired)


class Asked(NamedTuple):
    """What a feed that is asked for windows of time was last asked."""

    polled: int
    swept: int
    """When it was last asked from the oldest position of all."""
    owed: int | None = None
    """The next poll starts here at the latest: a window was left unfinished, or was rewound to."""


def read_positions(entries: Entries) -> dict[str, Position]:
    """By series. A source without a series has one, whose name is empty."""
    return {name: Position._make(fields) for name, fields in entries.get(SERIES, {}).items()}


def rewind(entries: Entries, to: datetime, series: Collection[str] | None = None) -> dict[str, Any]:
    """The entries once the next poll starts at `to` or before. No position moves forward."""
    mark, positions = micros(to), read_positions(entries)
    chosen = {name: position for name, position in positions.items() if not series or name in series}
    moved = {
        name: position._replace(reached=min(position.reached, mark)) for name, position in chosen.items()
    }
    feeds = {ASKED + position.feed for position in chosen.values()}
    changed = _with_positions(entries, positions | moved)
    for key, fields in entries.items():
        if key in feeds or (key.startswith(ASKED) and not series):
            asked = Asked._make(fields)
            changed[key] = list(asked._replace(owed=mark if asked.owed is None else min(asked.owed, mark)))
    return changed


def retire(entries: Entries, series: Collection[str], retired: bool = True) -> dict[str, Any]:
    positions = read_positions(entries)
    changed = {name: positions[name]._replace(retired=retired) for name in series if name in positions}
    return _with_positions(entries, positions | changed)


def _with_positions(entries: Entries, positions: dict[str, Position]) -> dict[str, Any]:
    stored = {SERIES: {name: list(position) for name, position in positions.items()}} if positions else {}
    return {**entries, **stored}
