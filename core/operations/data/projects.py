"""Looking into projects, freezing and exporting them, and taking items out."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sqlmodel import Session

from core.activity import Subject, record
from core.datasets.catalog import content_path, project_folder
from core.datasets.filters import parse_filter
from core.datasets.items import Item, ItemFile, Lineage
from core.datasets.projects import snapshots
from core.datasets.projects.catalog import count_categories, find_project, missing_labels, total
from core.datasets.projects.contents import (
    REMOVED,
    WITHDRAWN,
    Contents,
    drop_unused_content,
    project_locked,
    withdraw,
)
from core.datasets.projects.export import export_samples
from core.datasets.projects.placement import place_offers
from core.datasets.projects.snapshots import Difference as Difference
from core.datasets.projects.split import group_key
from core.datasets.removed import with_source
from core.datasets.selection import narrow
from core.operations.data.removing import require_items, require_some, restore
from core.words import counted, listed
from core.workspace import Workspace
from store import projects, removals
from store.projects import SampleOffer
from store.tables.projects import ProjectRow, SnapshotRow

ProjectRef = str | int


@dataclass(frozen=True)
class ProjectInfo:
    id: int
    name: str
    count: int
    categories: dict[str, dict[str, int]]
    """The number of samples of each label, in each category that has any."""
    missing: dict[str, list[str]]
    """The labels that a category lacks."""
    groups: int
    groups_in_two_splits: int
    sources_in_two_splits: int
    """Those whose samples have no group, such as a recording whose segments are in training and in testing."""

    @property
    def splits(self) -> dict[str, dict[str, int]]:
        """The categories, always with training and testing: an empty testing set must not go unseen."""
        splits = {"training": {}, **self.categories}
        splits.setdefault("testing", {})
        return splits

    @property
    def leak(self) -> str | None:
        if not self.sources_in_two_splits:
            return None
        sources = counted(self.sources_in_two_splits, "source")
        return f"{sources} with samples in two splits. `group: name` on write_project brings them together."


@dataclass(frozen=True)
class SampleInfo:
    item: str
    file: str
    label: str
    category: str
    group: str | None
    digest: str
    path: str
    source: str | None
    run: int | None
    blocks: dict[str, str]
    """The version of each."""
    metadata: dict[str, str]


@dataclass(frozen=True)
class SamplePage:
    total: int
    samples: list[SampleInfo]


@dataclass(frozen=True)
class LeftOut:
    item: str
    reason: str


@dataclass(frozen=True)
class SnapshotInfo:
    tag: str
    created: datetime
    count: int
    expires: bool


def list_projects(workspace: Workspace) -> list[ProjectInfo]:
    with workspace.store.read() as db:
        return [_info(db, project) for project in projects.every(db)]


def get_project(workspace: Workspace, project: ProjectRef) -> ProjectInfo:
    with workspace.store.read() as db:
        return _info(db, find_project(db, project))


def find_samples(
    workspace: Workspace, project: ProjectRef, words: Sequence[str] = (), limit: int = 100, offset: int = 0
) -> SamplePage:
    """A page of the samples that have each word in their label, category, group or item."""
    with workspace.store.read() as db:
        row = find_project(db, project)
        count, page = projects.page_of_samples(db, row.id, words, limit, offset)
    found = []
    for each in page:
        lineage, path = Lineage.from_json(each.lineage), content_path(workspace, row.id, each.digest)
        placed = each.item, each.file, each.label, each.category, each.group_name, each.digest, path
        found.append(
            SampleInfo(*placed, lineage.source or None, each.run_id, dict(lineage.blocks), each.item_metadata)
        )
    return SamplePage(count, found)


def left_out_items(workspace: Workspace, project: ProjectRef) -> list[LeftOut]:
    """The items that reach the project's step, and of which some file is no sample."""
    with workspace.store.read() as db:
        return [
            LeftOut(*each) for each in projects.left_out(db, find_project(db, project).id, but=[WITHDRAWN])
        ]


def export_project(
    workspace: Workspace, project: ProjectRef, folder: Path, tag: str | None = None
) -> ProjectInfo:
    """Copy the samples, by default today's, into a new folder, which later runs leave alone."""
    with workspace.store.read() as db:
        row = find_project(db, project)
        snapshot = None if tag is None else snapshots.find_snapshot(db, row, tag)
        info = _info(db, row, snapshot.revision if snapshot else None)
    export_samples(workspace, row, folder, snapshot)
    return info


def snapshot_project(
    workspace: Workspace, project: ProjectRef, tag: str, of: str | None = None
) -> SnapshotInfo:
    """Keep the project for good as it is, or as the snapshot `of` has it."""
    with workspace.store.write() as db:
        row = find_project(db, project)
        snapshot = snapshots.tag_snapshot(db, row, tag, of, workspace.clock.now())
        record(db, workspace, "snapshot", Subject("project", row.name), tag)
        return _snapshot_info(db, snapshot)


def list_snapshots(workspace: Workspace, project: ProjectRef) -> list[SnapshotInfo]:
    """Newest first."""
    with workspace.store.read() as db:
        return [
            _snapshot_info(db, each)
            for each in reversed(projects.snapshots(db, find_project(db, project).id))
        ]


def remove_snapshot(workspace: Workspace, project: ProjectRef, tag: str) -> None:
    row = _found(workspace, project)
    with project_locked(workspace, row.id):
        with workspace.store.write() as db:
            db.delete(snapshots.find_snapshot(db, row, tag))
            record(db, workspace, "remove snapshot", Subject("project", row.name), tag)
        drop_unused_content(workspace, row.id)


def diff_project(
    workspace: Workspace, project: ProjectRef, old_tag: str, new_tag: str | None = None
) -> Difference:
    with workspace.store.read() as db:
        return snapshots.compare(db, find_project(db, project), old_tag, new_tag)


def choose_items(
    workspace: Workspace, project: ProjectRef, names: Sequence[str], filter: str | None
) -> list[str]:
    """These items, and those that meet the filter."""
    row = _found(workspace, project)
    with workspace.store.read() as db:
        named = [
            (name, offer) for name, offer in _named(projects.offers(db, row.id)) if offer.left_out != REMOVED
        ]
    require_items(row.name, names, {each for name, offer in named for each in (name, offer.item)})
    asked = set(names)
    chosen = {name for name, offer in named if name in asked or offer.item in asked}
    if filter is not None:
        met = narrow([_as_item(offer) for _, offer in named], parse_filter(filter), workspace.clock.now())
        chosen |= {name for (name, _), item in zip(named, met, strict=True) if item.files}
    return require_some(chosen)


def remove_items(workspace: Workspace, project: ProjectRef, names: Sequence[str]) -> int:
    """Take out their samples, and give the number. Pipelines do not put them back, and snapshots keep them."""
    row, chosen = _found(workspace, project), set(names)
    with project_locked(workspace, row.id):
        contents = Contents(workspace, row.id)
        named = [(name, offer) for name, offer in _named(contents.offers) if {name, offer.item} & chosen]
        for _, offer in named:
            withdraw(offer, REMOVED)
        placement = place_offers(contents.offers, contents.samples)
        with workspace.store.write() as db:
            removals.add(db, row, {name: _source_of(offer) for name, offer in named})
            contents.save(db, placement)
            record(db, workspace, "remove items", Subject("project", row.name), listed(names))
        drop_unused_content(workspace, row.id)
    return len(contents.samples.keys() - placement.samples.keys())


def restore_items(workspace: Workspace, project: ProjectRef, names: Sequence[str] = ()) -> list[str]:
    """Let pipelines add removed items again; by default all of them."""
    with workspace.store.write() as db:
        row = find_project(db, project)
        record(db, workspace, "restore items", Subject("project", row.name), listed(names))
        return restore(db, row, names)


def remove_project(workspace: Workspace, project: ProjectRef) -> None:
    """With its snapshots. A pipeline that feeds it makes it anew."""
    row = _found(workspace, project)
    with project_locked(workspace, row.id):
        with workspace.store.write() as db:
            restore(db, row, ())
            projects.remove(db, row.id)
            record(db, workspace, "remove", Subject("project", row.name))
        for folder in project_folder(workspace, row.id).iterdir():
            shutil.rmtree(folder)


def _found(workspace: Workspace, project: ProjectRef) -> ProjectRow:
    with workspace.store.read() as db:
        return find_project(db, project)


def _named(offers: Sequence[SampleOffer]) -> list[tuple[str, SampleOffer]]:
    """Those that steps still give, each with a name for its item that no other source's item has."""
    given = [offer for offer in offers if offer.left_out != WITHDRAWN]
    sources = defaultdict(set)
    for offer in given:
        sources[offer.item].add(_source_of(offer))
    return [
        (with_source(offer.item, _source_of(offer)) if len(sources[offer.item]) > 1 else offer.item, offer)
        for offer in given
    ]


def _source_of(offer: SampleOffer) -> str:
    return Lineage.from_json(offer.lineage).source


def _as_item(offer: SampleOffer) -> Item:
    file = ItemFile(offer.file, offer.size or 0, offer.digest)
    return Item(offer.item, Path(), (file,), offer.item_metadata | {"label": offer.label})


def _snapshot_info(db: Session, snapshot: SnapshotRow) -> SnapshotInfo:
    count = sum(count for *_, count in projects.count_labels(db, snapshot.project_id, snapshot.revision))
    return SnapshotInfo(snapshot.tag, snapshot.created, count, snapshot.expires)


def _info(db: Session, project: ProjectRow, revision: int | None = None) -> ProjectInfo:
    categories = count_categories(db, project, revision)
    missing = missing_labels(categories, ("training", "testing"))
    placed = {(group_key(group), side) for group, side in projects.sides_of_groups(db, project.id, revision)}
    sides = Counter(group for group, _ in placed)
    divided = (
        sum(count > 1 for count in sides.values()),
        projects.count_divided_sources(db, project.id, revision),
    )
    return ProjectInfo(project.id, project.name, total(categories), categories, missing, len(sides), *divided)
