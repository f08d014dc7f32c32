"""The items that `list_files` has given. Deleting a file removes nothing, so its item is remembered."""

import os
from collections.abc import Collection, MutableMapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from core.datasets.items import Item


class Listed:
    """Keeps the step's entries, by name, in step with one listing. An item that was moved stays, without files."""

    def __init__(
        self,
        entries: MutableMapping[str, Any],
        found: Collection[str],
        vanished: Collection[str],
        is_needed: bool,
    ) -> None:
        """Those that have `vanished` were in the last listing.

        `is_needed` is whether the pipeline keeps items anywhere. If not, a deleted file is forgotten.
        """
        self._entries, self._vanished = entries, vanished
        self._moves: dict[str, str] = {}
        self._deleted: dict[tuple[str, ...], list[Item]] = {}
        self.taken = self.copies = 0
        for name in sorted(entries.keys() - set(found)):
            item = Item.from_json(entries[name])
            is_unmatched = os.path.lexists(item.lineage.source)  # The step's `path` was edited.
            if is_unmatched or not is_needed:
                del entries[name]
            elif item.files:
                self._deleted.setdefault(_content(item), []).append(item)

    @staticmethod
    def items_in(entries: MutableMapping[str, Any]) -> tuple[list[Item], list[Item]]:
        """Those that stand, and those that were moved."""
        items = [Item.from_json(entries[name]) for name in sorted(entries)]
        return [item for item in items if item.files], [item for item in items if not item.files]

    def note(self, item: Item, is_new: bool) -> None:
        """A deleted file whose content comes under a new name was moved, as to the folder of another label."""
        content = _content(item)
        if is_new:
            self.taken += 1
            if item.name not in self._entries and self._deleted.get(content):
                twins = self._deleted[content]
                moved = max(
                    twins, key=lambda twin: (twin.name in self._vanished, twin.metadata == item.metadata)
                )
                twins.remove(moved)
                self._moves[moved.lineage.source] = item.lineage.source
                self._entries[moved.name] = replace(moved, files=(), metadata={}).to_json()
            elif self._first_with.setdefault(content, item.name) != item.name:
                self.copies += 1
        self._entries[item.name] = item.to_json()

    def take_moves(self) -> dict[str, str]:
        """The new path of each file that was found to have moved since this was last asked, by its old one."""
        moves, self._moves = self._moves, {}
        return moves

    @cached_property
    def _first_with(self) -> dict[tuple[str, ...], str]:
        return {_content(item): item.name for item in map(Item.from_json, self._entries.values())}


def _content(item: Item) -> tuple[str, ...]:
    return tuple(file.digest for file in item.files)
