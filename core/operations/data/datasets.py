"""Looking into datasets, and adding items by hand."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlmodel import Session

from core.datasets.catalog import Holds, find_dataset, open_dataset
from core.datasets.checklist import count_checklist
from core.datasets.filters import in_dataset, parse_filter
from core.datasets.items import Item
from core.datasets.reports import RuleTally
from core.datasets.selection import load_items
from core.datasets.storage import BATCH, Author, namesakes, put_items
from core.errors import Conflict, NotFound, RequestError
from core.tables.counts import Counts
from core.workspace import Workspace
from store import datasets, item_search
from store.tables.datasets import DatasetRow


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
        page = ids[offset : offset + limit]
        batches = (page[start : start + BATCH] for start in range(0, len(page), BATCH))
        items = [item for batch in batches for item in load_items(db, workspace.home, condition, batch)]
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
    items = [_item_at(path, metadata or {}) for path in dict.fromkeys(paths)]
    by_name: dict[str, Item] = {}
    for item in items:
        if (first := by_name.setdefault(item.name, item)).path != item.path:
            message = f"{first.path} and {item.path} would both be the item {item.name}."
            raise RequestError(message, "Add their folders, or use list_files, which keeps paths in names.")
    dataset = open_dataset(workspace, name, Holds.ITEMS)
    if not replace:
        _refuse_namesakes(workspace, dataset, items)
    return put_items(workspace, dataset, items, Author())


def _item_at(given: Path, metadata: Mapping[str, str]) -> Item:
    path = Path(os.path.abspath(given))  # noqa: PTH100  A link's own name is the item's name.
    if not (path.is_file() or path.is_dir()):
        raise NotFound(f"There is no file or folder {given}.", "Check the path.")
    item = Item.at(path.name, path, metadata)
    if not item.files:
        raise RequestError(f"The folder {given} holds no file.", "Leave it out.")
    return item


def _refuse_namesakes(workspace: Workspace, dataset: DatasetRow, items: Sequence[Item]) -> None:
    for start in range(0, len(items), BATCH):
        if found := namesakes(workspace, dataset, items[start : start + BATCH], Author()):
            index, source = min(found.items())
            raise Conflict(
                f"{dataset.name} already has another {items[start + index].name}, from {source}.",
                "Rename the new one, or add --replace.",
            )


def _info(db: Session, dataset: DatasetRow) -> DatasetInfo:
    tally, rules = count_checklist(db, dataset)
    count = dataset.row_count if dataset.kind == Holds.ROWS else tally.items
    return DatasetInfo(dataset.name, dataset.kind, count, tally.passed, tally.failed, rules, dataset.created)


def _item_info(item: Item) -> ItemInfo:
    names, size = [file.name for file in item.files], sum(file.size for file in item.files)
    return ItemInfo(item.name, str(item.folder), names, size, item.metadata)
