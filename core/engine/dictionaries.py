"""What a step that translates through a dictionary lets a person do about its misses."""

from pathlib import Path
from typing import Any


class Translating:
    """A base class of such steps. Each row that they record as unmatched has the missed key as its first column."""

    def add_entry(self, key: str, value: str, folder: Path, zone: str) -> dict[str, Any]:
        """Add it to the dictionary's file, or give the settings that then have to change."""
        raise NotImplementedError
