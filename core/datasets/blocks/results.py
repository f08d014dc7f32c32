"""What a block step remembers of each item, and where it keeps the item's output and log."""

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from core.datasets.blocks.invocation import Invocation
from core.datasets.checklist import difference, updated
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
    place: tuple[str, int] | None = None
    """The item's origin, and its line there."""
    is_withdrawn: bool = False
    """Whether the step no longer gets the item."""
    is_written_through: bool = False
    """Whether 0.1 made it, and wrote the block's metadata straight into the item of a dataset."""

    def to_json(self) -> list[Any]:
        return [
            self.fingerprint,
            self.given.to_json(),
            self.output and self.output.to_json(),
            self.error,
            self.wrote_metadata,
            self.made_at,
            self.size,
            self.place and list(self.place),
            self.is_withdrawn,
            self.is_written_through,
        ]

    @classmethod
    def from_json(cls, value: list[Any]) -> "Result":
        fingerprint, given, output, error, wrote_metadata, made_at, size, *later = value
        place, is_withdrawn, is_written_through = later or (None, False, wrote_metadata)
        items = Item.from_json(given), output and Item.from_json(output)
        place = place and tuple(place)
        return cls(
            fingerprint, *items, error, wrote_metadata, made_at, size, place, is_withdrawn, is_written_through
        )

    @property
    def version(self) -> str:
        return self.fingerprint[:12]

    def answers(self, item: Item, invocation: Invocation) -> bool:
        """Whether running the block on this item would give the same."""
        if self.error or (self.given.files, self.fingerprint) != (item.files, invocation.version.fingerprint):
            return False
        return self.given.metadata == item.metadata or not (invocation.gets_metadata or self.wrote_metadata)

    def for_item(self, item: Item) -> "Result":
        """The same work, for an item with the same files."""
        assert self.output
        output = item if self.output.folder == self.given.folder else self.output
        metadata = self.output.metadata
        if item.metadata != self.given.metadata:
            metadata = updated(item.metadata, difference(self.given.metadata, metadata))
        output = replace(output, metadata=metadata)
        return replace(self, given=item, output=output, is_withdrawn=False, is_written_through=False)

    @property
    def receipt(self) -> str | None:
        """What the step notes once its output is delivered."""
        output = self.output
        return digest_of(output.files, output.metadata) if output and output.files else None


def results_in(stored: Mapping[str, Any], invocation: Invocation) -> dict[str, Result]:
    """Those that 0.1 made with the same block count as made by today's version."""
    results = {name: Result.from_json(value) for name, value in stored.items()}
    for name, result in results.items():
        if result.place is None and result.fingerprint == invocation.released_fingerprint:
            results[name] = replace(result, fingerprint=invocation.version.fingerprint)
    return results


def past_retention(results: Iterable[Result], before: datetime, room: int) -> Iterator[Result]:
    for result in sorted(results, key=lambda result: result.made_at, reverse=True):
        room -= result.size
        if room < 0 or result.made_at < before.timestamp():
            yield result


class StepFolder:
    def __init__(self, root: Path) -> None:
        self.outputs, self.logs = root / "output", root / "logs"

    @classmethod
    def of(cls, workspace: Workspace, pipeline_id: int, step: str) -> "StepFolder":
        return cls(workspace.blocks_folder(pipeline_id) / digest_of(step))

    def log_of(self, item: str) -> Path:
        return self.logs / f"{digest_of(item)}.log"

    def keep_only(self, results: Collection[Result]) -> None:
        """The rest has expired, was superseded, or was left unfinished by a stopped run."""
        outputs = {result.output.folder.name for result in results if result.output}
        for folder in self.outputs.glob("*"):
            if folder.name not in outputs:
                shutil.rmtree(folder, ignore_errors=True)
        logs = {self.log_of(result.given.name).name for result in results}
        for log in self.logs.glob("*"):
            if log.name not in logs:
                log.unlink()


def remove_unused_folders(workspace: Workspace, before: datetime) -> None:
    """The folders of steps that remember nothing, as after their removal, and have made nothing since `before`."""
    for pipeline in workspace.blocks_folder(0).parent.glob("[0-9]*"):
        with workspace.store.read() as db:
            steps = [step for step, kind in state.sizes(db, int(pipeline.name)) if kind == RESULTS]
        used = {StepFolder.of(workspace, int(pipeline.name), step).outputs for step in steps}
        for outputs in set(pipeline.glob("*/output")) - used:
            if outputs.stat().st_mtime < before.timestamp():
                shutil.rmtree(outputs.parent, ignore_errors=True)
