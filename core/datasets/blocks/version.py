"""A version of a block: its own files, its command and one step's settings."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from core.datasets.items import digest_of
from core.words import listed

VERSIONS = "version"
"""The kind of state that has, by fingerprint, the versions that made a step's results."""


@dataclass(frozen=True)
class BlockVersion:
    files: dict[str, str]
    """The digest of each."""
    command: list[str]
    settings: dict[str, Any]

    @cached_property
    def fingerprint(self) -> str:
        return digest_of(self.to_json())

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def changes_since(self, stored: dict[str, Any] | None) -> str:
        """In words, such as `segment.py changed`."""
        if stored is None:
            return "the block or its settings changed"
        older = BlockVersion(**stored)
        changed = [
            *_differing(older.files, self.files),
            *(["the command"] if older.command != self.command else []),
            *_differing(older.settings, self.settings),
        ]
        return f"{listed(changed)} changed"


def _differing(older: dict[str, Any], newer: dict[str, Any]) -> list[str]:
    return sorted(name for name in older | newer if older.get(name) != newer.get(name))
