"""What a block step remembers of each item, and where it keeps the item's output and log."""

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from core.datasets.items import Item, digest_of
from core.workspace import Workspace
from store import state

RESULTS = "result"
"""The kind of state that holds them, by item name."""


@dataclass(frozen=True)
class Result:
    fingerprint: str
    """Of the block and its settings at the time."""
    given: Item
    output: Item | None = None
    error: str | None = None
    wrote_metadata: bool = False
    made_at: float = 0
    size: int = 0
    """Of the item's log, and of the files that the block made."""

    def to_json(self) -> list[Any]:
        return [
            self.fingerprint,
            self.given.to_json(),
            self.output and self.output.to_json(),
            self.error,
            self.wrote_metadata,
            self.made_at,
            self.size,
        ]

    @classmethod
    def from_json(cls, value: list[Any]) -> "Result":
        fingerprint, given, output, *rest = value
        return cls(fingerprint, Item.from_json(given), output and Item.from_json(output), *rest)

    def answers(self, item: Item, fingerprint: str) -> bool:
        same_item = (self.given.files, self.given.metadata) == (item.files, item.metadata)
        return same_item and self.fingerprint == fingerprint and self.error is None

    @property
    def receipt(self) -> str | None:
        """What the step notes once its output is delivered."""
        output = self.output
        return digest_of(output.files, output.metadata) if output and output.files else None

    def is_open(self, fingerprint: str, receipts: Mapping[str, str]) -> bool:
        """Whether an older block made it, or the targets lack it."""
        return self.fingerprint != fingerprint or receipts.get(self.given.name) != self.receipt


def past_retention(results: Iterable[Result], before: datetime, room: int) -> Iterator[Result]:
    for result in sorted(results, key=lambda result: result.made_at, reverse=True):
        room -= result.size
        if room < 0 or result.made_at < before.timestamp():
            yield result


class StepFolder:
    def __init__(self, workspace: Workspace, pipeline_id: int, step: str) -> None:
        root = workspace.blocks_folder(pipeline_id) / digest_of(step)
        self.outputs, self.logs = root / "output", root / "logs"

    def log_of(self, item: str) -> Path:
        return self.logs / f"{digest_of(item)}.log"

    def keep_only(self, results: Collection[Result]) -> None:
        """The rest has expired, was superseded, or was left unfinished by a stopped run."""
        outputs = {result.output.folder.name for result in results if result.output}
        for folder in self.outputs.glob("*"):
            if folder.name not in outputs:
                shutil.rmtree(folder, ignore_errors=True)
        for log in set(self.logs.glob("*")) - {self.log_of(result.given.name) for result in results}:
            log.unlink()


def remove_unused_folders(workspace: Workspace, before: datetime) -> None:
    """The folders of steps that remember nothing, as after their removal, and have made nothing since `before`."""
    for pipeline in workspace.blocks_folder(0).parent.glob("[0-9]*"):
        with workspace.store.read() as db:
            steps = [step for step, kind in state.sizes(db, int(pipeline.name)) if kind == RESULTS]
        used = {StepFolder(workspace, int(pipeline.name), step).outputs for step in steps}
        for outputs in set(pipeline.glob("*/output")) - used:
            if outputs.stat().st_mtime < before.timestamp():
                shutil.rmtree(outputs.parent, ignore_errors=True)
