"""Puts items into a dataset, which keeps its own copy of their files, and takes them out."""

import os
import shutil
import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from core.datasets.catalog import dataset_folder
from core.datasets.copies import is_kept, place_files
from core.datasets.items import Item, Lineage, digest_of, files_from_json, in_batches
from core.system.disk import sync_disk
from core.system.privacy import FOLDER_MODE, private_folder
from core.tables.counts import Counts
from core.workspace import Workspace
from store import datasets
from store.tables.datasets import DatasetRow


class Author(NamedTuple):
    """Who puts items in; by default a person."""

    run_id: int | None = None
    pipeline_id: int | None = None
    step: str | None = None
    reworks: bool = False
    """Whether it takes its input from the same dataset, so that what it replaces is still another's."""

    def wrote(self, row: Any) -> bool:
        return row.pipeline_id == self.pipeline_id and row.step in (self.step, None)


def stored_item(row: Any, home: Path) -> Item:
    return Item(
        row.name,
        home / row.folder,
        files_from_json(row.files),
        row.item_metadata,
        None,
        lineage_of(row, home),
    )


def lineage_of(row: Any, home: Path) -> Lineage:
    if row.lineage is None and not is_kept(row.source, home):
        return Lineage(row.source)
    return Lineage.from_json(row.lineage)


def differs(item: Item, row: Any | None) -> bool:
    """An item that is delivered again keeps what blocks have made of it since."""
    if row is None:
        return True
    if (item.files, item.metadata) == (files_from_json(row.files), row.item_metadata):
        return False
    return bool(digest_of(item.files, item.metadata) != row.delivered)


def namesake(item: Item, row: Any, author: Author, pipelines: Mapping[int, str], home: Path) -> str | None:
    """Where the stored item came from, if it is another one that this item must not overwrite.

    Two devices' `001.wav` are two recordings. Originals are told apart by their folder; what a block made has
    none, and is told apart by its pipeline. `pipelines` has the name of each.
    """
    source: str = row.source
    if files_from_json(row.files) == item.files:
        return None
    if not (is_kept(source, home) or is_kept(item.path, home)):
        # A pipeline's folder that is gone is taken to have moved.
        is_other = _is_elsewhere(source, item) and (author.run_id is None or Path(source).parent.is_dir())
        return source if is_other else None
    if row.pipeline_id == author.pipeline_id or author.reworks:
        return None
    if row.pipeline_id in pipelines:
        return f"the pipeline {pipelines[row.pipeline_id]}"
    return source if row.pipeline_id is None and not is_kept(source, home) else None


def _is_elsewhere(source: str, item: Item) -> bool:
    path = Path(source)
    is_within = item.folder.name == item.base_name and path.is_relative_to(item.folder)
    return not (is_within or item.folder in (path, path.parent))


def put_items(workspace: Workspace, dataset: DatasetRow, items: Sequence[Item], author: Author) -> Counts:
    """Add items, or replace those of the same name. They must differ from those, and fit one transaction."""
    # Files first, so that the store never names one that is not there.
    parent = private_folder(dataset_folder(workspace, dataset)).relative_to(workspace.home)
    folders = {item.name: _copy_in(item, workspace.home, parent) for item in items}
    sync_disk(workspace.home / parent)
    now = workspace.clock.now()
    values = [item_values(dataset.id, item, folders[item.name], now, author) for item in items]
    with workspace.store.write() as db:
        known = datasets.items_named(db, dataset.id, folders)
        replaced = [row.folder for row in known.values()]
        datasets.add_items(db, [each for each in values if each["name"] not in known])
        for each in values:
            if row := known.get(each["name"]):
                is_anothers = author.reworks and not author.wrote(row)
                unchanged = (
                    ("created", "source", "pipeline_id", "step", "delivered") if is_anothers else ("created",)
                )
                row.sqlmodel_update(each | {name: getattr(row, name) for name in unchanged})
        datasets.reindex(db, list(known.values()))
    _remove_folders(workspace, replaced)
    return Counts(new=len(items) - len(known), changed=len(known))


def claim_items(workspace: Workspace, dataset: DatasetRow, items: Sequence[Item], author: Author) -> None:
    """For items that are stored as they are: note who gives them now, and what made them."""
    for batch in in_batches(items):
        with workspace.store.write() as db:
            rows = datasets.items_named(db, dataset.id, (item.name for item in batch))
            for item in batch:
                if row := rows.get(item.name):
                    row.pipeline_id, row.step, row.lineage = (
                        author.pipeline_id,
                        author.step,
                        item.lineage.to_json(),
                    )


def take_out(workspace: Workspace, rows: Sequence[Any]) -> None:
    for batch in in_batches(rows):
        with workspace.store.write() as db:
            datasets.remove_items(db, batch)
        _remove_folders(workspace, [row.folder for row in batch])


def _remove_folders(workspace: Workspace, folders: Sequence[str]) -> None:
    for folder in folders:
        shutil.rmtree(workspace.home / folder, ignore_errors=True)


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
        "step": author.step,
        "delivered": digest_of(item.files, item.metadata),
        "source": item.path,
        "lineage": item.lineage.to_json(),
        "folder": folder,
        "files": item.files,
        "item_metadata": item.metadata,
        "annotations": None,
    }
