"""The datasets of a workspace, by name, and where they and the projects keep their files."""

from enum import StrEnum
from pathlib import Path

from sqlmodel import Session

from core.errors import Conflict, NotFound, RequestError, suggest
from core.workspace import Workspace
from store import datasets
from store.tables.datasets import DatasetRow

LONGEST_NAME = 200


class Holds(StrEnum):
    ITEMS = "items"
    ROWS = "rows"
    NOTHING = "empty"
    """What it is to hold is settled by the first thing that is written."""


def find_dataset(db: Session, name: str, holds: Holds | None = None) -> DatasetRow:
    dataset = datasets.named(db, check_name(name, "dataset"))
    if dataset is None:
        hint = suggest(name, (known.name for known in datasets.every(db)))
        raise NotFound(f"There is no dataset {name}.", hint or "Make it with write_dataset or `dataset add`.")
    if holds and dataset.kind not in (holds, Holds.NOTHING):
        raise Conflict(f"The dataset {name} holds {dataset.kind}, not {holds}.", "Use another dataset.")
    return dataset


def open_dataset(workspace: Workspace, name: str, holds: Holds | None = None) -> DatasetRow:
    """The dataset of this name, made if it is new."""
    with workspace.store.write() as db:
        if datasets.named(db, check_name(name, "dataset")) is None:
            datasets.add(db, name, Holds.NOTHING, workspace.clock.now())
        dataset = find_dataset(db, name, holds)
        dataset.kind = holds or dataset.kind
        return dataset


def dataset_folder(workspace: Workspace, dataset: DatasetRow) -> Path:
    return workspace.home / "datasets" / str(dataset.id)


def project_folder(workspace: Workspace, project_id: int) -> Path:
    return workspace.home / "projects" / str(project_id)


def content_path(workspace: Workspace, project_id: int, digest: str) -> str:
    return f"{workspace.home}/projects/{project_id}/{digest[:2]}/{digest}"


def check_name(name: str, of: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        raise RequestError(
            f"{name[:LONGEST_NAME]!r} cannot name a {of}.",
            f"Use one line of up to {LONGEST_NAME} characters.",
        )
    return name
