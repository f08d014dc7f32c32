"""Writes a project as ordinary folders, in the layout that Edge Impulse exports and imports."""

import json
import re
import shutil
from pathlib import Path, PurePosixPath
from typing import Any

from core.datasets.projects import sample_path
from core.errors import Conflict
from core.workspace import Workspace
from store import projects
from store.projects import Sample
from store.tables.projects import ProjectRow

MANIFEST = "info.labels"


def export_samples(workspace: Workspace, project: ProjectRow, folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Conflict(
            f"{folder} is not an empty folder.", "Export to a new one, so that no old sample mixes in."
        )
    with workspace.store.read() as db:
        samples = projects.samples(db, project.id)
    everything = []
    for category in sorted({"training", "testing", *(sample.category for sample in samples)}):
        named = {_file_name(sample): sample for sample in samples if sample.category == category}
        (folder / category).mkdir(parents=True)
        for name, sample in named.items():
            shutil.copyfile(sample_path(workspace, project, sample.digest), folder / category / name)
        entries = [_entry(name, named[name]) for name in sorted(named)]
        _write_manifest(folder / category, entries)
        everything += [entry | {"path": f"{category}/{entry['path']}"} for entry in entries]
    # Last, so that an export without it is known to be unfinished.
    _write_manifest(folder, everything)


def _file_name(sample: Sample) -> str:
    """The label comes first, because tools that ignore the manifest read it from there."""
    file = PurePosixPath(sample.file)
    parts = [sample.label or "unlabeled", file.stem, sample.digest[:12], file.suffix[1:]]
    safe = (re.sub(r"[^\w -]", "_", part).encode()[:70].decode(errors="ignore") for part in parts if part)
    return ".".join(safe)


def _entry(path: str, sample: Sample) -> dict[str, Any]:
    return {
        "path": path,
        "name": PurePosixPath(sample.file).stem,
        "category": sample.category,
        "label": {"type": "label", "label": sample.label} if sample.label else {"type": "unlabeled"},
        "metadata": sample.item_metadata,
        "boundingBoxes": [],
    }


def _write_manifest(folder: Path, entries: list[dict[str, Any]]) -> None:
    (folder / MANIFEST).write_text(json.dumps({"version": 1, "files": entries}, indent=2) + "\n")
