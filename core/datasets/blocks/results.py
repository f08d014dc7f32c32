"""What a block step remembers of each item, and where it keeps the item's output and log."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.datasets.items import Item, digest_of
from core.workspace import Workspace

RESULTS = "result"
"""The kind of state that holds them, by item name."""


@dataclass(frozen=True)
class Result:
    fingerprint: str
    """Of the block and its settings at the time."""
    given: Item
    output: Item | None = None
    error: str | None = None
    marked: bool = False
    """Whether the block wrote metadata."""

    def to_json(self) -> list[Any]:
        return [
            self.fingerprint,
            self.given.to_json(),
            self.output and self.output.to_json(),
            self.error,
            self.marked,
        ]

    @classmethod
    def from_json(cls, value: list[Any]) -> "Result":
        fingerprint, given, output, error, marked = value
        return cls(fingerprint, Item.from_json(given), output and Item.from_json(output), error, marked)

    def answers(self, item: Item, fingerprint: str) -> bool:
        same_item = (self.given.files, self.given.metadata) == (item.files, item.metadata)
        return same_item and self.fingerprint == fingerprint and self.error is None


class StepFolder:
    def __init__(self, workspace: Workspace, pipeline_id: int, step: str) -> None:
        root = workspace.blocks_folder(pipeline_id) / digest_of(step)
        self.outputs, self.logs = root / "output", root / "logs"

    def log_of(self, item: str) -> Path:
        return self.logs / f"{digest_of(item)}.log"

    def prune(self, results: Iterable[Result]) -> None:
        """Remove the output that has been superseded, or that a stopped run left unfinished."""
        kept = {result.output.folder.name for result in results if result.output}
        for folder in self.outputs.glob("*"):
            if folder.name not in kept:
                shutil.rmtree(folder, ignore_errors=True)
