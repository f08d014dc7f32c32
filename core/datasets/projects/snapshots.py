"""Names for a project as it was. A run that changes it leaves one, which expires; a person's tag stays."""

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from sqlmodel import Session

from core.datasets.catalog import check_name
from core.errors import Conflict, NotFound, suggest
from store import projects
from store.tables.projects import ProjectRow, SnapshotRow

_OF_A_RUN = re.compile(r"run-\d+")


@dataclass(frozen=True)
class Difference:
    """The items of the samples that differ. A sample is known by its content."""

    added: list[str]
    removed: list[str]
    moved: list[str]
    relabelled: list[str]


def find_snapshot(db: Session, project: ProjectRow, tag: str) -> SnapshotRow:
    known = {snapshot.tag: snapshot for snapshot in projects.snapshots(db, project.id)}
    if tag not in known:
        hint = suggest(tag, known) or f"Make one with `pipedeck project snapshot {project.name} TAG`."
        raise NotFound(f"{project.name} has no snapshot {tag}.", hint)
    return known[tag]


def tag_snapshot(db: Session, project: ProjectRow, tag: str, of: str | None, now: datetime) -> SnapshotRow:
    """Of the project as it is, or as the snapshot `of` has it."""
    revision = project.revision if of is None else find_snapshot(db, project, of).revision
    if _OF_A_RUN.fullmatch(check_name(tag, "snapshot")):
        raise Conflict(
            f"Tags such as {tag} are made by runs.", f"To keep that one, choose a tag and add --of {tag}."
        )
    snapshot = db.get(SnapshotRow, (project.id, tag))
    if snapshot is None:
        snapshot = SnapshotRow(project_id=project.id, tag=tag, revision=revision, created=now, expires=False)
        db.add(snapshot)
    elif snapshot.revision != revision:
        raise Conflict(
            f"{project.name} already has a snapshot {tag}, which never changes.", "Choose another tag."
        )
    return snapshot


def snapshot_after_run(db: Session, project: ProjectRow, run_id: int, now: datetime) -> str:
    """The tag for the project as it is. A run that changed nothing names the snapshot of the last one that did."""
    for snapshot in projects.snapshots(db, project.id):
        if snapshot.revision == project.revision and _OF_A_RUN.fullmatch(snapshot.tag):
            return snapshot.tag
    tag = f"run-{run_id}"
    db.merge(
        SnapshotRow(project_id=project.id, tag=tag, revision=project.revision, created=now, expires=True)
    )
    return tag


def expire_snapshots(db: Session, project: ProjectRow, before: datetime) -> bool:
    """Remove those of runs that a later one replaced before this time. Gives whether there were any."""
    passing = [snapshot for snapshot in projects.snapshots(db, project.id) if snapshot.expires]
    expired = [snapshot for snapshot, successor in pairwise(passing) if successor.created < before]
    for snapshot in expired:
        db.delete(snapshot)
    return bool(expired)


def compare(db: Session, project: ProjectRow, old_tag: str, new_tag: str | None) -> Difference:
    """With no `new_tag`, against the project as it is."""
    revisions = (
        None if tag is None else find_snapshot(db, project, tag).revision for tag in (old_tag, new_tag)
    )
    old, new = ({each.digest: each for each in projects.samples(db, project.id, at)} for at in revisions)
    both = [(old[digest], new[digest]) for digest in old.keys() & new.keys()]
    return Difference(
        added=sorted(new[digest].item for digest in new.keys() - old.keys()),
        removed=sorted(old[digest].item for digest in old.keys() - new.keys()),
        moved=sorted(now.item for then, now in both if then.category != now.category),
        relabelled=sorted(now.item for then, now in both if then.label != now.label),
    )
