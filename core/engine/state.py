"""What a step remembers between runs."""

from collections.abc import Callable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from sqlmodel import Session


class Kind(StrEnum):
    POSITION = "position"
    """The last reading of each series."""
    CURSOR = "cursor"
    """Any other mark of how far a source has been asked."""
    FILE = "file"
    """How far each file was read."""
    TYPES = "types"
    COLUMNS = "columns"
    """What each input of a step looked like when it last gave a table."""
    SPANS = "spans"
    """Which sources have given each series to a union, and for what times."""
    CACHE = "cache"
    """Answers of outside services."""
    ITEM = "item"
    """Items that a step has finished."""


PROGRESS = frozenset({Kind.POSITION, Kind.CURSOR, Kind.FILE})
"""What a resync or a backfill leaves alone, and a dry run ignores."""


@dataclass
class Changes:
    """What is to be saved in one transaction."""

    entries: dict[tuple[str, str, str], Any] = field(default_factory=dict)
    """New values by step, kind and key. None removes the entry."""
    writes: list[Callable[[Session], None]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.entries or self.writes)

    def add(self, later: "Changes") -> None:
        self.entries.update(later.entries)
        self.writes.extend(later.writes)

    @classmethod
    def joined(cls, parts: Iterable["Changes"]) -> "Changes":
        whole = cls()
        for part in parts:
            whole.add(part)
        return whole


class StepState(MutableMapping[str, Any]):
    """One kind of a step's state, with JSON values. Assign a new value: a change in place is not seen."""

    def __init__(self, entries: dict[str, Any]) -> None:
        self._entries = entries
        self._changes: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if self._entries.get(key) != value:
            self._entries[key] = self._changes[key] = value

    def __delitem__(self, key: str) -> None:
        del self._entries[key]
        self._changes[key] = None

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def take_changes(self) -> dict[str, Any]:
        changes, self._changes = self._changes, {}
        return changes
