"""Puts items into a dataset, which keeps its own copy of their files."""

import os
import shutil
import uuid
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from sqlmodel import Session

from core.datasets.catalog import dataset_folder
from core.datasets.copies import is_kept, place_files
from core.datasets.items import Item, digest_of, files_from_json
from core.system.disk import sync_disk
from core.system.privacy import FOLDER_MODE, private_folder
from core.tables.counts import Counts
from core.workspace import Workspace
from store import datasets, pipelines
from store.tables.datasets import DatasetRow, ItemRow

BATCH = 500
"""Items in one transaction."""


class Author(NamedTuple):
    """Who puts items in; by default a person."""

    run_id: int | None = None
    pipeline_id: int | None = None
    reworks: bool = False
    """Whether it takes its input from the same dataset, so that what it replaces is still another's."""


def put_items(workspace: Workspace, dataset: DatasetRow, items: Sequence[Item], author: Author) -> Counts:
    """Add items, or replace those of the same name. An item with no files takes its namesake out."""
    counts = Counts()
    for start in range(0, len(items), BATCH):
        counts += _put_batch(workspace, dataset, items[start : start + BATCH], author)
    return counts


def namesakes(
    workspace: Workspace, dataset: DatasetRow, items: Sequence[Item], author: Author
) -> dict[int, str]:
    """By index, each item that would overwrite another of its name, with where that one came from.

    Two devices' `001.wav` are two recordings. Originals are told apart by their folder; what a block made has
    none, and is told apart by its pipeline.
    """
    with workspace.store.read() as db:
        rows = datasets.items_named(db, dataset.id, (item.name for item in items))
        ids = {row.pipeline_id for row in rows.values() if row.pipeline_id} - {author.pipeline_id}
        others = {row.id: f"the pipeline {row.name}" for row in pipelines.by_ids(db, list(filter(None, ids)))}
    held = {name: (row.source, files_from_json(row.files), row.pipeline_id) for name, row in rows.items()}
    found, home = {}, workspace.home
    for index, item in enumerate(items):
        source, files, pipeline_id = held.setdefault(item.name, (item.path, item.files, author.pipeline_id))
        if files == item.files:
            continue
        if item.files and not (is_kept(source, home) or is_kept(item.path, home)):
            # A pipeline's folder that is gone is taken to have moved.
            if _is_elsewhere(source, item) and (author.run_id is None or Path(source).parent.is_dir()):
                found[index] = source
        elif pipeline_id != author.pipeline_id and not author.reworks:
            if pipeline_id in others:
                found[index] = others[pipeline_id]
            elif pipeline_id is None and not is_kept(source, home):
                found[index] = source
    return found


def _is_elsewhere(source: str, item: Item) -> bool:
    path = Path(source)
    is_within = item.folder.name == item.base_name and path.is_relative_to(item.folder)
    return not (is_within or item.folder in (path, path.parent))


def _put_batch(workspace: Workspace, dataset: DatasetRow, items: Sequence[Item], author: Author) -> Counts:
    latest = {item.name: item for item in items}
    with workspace.store.read() as db:
        known = datasets.items_named(db, dataset.id, latest)
    differing = [item for item in latest.values() if _differs(item, known.get(item.name))]
    # Files first, so that the store never names one that is not there.
    parent = private_folder(dataset_folder(workspace, dataset)).relative_to(workspace.home)
    folders = {item.name: _copy_in(item, workspace.home, parent) for item in differing if item.files}
    if folders:
        sync_disk(workspace.home / parent)
    with workspace.store.write() as db:
        known = datasets.items_named(db, dataset.id, (item.name for item in differing))
        replaced = [workspace.home / row.folder for row in known.values()]
        now = workspace.clock.now()
        values = [
            item_values(dataset.id, latest[name], folder, now, author) for name, folder in folders.items()
        ]
        unchanged = ("created", "source", "pipeline_id") if author.reworks else ("created",)
        datasets.add_items(db, [each for each in values if each["name"] not in known])
        for each in values:
            if row := known.get(each["name"]):
                row.sqlmodel_update(each | {name: getattr(row, name) for name in unchanged})
        datasets.reindex(db, [row for name, row in known.items() if name in folders])
        datasets.remove_items(db, [row for name, row in known.items() if name not in folders])
    for folder in replaced:
        shutil.rmtree(folder, ignore_errors=True)
    return Counts(new=len(differing) - len(known), changed=len(known), unchanged=len(items) - len(differing))


def _differs(item: Item, row: ItemRow | None) -> bool:
    if row is None:
        return bool(item.files)
    as_stored = digest_of(row.files, row.item_metadata)
    return digest_of(item.files, item.metadata) not in (row.delivered, as_stored)


def _copy_in(item: Item, home: Path, parent: Path) -> str:
    """Gives the item's new folder, which like `parent` is relative to `home`."""
    folder = f"{parent}/{uuid.uuid4().hex}"
    os.mkdir(f"{home}/{folder}", FOLDER_MODE)  # noqa: PTH102
    place_files(item, item.files, f"{home}/{folder}", home)
    return folder


def item_values(dataset_id: int, item: Item, folder: str, now: datetime, author: Author) -> dict[str, Any]:
    return {
        "dataset_id": dataset_id,
        "name": item.name,
        "created": now,
        "file_count": len(item.files),
        "size": sum(file.size for file in item.files),
        "run_id": author.run_id,
        "pipeline_id": author.pipeline_id,
        "delivered": digest_of(item.files, item.metadata),
        "source": item.path,
        "folder": folder,
        "files": item.files,
        "item_metadata": item.metadata,
    }


def stored_rows(db: Session, items: Sequence[Item]) -> dict[str, ItemRow]:
    """The rows, by name, of those items that are in a dataset."""
    rows: dict[str, ItemRow] = {}
    for name in {item.dataset for item in items if item.dataset}:
        if dataset := datasets.named(db, name):
            rows |= datasets.items_named(
                db, dataset.id, (item.name for item in items if item.dataset == name)
            )
    return rows
