"""Finds an item's content in the workspace, for when its source file is deleted or a block's output has expired."""

import shutil
import uuid
from datetime import date
from functools import cached_property
from pathlib import Path

from core.datasets.catalog import content_path
from core.datasets.copies import place
from core.datasets.items import Item, files_from_json
from core.system.privacy import private_folder
from core.workspace import Workspace
from store import datasets, projects


class Recovery:
    def __init__(self, workspace: Workspace, scratch: Path) -> None:
        self._workspace, self._scratch = workspace, scratch

    def copy_of(self, item: Item) -> Path | None:
        """A folder with the item's files, which lasts for this run."""
        copies = {file.name: self._find(file.digest) for file in item.files}
        if not all(copies.values()):
            return None
        folder = self._scratch / uuid.uuid4().hex
        for name, copy in copies.items():
            private_folder((folder / name).parent)
            place(str(copy), f"{folder}/{name}", self._workspace.home)
        return folder

    def _find(self, digest: str) -> str | None:
        places = [
            self._in_datasets.get(digest, ""),
            *(content_path(self._workspace, project, digest) for project in self._project_ids),
        ]
        return next((path for path in places if Path(path).is_file()), None)

    @cached_property
    def _in_datasets(self) -> dict[str, str]:
        found = {path.name: str(path) for path in _set_aside(self._workspace).glob("*/*")}
        with self._workspace.store.read() as db:
            for folder, files in datasets.every_file(db):
                for file in files_from_json(files):
                    found[file.digest] = f"{self._workspace.home}/{folder}/{file.name}"
        return found

    @cached_property
    def _project_ids(self) -> list[int]:
        with self._workspace.store.read() as db:
            return [project.id for project in projects.every(db)]


def set_aside(workspace: Workspace, item: Item) -> None:
    """Keep the last copy of a withdrawn item for a while, so that undoing an edit brings it back."""
    folder = private_folder(_set_aside(workspace) / workspace.clock.now().date().isoformat())
    for file in item.files:
        if Path(item.path_of(file)).exists() and not (folder / file.digest).exists():
            place(item.path_of(file), str(folder / file.digest), workspace.home)


def drop_set_aside(workspace: Workspace, before: date) -> None:
    for folder in _set_aside(workspace).glob("*"):
        if folder.name < before.isoformat():
            shutil.rmtree(folder, ignore_errors=True)


def _set_aside(workspace: Workspace) -> Path:
    return workspace.home / "datasets" / "withdrawn"
