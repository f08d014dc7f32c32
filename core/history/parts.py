"""What the store lists of the history: its files, and each target's place. Reading this needs no pyarrow."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

from core.clock import micros, moment
from core.tables.window import Window

READ_AT = "_pipedeck_read_at"
"""The column that says when the run began that first read a row, in microseconds."""
ADDED, REVISED = "rows", "revisions"
"""The lists of files that hold a source's rows: as first read, and as corrected or withdrawn later."""
BATCHES = "batches"
SUMMARY = "summary"
ALL_IDS = 2**62
COLUMNS = "columns"
EVICT = "evict"
"""The entry with the last id of the rows that must make room."""
PLACE, FED_BY, AGAIN = "place", "fed by", "again"
"""A target's entries: its place, the steps that keep its rows, and the windows that its next run repeats."""
INCOMPLETE = "incomplete"
"""The problem of a total that reaches back before the history is complete."""
MISSING, MISSING_ROWS = "missing", "missing rows"
"""The list of the rows that a restore or `state clear` took away, and the problem of a period that had some."""
GAPS = "gaps"
"""A target's entry: the stretches of time for which its totals were last held back."""
IS_SUMMED = "is_summed"
"""In a source's summary: whether a total is made from its rows."""
RESTORED, DISPUTED = "restored", "disputed rows"
"""A target's entry after a restore, and the problem of rows that it may have in a later state than the history."""
REPLAY, REREAD = "replay", "reread"


class Restored(NamedTuple):
    at: int
    is_traced: bool
    """Whether the store that was replaced could tell what the history lacks."""
    is_checked: bool = False
    is_known: bool = False
    """Whether that check could read the target, so that all rows but the disputed ones are as the history says."""


@dataclass(frozen=True)
class Part:
    """One immutable Parquet file. Each pair is a lowest and a highest value."""

    name: str
    rows: int
    size: int
    changes: tuple[int, int] = (0, 0)
    ids: tuple[int, int] = (0, 0)
    ranges: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """By column, so that a search can pass the file over. Times are in microseconds."""
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def last_read(self) -> int:
        return int(self.ranges[READ_AT][1])


def parts_in(entries: Mapping[str, Any], kind: str) -> list[Part]:
    """The files of one list, oldest first. A file's name starts with its list's, and sorts by age."""
    return [Part(name, **entries[name]) for name in sorted(entries) if name.startswith(f"{kind}-")]


@dataclass(frozen=True)
class Place:
    """How much of a pipeline's history a target has confirmed."""

    change: int = 0
    """It has every change up to this one."""
    steps: tuple[tuple[int, int], ...] = ()
    """Where a catch-up was cut short: rows up to each id are as of a later change."""
    tables: int = 0
    """The change as of which its old rows have met the tables that they are joined with."""
    clock: int = 0
    """When it was last given the totals and joins that had closed, in microseconds."""

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["change"], tuple(map(tuple, stored["steps"])), stored["tables"], stored["clock"])

    def dump(self) -> dict[str, Any]:
        return {**asdict(self), "steps": list(map(list, self.steps))}

    def at(self, change: int) -> Self:
        return replace(self, change=change, steps=())

    def stepped(self, last_id: int, change: int) -> Self:
        """Once the rows up to this id have been delivered as of this change."""
        return replace(self, steps=((last_id, change), *(step for step in self.steps if step[0] > last_id)))

    def has(self, part: Part) -> bool:
        return part.changes[1] <= self.change

    def has_passed(self, part: Part) -> bool:
        """Whether it has the file's rows, but perhaps for those that clash, which a catch-up gives last."""
        steps = (*self.steps, (ALL_IDS, self.change))
        return any(part.ids[1] <= last_id and part.changes[1] <= change for last_id, change in steps)


def rows_behind(place: Place, feeds: Sequence[Mapping[str, Any]]) -> int:
    """`feeds` has the history entries of each step that feeds the target. No merge spans a place."""

    def lacking(part: Part) -> int:
        is_extra = part.notes.get("is_table") or part.notes.get("is_kept")
        return 0 if place.has_passed(part) or is_extra else part.rows

    def count(*kinds: str) -> int:
        return sum(lacking(part) for entries in feeds for kind in kinds for part in parts_in(entries, kind))

    # Readings that wait in batches are kept for charts too, and there each counts once.
    return count(ADDED, REVISED) or count(BATCHES)


def dump_window(window: Window | None) -> list[Any] | None:
    """None stands for all rows."""
    return [micros(window.since), micros(window.until), list(window.series)] if window else None


def load_window(stored: list[Any] | None) -> Window | None:
    return Window(moment(stored[0]), moment(stored[1]), tuple(stored[2])) if stored else None


def rows_kept(entries: Mapping[str, Any]) -> int:
    return int(entries.get(SUMMARY, {}).get("rows", 0))


def bytes_kept(entries: Mapping[str, Any]) -> int:
    return sum(entries[name]["size"] for name in files_in(entries))


def files_in(entries: Mapping[str, Any]) -> list[str]:
    return [name for name in entries if name.endswith(".parquet")]


def time_span(entries: Mapping[str, Any]) -> tuple[int, int] | None:
    """The first and the last time of a source's rows, if they have a time."""
    time = entries[COLUMNS][1].get("time") if COLUMNS in entries else None
    parts = parts_in(entries, ADDED)
    if not (ends := [end for part in parts if time in part.ranges for end in part.ranges[time]]):
        return None
    return min(ends), max(ends)
