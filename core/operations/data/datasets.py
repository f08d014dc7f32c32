"""Looking into datasets, and adding items by hand."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlmodel import Session

from core.activity import Subject, record
from core.datasets import checklist
from core.datasets.catalog import Holds, dataset_folder, find_dataset, open_dataset
from core.datasets.filters import in_dataset, parse_filter
from core.datasets.items import Item, in_batches
from core.datasets.reports import RuleTally
from core.datasets.selection import load_items
from core.datasets.storage import Author, differs, lineage_of, namesake, put_items, take_out
from core.datasets.tallies import count_checklist
from core.errors import Conflict, NotFound, RequestError
from core.operations.data.removing import require_items, require_some, restore
from core.tables.counts import Counts
from core.words import listed
from core.workspace import Workspace
from store import datasets, item_search, pipelines, removals
from store.tables.datasets import DatasetRow

FAILED = "metadata->ei_check = 0"
"""The filter for the items that failed the checklist."""


@dataclass(frozen=True)
class DatasetInfo:
    name: str
    kind: str
    """`items`, `rows`, or `empty` until something is written."""
    count: int
    passed: int
    failed: int
    rules: dict[str, RuleTally]
    created: datetime


@dataclass(frozen=True)
class ItemInfo:
    name: str
    folder: str
    files: list[str]
    size: int
    metadata: dict[str, str]
    failures: dict[str, str]
    """The reason for each rule of the checklist that it failed."""
    source: str | None


@dataclass(frozen=True)
class ItemPage:
    total: int
    items: list[ItemInfo]


def list_datasets(workspace: Workspace) -> list[DatasetInfo]:
    with workspace.store.read() as db:
        return [_info(db, dataset) for dataset in datasets.every(db)]


def get_dataset(workspace: Workspace, name: str) -> DatasetInfo:
    with workspace.store.read() as db:
        return _info(db, find_dataset(db, name))


def find_items(
    workspace: Workspace, name: str, filter: str | None = None, limit: int = 100, offset: int = 0
) -> ItemPage:
    """A page of the dataset's items that meet the filter, oldest first."""
    condition = in_dataset(name, parse_filter(filter) if filter and filter.strip() else None)
    with workspace.store.read() as db:
        find_dataset(db, name, Holds.ITEMS)
        ids = item_search.matching_ids(db, condition)
        items = load_items(db, workspace.home, condition, ids[offset : offset + limit]).values()
    return ItemPage(len(ids), [_item_info(item) for item in items])


def find_rows(workspace: Workspace, name: str, limit: int = 100, offset: int = 0) -> list[dict[str, Any]]:
    """A page of a dataset of rows."""
    from core.datasets.rows import read_rows  # Listing datasets must not load pyarrow.

    return [row for rows in read_rows(workspace, name, limit, offset) for row in rows.to_pylist()]


def add_items(
    workspace: Workspace,
    name: str,
    paths: Sequence[Path],
    metadata: Mapping[str, str] | None = None,
    replace: bool = False,
) -> Counts:
    """Each file or folder becomes one item, under its own name. Adding a path again updates its item."""
    items = [item_at(path, metadata or {}) for path in dict.fromkeys(paths)]
    by_name: dict[str, Item] = {}
    for item in items:
        if (first := by_name.setdefault(item.name, item)).path != item.path:
            message = f"{first.path} and {item.path} would both be the item {item.name}."
            raise RequestError(message, "Add their folders, or use list_files, which keeps paths in names.")
    dataset = open_dataset(workspace, name, Holds.ITEMS)
    with workspace.store.read() as db:
        stored = {
            name: row
            for batch in in_batches(list(by_name))
            for name, row in datasets.items_named(db, dataset.id, batch).items()
        }
        owners = {row.id: row.name for row in pipelines.every(db)}
    due = [item for item in by_name.values() if differs(item, stored.get(item.name))]
    for item in due:
        if (
            not replace
            and item.name in stored
            and (source := namesake(item, stored[item.name], Author(), owners, workspace.home))
        ):
            raise Conflict(
                f"{dataset.name} already has another {item.name}, from {source}.",
                "Rename the new one, or add --replace.",
            )
    with workspace.store.write() as db:
        removals.lift(db, dataset, by_name)
        record(db, workspace, "add items", Subject("dataset", dataset.name), listed(list(by_name)))
    counts = (put_items(workspace, dataset, batch, Author()) for batch in in_batches(due))
    return sum(counts, Counts(unchanged=len(by_name) - len(due)))


def choose_items(workspace: Workspace, name: str, names: Sequence[str], filter: str | None) -> list[str]:
    """These items, and those that meet the filter."""
    with workspace.store.read() as db:
        dataset = find_dataset(db, name, Holds.ITEMS)
        known = {row.id: row.name for row in datasets.items_of(db, dataset.id)}
        met = [] if filter is None else item_search.matching_ids(db, in_dataset(name, parse_filter(filter)))
    require_items(name, names, set(known.values()))
    return require_some({*names, *(known[id] for id in met)})


def remove_items(workspace: Workspace, name: str, names: Sequence[str]) -> int:
    """Pipelines do not put them back, and withdraw in their next run all that came from them."""
    with workspace.store.write() as db:
        dataset = find_dataset(db, name, Holds.ITEMS)
        rows = [
            row for batch in in_batches(names) for row in datasets.items_named(db, dataset.id, batch).values()
        ]
        removals.add(db, dataset, {row.name: lineage_of(row, workspace.home).source for row in rows})
        record(db, workspace, "remove items", Subject("dataset", dataset.name), listed(names))
    take_out(workspace, rows)
    return len(rows)


def removed_items(workspace: Workspace, name: str) -> list[str]:
    with workspace.store.read() as db:
        return sorted(removals.of(db, find_dataset(db, name)))


def restore_items(workspace: Workspace, name: str, names: Sequence[str] = ()) -> list[str]:
    """Let pipelines add removed items again; by default all of them."""
    with workspace.store.write() as db:
        record(db, workspace, "restore items", Subject("dataset", name), listed(names))
        return restore(db, find_dataset(db, name), names)


def remove_dataset(workspace: Workspace, name: str) -> None:
    """A pipeline that feeds it makes it anew, and one that reads it fails until then."""
    with workspace.store.write() as db:
        dataset = find_dataset(db, name)
        restore(db, dataset, ())
        datasets.remove(db, dataset.id)
        record(db, workspace, "remove", Subject("dataset", dataset.name))
    shutil.rmtree(dataset_folder(workspace, dataset), ignore_errors=True)


def item_at(given: Path, metadata: Mapping[str, Any]) -> Item:
    path = Path(os.path.abspath(given))  # noqa: PTH100  A link's own name is the item's name.
    if not (path.is_file() or path.is_dir()):
        raise NotFound(f"There is no file or folder {given}.", "Check the path.")
    item = Item.at(path.name, path, metadata)
    if not item.files:
        raise RequestError(f"The folder {given} holds no file.", "Leave it out.")
    return item


def _info(db: Session, dataset: DatasetRow) -> DatasetInfo:
    tally, rules = count_checklist(db, dataset)
    count = dataset.row_count if dataset.kind == Holds.ROWS else tally.items
    return DatasetInfo(dataset.name, dataset.kind, count, tally.passed, tally.failed, rules, dataset.created)


def _item_info(item: Item) -> ItemInfo:
    names, size = [file.name for file in item.files], sum(file.size for file in item.files)
    return ItemInfo(
        item.name,
        str(item.folder),
        names,
        size,
        item.metadata,
        checklist.failures(item.metadata),
        item.lineage.source or None,
    )
