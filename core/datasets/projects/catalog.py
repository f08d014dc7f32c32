"""The projects of a workspace: labelled samples in categories, ready to train on."""

from collections.abc import Iterable, Mapping

from sqlmodel import Session

from core.datasets.catalog import check_name
from core.datasets.numbering import as_id, next_id, pick
from core.datasets.projects.split import CATEGORIES
from core.errors import NotFound, suggest
from core.workspace import Workspace
from store import projects
from store.tables.projects import ProjectRow


def find_project(db: Session, name_or_id: str | int) -> ProjectRow:
    known = projects.every(db)
    project = pick(known, name_or_id)
    if project is None:
        hint = suggest(str(name_or_id), (each.name for each in known))
        raise NotFound(f"There is no project {name_or_id}.", hint or "A write_project step makes one.")
    return project


def open_project(workspace: Workspace, name_or_id: str) -> ProjectRow:
    """The project of this name or number, made if it is new."""
    with workspace.store.write() as db:
        known = projects.every(db)
        return pick(known, name_or_id) or projects.add(
            db, as_id(name_or_id) or next_id(known), check_name(name_or_id, "project"), workspace.clock.now()
        )


def count_categories(
    db: Session, project: ProjectRow, revision: int | None = None
) -> dict[str, dict[str, int]]:
    """The number of samples of each label, in each category that has any."""
    counts: dict[str, dict[str, int]] = {category: {} for category in CATEGORIES}
    for category, label, count in projects.count_labels(db, project.id, revision):
        counts[category][label] = count
    return {category: labels for category, labels in counts.items() if labels}


def missing_labels(
    categories: Mapping[str, Mapping[str, int]], expected: Iterable[str]
) -> dict[str, list[str]]:
    """The labels that each category lacks. The `expected` categories count even if they are empty."""
    labels = {label for counts in categories.values() for label in counts}
    shown = (category for category in CATEGORIES if category in {*categories, *expected})
    missing = {category: sorted(labels - set(categories.get(category, ()))) for category in shown}
    return {category: lacking for category, lacking in missing.items() if lacking}


def total(categories: dict[str, dict[str, int]]) -> int:
    return sum(sum(labels.values()) for labels in categories.values())
