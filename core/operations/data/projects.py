"""Looking into projects, and exporting them."""

from dataclasses import dataclass
from pathlib import Path

from sqlmodel import Session

from core.datasets.export import export_samples
from core.datasets.projects import count_categories, find_project, total
from core.workspace import Workspace
from store import projects
from store.tables.projects import ProjectRow


@dataclass(frozen=True)
class ProjectInfo:
    id: int
    name: str
    count: int
    categories: dict[str, dict[str, int]]
    """The number of samples of each label, in each category that has any."""


def list_projects(workspace: Workspace) -> list[ProjectInfo]:
    with workspace.store.read() as db:
        return [_info(db, project) for project in projects.every(db)]


def get_project(workspace: Workspace, name_or_id: str | int) -> ProjectInfo:
    with workspace.store.read() as db:
        return _info(db, find_project(db, name_or_id))


def export_project(workspace: Workspace, name_or_id: str | int, folder: Path) -> ProjectInfo:
    """Copy the samples into a new folder, which later runs leave alone."""
    with workspace.store.read() as db:
        project = find_project(db, name_or_id)
        info = _info(db, project)
    export_samples(workspace, project, folder)
    return info


def _info(db: Session, project: ProjectRow) -> ProjectInfo:
    categories = count_categories(db, project)
    return ProjectInfo(project.id, project.name, total(categories), categories)
