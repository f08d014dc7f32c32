"""Selects items, from datasets or from those at hand, by filter and by path."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pathspec import GitIgnoreSpec
from sqlmodel import Session

from core.datasets.catalog import Holds, find_dataset
from core.datasets.filters import in_dataset
from core.datasets.items import Item, files_from_json
from core.datasets.storage import BATCH, Author, item_values
from core.errors import RequestError
from core.workspace import Workspace
from store import datasets, item_search
from store.item_search import Condition, tests_in


def select(
    workspace: Workspace, condition: Condition | None, paths: Mapping[str, Sequence[str]]
) -> Iterator[list[Item]]:
    """The items that meet a condition now, oldest first, in batches.

    `paths` limits them to certain datasets and, where it lists patterns, to the files that match one.
    """
    searches = [(in_dataset(name, condition), patterns) for name, patterns in paths.items()]
    if condition and not paths:
        searches = [(condition, ())]
    for search, patterns in searches:
        matcher = _path_matcher(patterns)
        with workspace.store.read() as db:
            _require_datasets(db, search)
            ids = item_search.matching_ids(db, search)
        for start in range(0, len(ids), BATCH):
            with workspace.store.read() as db:
                items = load_items(db, workspace.home, search, ids[start : start + BATCH])
            if patterns:
                items = [_on_paths(item, matcher) for item in items]
            yield [item for item in items if item.files]


def _on_paths(item: Item, matcher: GitIgnoreSpec) -> Item:
    return replace(
        item, files=tuple(file for file in item.files if matcher.match_file(item.path_in_dataset(file)))
    )


def _path_matcher(patterns: Sequence[str]) -> GitIgnoreSpec:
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
        # Each has a dataset's number to itself, because names need not be distinct here.
        batch = dict(enumerate(items[start : start + BATCH], 1))
        with item_search.scratch() as db:
            datasets.add_items(
                db, [item_values(number, item, "", now, Author()) for number, item in batch.items()]
            )
            found = item_search.load_matches(db, condition, item_search.matching_ids(db, condition))
            kept = {row.dataset_id: files_from_json(files) for row, _, files in found}
        narrowed += [replace(item, files=kept.get(number, ())) for number, item in batch.items()]
    return narrowed
