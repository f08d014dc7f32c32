"""What a step remembers between runs."""

from collections.abc import Callable, Collection, Iterable, Iterator, MutableMapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

from sqlmodel import Session


class Kind(StrEnum):
    POSITION = "position"
    """The last reading of each series."""
    CURSOR = "cursor"
    """Any other mark of how far a source has been asked."""
    FILE = "file"
    """How far each file was read."""
    INBOX = "inbox"
    """How many pushed messages are kept. It is never set back, as they may not come twice."""
    TYPES = "types"
    COLUMNS = "columns"
    """What each input of a step looked like when it last gave a table."""
    LISTS = "lists"
    """Which of the columns that a step's SQL takes for lists have held any."""
    SPANS = "spans"
    """Which sources have given each series to a union, and for what times."""
    CACHE = "cache"
    """Answers of outside services."""
    ITEM = "item"
    """Items that a step has finished."""
    HISTORY = "history"
    """The files that hold a step's kept rows, or the keys that a target was given."""
    PLACE = "place"
    """How much of the history a target has."""
    REPEAT = "repeat"
    """The windows of a source's history that its targets get again in the next run, as after a rewind."""
    OFFER = "offer"
    """Which version of the steps made each target's old rows, and any replay that is on offer."""
    USUAL = "usual"
    """How many rows the steps before a target usually give, and how full their columns are."""
    SENSORS = "sensors"
    """The latest value and the condition of each of a step's sensors."""
    REPORT = "report"
    """Up to when the sensors' report has been mailed."""
    NUMBERS = "numbers"
    PROBLEM = "problem"
    """What is wrong though no run need fail, by name."""


PIPELINE = ""
"""Stands for the step in the state of the pipeline as a whole."""


PROGRESS = frozenset({Kind.POSITION, Kind.CURSOR, Kind.FILE})
"""What a resync or a backfill leaves alone."""
OF_THE_ENGINE = frozenset(
    {
        Kind.HISTORY,
        Kind.PLACE,
        Kind.REPEAT,
        Kind.OFFER,
        Kind.INBOX,
        Kind.USUAL,
        Kind.SENSORS,
        Kind.REPORT,
        Kind.NUMBERS,
        Kind.PROBLEM,
    }
)
_UNSEEN_IN_PREVIEWS = (PROGRESS | OF_THE_ENGINE) - {Kind.USUAL, Kind.INBOX}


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

    def take(self) -> "Changes":
        taken = Changes(self.entries, self.writes)
        self.entries, self.writes = {}, []
        return taken

    @classmethod
    def joined(cls, parts: Iterable["Changes"]) -> "Changes":
        whole = cls()
        for part in parts:
            whole.add(part)
        return whole


class Entries(MutableMapping[str, Any]):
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


class StateStore(Protocol):
    def load_state(self, step: str, kind: str) -> dict[str, Any]: ...

    def load_kind(self, kind: str) -> dict[str, dict[str, Any]]:
        """By step."""

    def save_state(self, changes: Changes) -> None:
        """Save all or nothing. Raises Stopped if the run may no longer save."""

    def transaction(self) -> AbstractContextManager[Session]:
        """A short write to the store. Raises Stopped if the run may no longer save."""


class StepState:
    """One step's state in one run. A dry run saves nothing, and no run saves the kinds that are `fixed`."""

    def __init__(self, step: str, store: StateStore, is_dry: bool, fixed: Collection[str] = ()) -> None:
        self._step, self._store, self._is_dry, self._fixed = step, store, is_dry, fixed
        self._kinds: dict[str, Entries] = {}
        self._writes: list[Callable[[Session], None]] = []
        self._owners: dict[str, StepState] = {}
        self.transaction = store.transaction

    def share(self, kind: str, owner: "StepState") -> None:
        """This kind is another step's."""
        self._owners[kind] = owner

    def __getitem__(self, kind: str) -> Entries:
        """Changes are saved together with the rows that the step has given, or gives next."""
        if kind in self._owners:
            return self._owners[kind][kind]
        if kind not in self._kinds:
            is_ignored = self._is_dry and kind in _UNSEEN_IN_PREVIEWS
            self._kinds[kind] = Entries({} if is_ignored else self._store.load_state(self._step, kind))
        return self._kinds[kind]

    @contextmanager
    def blank(self, kinds: Collection[str]) -> Iterator[None]:
        """Meanwhile these kinds are empty, and nothing of them is saved."""
        real, fixed = {kind: self[kind] for kind in kinds}, self._fixed
        self._kinds |= {kind: Entries({}) for kind in kinds}
        self._fixed = kinds
        try:
            yield
        finally:
            self._kinds |= real
            self._fixed = fixed

    def on_save(self, write: Callable[[Session], None]) -> None:
        """Write to the store in the transaction that next saves the step's state."""
        if not self._is_dry:
            self._writes.append(write)

    def save_now(self, kind: str) -> None:
        """Save state that is true whether or not any row is delivered."""
        if entries := self._owners.get(kind, self)._changed_entries(kind):
            self._store.save_state(Changes(entries))

    def take_changes(self) -> Changes:
        writes, self._writes = self._writes, []
        return Changes(self._changed_entries(*self._kinds), writes)

    def _changed_entries(self, *kinds: str) -> dict[tuple[str, str, str], Any]:
        return {
            (self._step, kind, key): value
            for kind in kinds
            for key, value in self[kind].take_changes().items()
            if not (self._is_dry or kind in self._fixed)
        }
