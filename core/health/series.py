"""The positions of a step's series, as they stand in its state, and the changes that an operator can make.

All series share one entry, so that a poll of thousands costs one read and one write.
Times are microseconds since 1970, as in the tables.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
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


class Habit(NamedTuple):
    """When a series' readings arrive. Series that arrive together share one."""

    arrived: int
    gaps: tuple[int, ...]
    """The latest waits between arrivals, in seconds. The first is a guess from the readings' own spacing."""
    feed: str = ""
    retired: bool = False
    rewound_from: int | None = None
    """Up to here, reading again is not taken for an arrival."""

    @property
    def usual_gap(self) -> int:
        """The longest wait but one, in seconds: an outage is no habit, and an upload in bursts is."""
        return sorted(self.gaps)[-2] if len(self.gaps) > 2 else max(self.gaps)

    def after_arrival(self, now: int, feed: str) -> "Habit":
        waited = (now - self.arrived) // SECOND
        gaps = self.gaps if now == self.arrived else (*self.gaps[1 - _GAPS_KEPT :], waited)
        return Habit(now, gaps, feed, self.retired)


class Position(NamedTuple):
    reached: int
    """Every reading up to this time has been delivered."""
    habit: Habit

    @property
    def last_reading(self) -> datetime:
        return moment(self.reached)

    @property
    def newest(self) -> int:
        return self.habit.rewound_from or self.reached

    @property
    def retired(self) -> bool:
        return self.habit.retired

    def rewound(self, to: int) -> "Position":
        return self if to >= self.reached else Position(to, self.habit._replace(rewound_from=self.newest))


class Asked(NamedTuple):
    """What a feed that is asked for windows of time was last asked."""

    polled: int
    swept: int
    """When it was last asked from the oldest position of all."""
    owed: int | None = None
    """The next poll starts here at the latest: a window was left unfinished, or was rewound to."""


def read_habits(entries: Entries) -> Iterator[tuple[Habit, dict[str, int]]]:
    """Each habit, with how far each of the series that share it has reached."""
    for (arrived, gaps, *rest), reached in entries.get(SERIES, ()):
        yield Habit(arrived, tuple(gaps), *rest), reached


def read_positions(entries: Entries) -> dict[str, Position]:
    """By series. A source without a series has one, whose name is empty."""
    return {
        name: Position(at, habit) for habit, reached in read_habits(entries) for name, at in reached.items()
    }


def stored_positions(positions: Mapping[str, Position]) -> list[Any]:
    by_habit: defaultdict[Habit, dict[str, int]] = defaultdict(dict)
    for name, (reached, habit) in positions.items():
        by_habit[habit][name] = reached
    return [[[habit.arrived, list(habit.gaps), *habit[2:]], reached] for habit, reached in by_habit.items()]


def rewind(entries: Entries, to: datetime, series: Collection[str] | None = None) -> dict[str, Any]:
    """The entries once the next poll starts at `to` or before. No position moves forward."""
    mark, positions = micros(to), read_positions(entries)
    chosen = {name: position for name, position in positions.items() if not series or name in series}
    moved = {name: position.rewound(mark) for name, position in chosen.items()}
    feeds = {ASKED + position.habit.feed for position in chosen.values()}
    changed = _with_positions(entries, positions | moved)
    for key, fields in entries.items():
        if key in feeds or (key.startswith(ASKED) and not series):
            asked = Asked._make(fields)
            changed[key] = list(asked._replace(owed=mark if asked.owed is None else min(asked.owed, mark)))
    return changed


def rewind_cursors(entries: Entries, to: datetime) -> dict[str, Any]:
    """Those of a step's cursors that are times, each at `to` or before."""
    times = {key: mark["time"] for key, mark in entries.items() if isinstance(mark, dict) and "time" in mark}
    return {key: {"time": min(time, micros(to))} for key, time in times.items()}


def retire(entries: Entries, series: Collection[str], retired: bool = True) -> dict[str, Any]:
    positions = read_positions(entries)
    for name in positions.keys() & series:
        positions[name] = Position(positions[name].reached, positions[name].habit._replace(retired=retired))
    return _with_positions(entries, positions)


def _with_positions(entries: Entries, positions: dict[str, Position]) -> dict[str, Any]:
    return {**entries, SERIES: stored_positions(positions)} if positions else dict(entries)
