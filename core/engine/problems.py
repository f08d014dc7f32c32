"""What a step finds wrong though no run need fail. Each stands until the step clears it, or a person dismisses it."""

from collections.abc import Callable
from datetime import datetime

from core.engine.state import Changes, Entries, Kind


class Problems:
    """One step's problems, by name. In a hint, NAME stands for the pipeline's name."""

    def __init__(
        self,
        step: str,
        entries: Entries,
        now: Callable[[], datetime],
        warn: Callable[[str], None],
        scrub: Callable[[str], str],
    ) -> None:
        self._step, self._entries, self._now, self._warn, self._scrub = step, entries, now, warn, scrub

    def report(self, name: str, message: str, hint: str = "", count: int = 0) -> None:
        known = self._entries.get(name, {})
        if known.get("message") != (message := self._scrub(message)):
            self._warn(message)
        since = known.get("since") or self._now().isoformat()
        self._entries[name] = {"message": message, "hint": hint, "count": count, "since": since}

    def clear(self, name: str) -> None:
        self._entries.pop(name, None)

    def has(self, name: str) -> bool:
        return name in self._entries

    def count(self, name: str) -> int:
        return int(self._entries.get(name, {}).get("count", 0))

    def take_changes(self) -> Changes:
        changes = self._entries.take_changes()
        return Changes({(self._step, Kind.PROBLEM, name): value for name, value in changes.items()})
