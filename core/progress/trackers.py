"""The typed owners of a source's progress. Rewinding, duplicating and showing state go through them alone."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Self

from sqlmodel import Session

from core.clock import micros
from core.engine.state import Kind
from core.sensors.series import (
    AHEAD,
    ASKED,
    AWAITED,
    SERIES,
    Asked,
    Position,
    known_series,
    read_positions,
    stored_positions,
)
from core.words import counted
from store import state


@dataclass(frozen=True)
class Tracker:
    """One kind of one step's state. The base class is for kinds that say nothing of progress, such as types."""

    entries: Mapping[str, Any]
    noun: ClassVar[str] = "entry"

    @classmethod
    def load(cls, db: Session, pipeline_id: int, step: str, kind: str) -> "Tracker":
        return TRACKERS.get(kind, cls)(state.load(db, pipeline_id, step, kind))

    def dump(self) -> dict[str, Any]:
        return dict(self.entries)

    def rewound(self, to: datetime, series: Collection[str] = ()) -> Self:
        """So that the next run reads everything since `to` again. Nothing moves forward."""
        return self

    def backtracked(self, to: datetime) -> Self:
        """For a duplicate: rewound only where that can be done by time."""
        return self

    def cleared(self) -> Self:
        """So that the next run reads from the start."""
        return type(self)({})

    def describe(self) -> str:
        return counted(len(self.entries), self.noun)


class SeriesTracker(Tracker):
    """The last reading of each series, and what each device was last asked."""

    @property
    def positions(self) -> dict[str, Position]:
        return read_positions(self.entries)

    def rewound(self, to: datetime, series: Collection[str] = ()) -> Self:
        limit = micros(to)
        chosen = {name: each for name, each in self.positions.items() if not series or name in series}
        entries = self._with({name: position.rewound(limit) for name, position in chosen.items()})
        devices = {ASKED + position.arrivals.device for position in chosen.values()}
        for key, fields in self.entries.items():
            if key in devices or (key.startswith(ASKED) and not series):
                asked = Asked._make(fields)
                entries[key] = list(
                    asked._replace(owed=limit if asked.owed is None else min(asked.owed, limit))
                )
        return type(self)(entries)

    def backtracked(self, to: datetime) -> Self:
        return self.rewound(to)

    def retiring(self, series: Collection[str], retired: bool) -> Self:
        entries = self.dump()
        for key in entries.keys() & {SERIES, AHEAD, AWAITED}:
            positions = read_positions(entries, key)
            for name in positions.keys() & series:
                reached, arrivals = positions[name]
                positions[name] = Position(reached, arrivals._replace(retired=retired))
            entries[key] = stored_positions(positions)
        return type(self)(entries)

    def awaiting(self, silent: Collection[str]) -> Self:
        """Cleared, though these series stay silent."""
        awaited = {name: each for name, each in known_series(self.entries).items() if name in silent}
        return type(self)({AWAITED: stored_positions(awaited)} if awaited else {})

    def describe(self) -> str:
        return counted(len(self.positions), "position")

    def _with(self, changed: dict[str, Position]) -> dict[str, Any]:
        if not changed:
            return self.dump()
        return self.dump() | {SERIES: stored_positions(self.positions | changed)}


class FileTracker(Tracker):
    """How far each file was read, by its path."""

    noun = "file"

    def rewound(self, to: datetime, series: Collection[str] = ()) -> Self:
        """A file is read again from its start, unless its last reading is known to be earlier."""
        limit = micros(to)
        earlier = {
            path: each
            for path, each in self.entries.items()
            if isinstance(each, dict) and each.get("last", limit) < limit
        }
        return type(self)(self.cleared().dump() | earlier)

    def cleared(self) -> Self:
        """Each file keeps its number, by which the history knows what it gave."""
        positions = {path: each for path, each in self.entries.items() if isinstance(each, dict)}
        return type(self)(
            {path: {"file": each["file"]} for path, each in positions.items() if each.get("file")}
        )


class CursorTracker(Tracker):
    """The highest value of each rising column. A time is stored under "time", in microseconds."""

    noun = "cursor"

    def rewound(self, to: datetime, series: Collection[str] = ()) -> Self:
        """A cursor that is not a time starts afresh."""
        return type(self)(dict(self._times_until(to)))

    def backtracked(self, to: datetime) -> Self:
        return type(self)(self.dump() | dict(self._times_until(to)))

    def _times_until(self, to: datetime) -> Iterator[tuple[str, Any]]:
        for key, value in self.entries.items():
            if isinstance(value, dict) and "time" in value:
                yield key, value if value["time"] < micros(to) else {"time": micros(to)}


TRACKERS: dict[str, type[Tracker]] = {
    Kind.POSITION: SeriesTracker,
    Kind.FILE: FileTracker,
    Kind.CURSOR: CursorTracker,
}


def trackers_of(db: Session, pipeline_id: int, kinds: Collection[str] = ()) -> dict[tuple[str, str], Tracker]:
    """By step and kind: those of these kinds, or of all."""
    return {
        (step, kind): Tracker.load(db, pipeline_id, step, kind)
        for step, kind in sorted(state.sizes(db, pipeline_id))
        if kind in kinds or not kinds
    }


def series_trackers(db: Session, pipeline_id: int) -> dict[str, SeriesTracker]:
    """By step."""
    stored = state.of_kind(db, pipeline_id, Kind.POSITION)
    return {step: SeriesTracker(entries) for step, entries in sorted(stored.items())}
