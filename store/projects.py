"""Queries on projects and their samples."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import func, or_
from sqlmodel import Session, col, select

from store.tables.projects import ProjectRow, SampleRow


def every(db: Session) -> Sequence[ProjectRow]:
    return db.exec(select(ProjectRow).order_by(col(ProjectRow.id))).all()


def add(db: Session, project_id: int, name: str, now: datetime) -> ProjectRow:
    project = ProjectRow(id=project_id, name=name, created=now)
    db.add(project)
    return project


def related_samples(
    db: Session, project_id: int, items: Collection[str], digests: Collection[str]
) -> Sequence[SampleRow]:
    """All that was sent for these items or with this content, oldest first."""
    ids = select(SampleRow.id).where(SampleRow.project_id == project_id)
    related = or_(
        col(SampleRow.id).in_(ids.where(col(SampleRow.item).in_(items))),
        col(SampleRow.id).in_(ids.where(col(SampleRow.digest).in_(digests))),
    )
    return db.exec(select(SampleRow).where(related).order_by(col(SampleRow.id))).all()


def sides_of_groups(db: Session, project_id: int, groups: Collection[str]) -> dict[str | None, str]:
    query = select(SampleRow.group_name, SampleRow.category).where(
        SampleRow.project_id == project_id, col(SampleRow.group_name).in_(groups), SampleRow.by_split
    )
    return dict(db.exec(query.distinct()).all())


def change_samples(db: Session, added: Sequence[SampleRow], removed: Sequence[SampleRow]) -> None:
    for sample in removed:
        db.delete(sample)
    db.add_all(added)


def samples(db: Session, project_id: int) -> Sequence[SampleRow]:
    return db.exec(select(SampleRow).where(_first_of_its_content(project_id))).all()


def count_labels(db: Session, project_id: int) -> Sequence[tuple[str, str, int]]:
    """The number of samples for each category and label."""
    columns = (col(SampleRow.category), col(SampleRow.label))
    query = select(*columns, func.count()).where(_first_of_its_content(project_id))
    return db.exec(query.group_by(*columns).order_by(*columns)).all()


def _first_of_its_content(project_id: int) -> Any:
    firsts = select(func.min(SampleRow.id)).where(SampleRow.project_id == project_id)
    return col(SampleRow.id).in_(firsts.group_by(SampleRow.digest))
