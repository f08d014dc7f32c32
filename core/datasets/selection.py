"""Selects items, from datasets or from those at hand, by filter and by path."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pathspec import GitIgnoreSpec
from sqlmodel import Session

from core.datasets.catalog import Holds, find_dataset
from core.datasets.items import Item, files_from_json
from core.datasets.storage import BATCH, fill_row, new_row
from core.errors import RequestError
from core.workspace import Workspace
from store import datasets, item_search
from store.item_filters import Condition, tests_in
from store.tables.datasets import DatasetRow


class Selection:
    """The items of the workspace's datasets that meet a condition now, oldest first."""

    def __init__(self, workspace: Workspace, condition: Condition, paths: Sequence[str] = ()) -> None:
        self._workspace, self._condition = workspace, condition
        self._paths = path_matcher(paths) if paths else None
        with workspace.store.read() as db:
            _require_datasets(db, condition)
            self._ids = item_search.matching_ids(db, condition)

    def __len__(self) -> int:
        """The number of items, before any path filter."""
        return len(self._ids)

    def batches(self) -> Iterator[list[Item]]:
        for start in range(0, len(self._ids), BATCH):
            with self._workspace.store.read() as db:
                items = load_items(
                    db, self._workspace.home, self._condition, self._ids[start : start + BATCH]
                )
            yield [item for item in map(self._on_paths, items) if item.files]

    def _on_paths(self, item: Item) -> Item:
        if self._paths is None:
            return item
        kept = tuple(file for file in item.files if self._paths.match_file(item.path_in_dataset(file)))
        return replace(item, files=kept)


def path_matcher(patterns: Sequence[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(patterns)
    except ValueError as error:
        raise RequestError(f"{error}.", "A path filter looks like /raw/*.csv or /sites/**/run-*.") from None


def load_items(db: Session, home: Path, condition: Condition, ids: Sequence[int]) -> list[Item]:
    return [
        Item(row.name, home / row.folder, files_from_json(files), row.item_metadata, dataset)
        for row, dataset, files in item_search.load_matches(db, condition, ids)
    ]


def _require_datasets(db: Session, condition: Condition) -> None:
    """A misspelt dataset must not pass for an empty one."""
    for test in tests_in(condition):
        if test.field == "dataset" and test.operator == "in":
            for name in test.values:
                find_dataset(db, str(name), Holds.ITEMS)


def narrow(items: Sequence[Item], condition: Condition, now: datetime) -> list[Item]:
    """Each item with just the files that the condition leaves: none, if it does not match."""
    narrowed = []
    for start in range(0, len(items), BATCH):
        batch = items[start : start + BATCH]
        with item_search.scratch() as db:
            # A dataset for each item, because names need not be distinct here.
            rows = []
            for number, item in enumerate(batch, 1):
                db.add(DatasetRow(id=number, name=str(number), kind=Holds.ITEMS, created=now))
                rows.append(fill_row(new_row(number, item.name, now), item, Path(), None))
            datasets.save_items(db, rows)
            found = item_search.load_matches(db, condition, item_search.matching_ids(db, condition))
            kept = {row.dataset_id: files_from_json(files) for row, _, files in found}
        narrowed += [replace(item, files=kept.get(number, ())) for number, item in enumerate(batch, 1)]
    return narrowed
