"""One invocation's output, without secrets and of a bounded size."""

from collections import deque
from collections.abc import Callable

LONGEST_LOG = 1_000_000
"""Characters kept, besides the last lines."""


class ItemLog:
    def __init__(self, write: Callable[[str], object], scrub: Callable[[str], str]) -> None:
        self._write, self._scrub = write, scrub
        self._room = LONGEST_LOG
        self._tail: deque[str] = deque(maxlen=20)
        self.latest: deque[str] = deque(maxlen=20)
        """The last lines that say anything."""

    def note(self, line: str) -> None:
        self._write(self._scrub(line))

    def add(self, line: str) -> None:
        line = self._scrub(line)
        if line.strip():
            self.latest.append(line.strip()[:300])
        self._room -= len(line) + 1
        if self._room >= 0:
            self._write(line)
        else:
            self._tail.append(line[:2000])

    def close(self) -> None:
        if self._tail:
            self._write("[The output is cut short here.]")
        for line in self._tail:
            self._write(line)

    def explained(self, failure: str) -> str:
        """With the last line that says anything, which is usually why a script failed."""
        return f"{failure}: {self.latest[-1]}" if self.latest else failure
