"""The numbers of a pipeline's changes and rows. They run across its sources, and are never used again."""

import threading
from collections.abc import Mapping
from typing import Any


class Numbers:
    def __init__(self, stored: Mapping[str, Any]) -> None:
        self.last_change: int = stored.get("change", 0)
        self._next_id: int = stored.get("id", 1)
        self._lock = threading.Lock()

    def change(self) -> int:
        with self._lock:
            self.last_change += 1
            return self.last_change

    def ids(self, count: int) -> int:
        """The first of this many ids."""
        with self._lock:
            self._next_id += count
            return self._next_id - count

    def dump(self) -> dict[str, int]:
        return {"change": self.last_change, "id": self._next_id}
