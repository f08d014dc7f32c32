"""Selects items, from datasets or from those at hand, by filter and by path."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec
from sqlmodel import Session

from core.datasets.annotations import ItemReader
from core.datasets.catalog import Holds, find_dataset
from core.datasets.checklist import difference
from core.datasets.filters import in_dataset
from core.datasets.items import Item, files_from_json, in_batches
from core.datasets.storage import Author, item_values, stored_item
from core.errors import RequestError
from core.workspace import Workspace
from store import datasets, item_search
from store.item_search import Condition, metadata_field, tests_in


def select(
    workspace: Workspace,
    condition: Condition | None,
    paths: Mapping[str, Sequence[str]],
    reader: ItemReader | None = None,
) -> Iterator[Item]:
    """The items that meet a condition now, oldest first, as `reader` sees them.

    `paths` limits them to certain datasets and, where it lists patterns, to the files that match one.
    """
    searches = [(in_dataset(name, condition), patterns) for name, patterns in paths.items()]
    if condition and not paths:
        searches = [(condition, ())]
    for search, patterns in searches:
        matcher = _path_matcher(patterns)
        with workspace.store.read() as db:
            _require_datasets(db, search)
            items = _matches(db, workspace.home, search, reader)
        if patterns:
            items = [_on_paths(item, matcher) for item in items]
        yield from (item for item in items if item.files)


def _matches(db: Session, home: Path, condition: Condition, reader: ItemReader | None) -> list[Item]:
    found = load_items(db, home, condition, item_search.matching_ids(db, condition), reader)
    if reader and (disguised := _seen_otherwise(db, condition, reader)):
        # The store searches the metadata with all annotations, so these items are searched in a copy.
        with item_search.scratch() as copy:
            copy.add_all(type(dataset)(**dataset.model_dump()) for dataset in datasets.every(db))
            datasets.add_items(copy, disguised)
            ids = {values["id"] for values in disguised}
            found = {id: item for id, item in found.items() if id not in ids}
            found |= load_items(copy, home, condition, item_search.matching_ids(copy, condition))
    return [found[id] for id in sorted(found)]


def _seen_otherwise(db: Session, condition: Condition, reader: ItemReader) -> list[dict[str, Any]]:
    """The items that the reader sees with other values in a field that the condition tests."""
    tested = {test.field for test in tests_in(condition)}
    if not any(field.startswith(metadata_field("")) for field in tested):
        return []
    seen = ((row, reader.metadata_of(row)) for row in datasets.annotated_by(db, reader.author()))
    return [
        row._asdict() | {"item_metadata": metadata}
        for row, metadata in seen
        if tested.intersection(map(metadata_field, difference(row.item_metadata, metadata)))
    ]


def _on_paths(item: Item, matcher: GitIgnoreSpec) -> Item:
    return replace(
        item, files=tuple(file for file in item.files if matcher.match_file(item.path_in_dataset(file)))
    )


def _path_matcher(patterns: Sequence[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(patterns)
    except ValueError as error:
        raise RequestError(f"{error}.", "A path filter looks like /raw/*.csv or /sites/**/run-*.") from None


def load_items(
    db: Session, home: Path, condition: Condition, ids: Sequence[int], reader: ItemReader | None = None
) -> dict[int, Item]:
    items = {}
    for batch in in_batches(ids):
        for row, dataset, files in item_search.load_matches(db, condition, batch):
            metadata = reader.metadata_of(row) if reader else row.item_metadata
            item = stored_item(row, home)
            items[row.id] = replace(item, files=files_from_json(files), metadata=metadata, dataset=dataset)
    return items


def _require_datasets(db: Session, condition: Condition) -> None:
    """A misspelt dataset must not pass for an empty one."""
    for test in tests_in(condition):
        if test.field == "dataset" and test.operator == "in":
            for name in test.values:
                find_dataset(db, str(name), Holds.ITEMS)


def narrow(items: Sequence[Item], condition: Condition, now: datetime) -> list[Item]:
    """Each item with just the files that the condition leaves: none, if it does not match."""
    tested = {test.field for test in tests_in(condition)}
    # Items that agree in all that the condition tests are tested once.
    keys = [_tested_values(item, tested) for item in items]
    distinct = dict(zip(keys, items, strict=True))
    kept = dict(zip(distinct, _files_left(list(distinct.values()), condition, now), strict=True))
    by_file = item_search.FILE_NAME in tested
    narrowed = []
    for item, key in zip(items, keys, strict=True):
        files = tuple(file for file in item.files if file.name in kept[key] or (kept[key] and not by_file))
        narrowed.append(item if files == item.files else replace(item, files=files))
    return narrowed


def _tested_values(item: Item, tested: set[str]) -> object:
    metadata = tuple(pair for pair in item.metadata.items() if metadata_field(pair[0]) in tested)
    if all(field.startswith(metadata_field("")) for field in tested):
        return metadata, bool(item.files)
    return metadata, item.name, item.files


def _files_left(items: Sequence[Item], condition: Condition, now: datetime) -> Iterator[set[str]]:
    for batch in in_batches(items):
        # Each has a dataset's number to itself, because names need not be distinct here.
        with item_search.scratch() as db:
            datasets.add_items(
                db, [item_values(number, item, "", now, Author()) for number, item in enumerate(batch, 1)]
            )
            found = item_search.load_matches(db, condition, item_search.matching_ids(db, condition))
            kept = {row.dataset_id: {name for name, *_ in files} for row, _, files in found}
        yield from (kept.get(number, set()) for number in range(1, len(batch) + 1))
