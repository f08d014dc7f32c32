"""Writes a project as ordinary folders, in the layout that Edge Impulse exports and imports."""

import json
import re
import shutil
from pathlib import Path, PurePosixPath
from typing import Any

from core.datasets.catalog import content_path
from core.datasets.items import Lineage
from core.errors import Conflict
from core.workspace import Workspace
from store import projects
from store.projects import Sample
from store.tables.projects import ProjectRow, SnapshotRow

LABELS, MANIFEST = "info.labels", "manifest.json"


def export_samples(
    workspace: Workspace, project: ProjectRow, folder: Path, snapshot: SnapshotRow | None
) -> None:
    """A snapshot also gets a manifest, which says where each sample came from."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Conflict(
            f"{folder} is not an empty folder.", "Export to a new one, so that no old sample mixes in."
        )
    with workspace.store.read() as db:
        samples = projects.samples(db, project.id, snapshot.revision if snapshot else None)
    everything, traced = [], []
    for category in sorted({"training", "testing", *(sample.category for sample in samples)}):
        named = {_file_name(sample): sample for sample in samples if sample.category == category}
        (folder / category).mkdir(parents=True)
        for name, sample in named.items():
            shutil.copyfile(content_path(workspace, project.id, sample.digest), folder / category / name)
        entries = [_entry(name, named[name]) for name in sorted(named)]
        _write_labels(folder / category, entries)
        everything += [entry | {"path": f"{category}/{entry['path']}"} for entry in entries]
        traced += [_trace(f"{category}/{name}", named[name]) for name in sorted(named)]
    if snapshot:
        about = {"project": project.name, "tag": snapshot.tag, "created": snapshot.created.isoformat()}
        (folder / MANIFEST).write_text(json.dumps(about | {"samples": traced}, indent=2) + "\n")
    # Last, so that an export without it is known to be unfinished.
    _write_labels(folder, everything)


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


def _trace(path: str, sample: Sample) -> dict[str, Any]:
    lineage = Lineage.from_json(sample.lineage)
    return {
        "path": path,
        "digest": sample.digest,
        "label": sample.label,
        "split": sample.category,
        "group": sample.group_name,
        "item": sample.item,
        "source": lineage.source or None,
        "run": sample.run_id,
        "blocks": [{"name": name, "version": version} for name, version in lineage.blocks],
    }


def _write_labels(folder: Path, entries: list[dict[str, Any]]) -> None:
    (folder / LABELS).write_text(json.dumps({"version": 1, "files": entries}, indent=2) + "\n")
