"""Queries on projects and their samples."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, or_, update
from sqlmodel import Session, col, select

from store.tables.projects import ProjectRow, SampleRow


@dataclass(eq=False)
class Sample:
    """A row of the sample table, without the cost of a mapped object."""

    sender: str
    item: str
    file: str
    digest: str
    label: str
    category: str
    by_split: bool
    group_name: str | None
    item_metadata: dict[str, str]
    id: int | None = None


_COLUMNS = [getattr(SampleRow, field.name) for field in fields(Sample)]


def every(db: Session) -> Sequence[ProjectRow]:
    return db.exec(select(ProjectRow).order_by(col(ProjectRow.id))).all()


def add(db: Session, project_id: int, name: str, now: datetime) -> ProjectRow:
    project = ProjectRow(id=project_id, name=name, created=now)
    db.add(project)
    return project


def related_samples(
    db: Session, project_id: int, items: Collection[str], digests: Collection[str]
) -> list[Sample]:
    """All that was sent for these items or with this content, oldest first."""
    ids = select(SampleRow.id).where(SampleRow.project_id == project_id)
    related = or_(
        col(SampleRow.id).in_(ids.where(col(SampleRow.item).in_(items))),
        col(SampleRow.id).in_(ids.where(col(SampleRow.digest).in_(digests))),
    )
    return _samples_where(db, related)


def _samples_where(db: Session, condition: Any) -> list[Sample]:
    return [Sample(*row) for row in db.exec(select(*_COLUMNS).where(condition).order_by(col(SampleRow.id)))]


def sides_of_groups(db: Session, project_id: int, groups: Collection[str]) -> dict[str | None, str]:
    query = select(SampleRow.group_name, SampleRow.category).where(
        SampleRow.project_id == project_id, col(SampleRow.group_name).in_(groups), SampleRow.by_split
    )
    return dict(db.exec(query.distinct()).all())


def change_samples(
    db: Session,
    project_id: int,
    added: Sequence[Sample],
    revised: Collection[Sample],
    removed: Sequence[Sample],
) -> None:
    if revised:
        db.exec(update(SampleRow), params=[vars(sample) for sample in revised])
    if removed:
        gone = delete(SampleRow).where(col(SampleRow.id) == bindparam("id"))
        db.connection().execute(gone, [{"id": sample.id} for sample in removed])
    if added:
        rows = [{name: value for name, value in vars(sample).items() if name != "id"} for sample in added]
        db.connection().execute(insert(SampleRow).values(project_id=project_id), rows)


def samples(db: Session, project_id: int) -> list[Sample]:
    return _samples_where(db, _first_of_its_content(project_id))


def count_labels(db: Session, project_id: int) -> Sequence[tuple[str, str, int]]:
    """The number of samples for each category and label."""
    columns = (col(SampleRow.category), col(SampleRow.label))
    query = select(*columns, func.count()).where(_first_of_its_content(project_id))
    return db.exec(query.group_by(*columns).order_by(*columns)).all()


def _first_of_its_content(project_id: int) -> Any:
    firsts = select(func.min(SampleRow.id)).where(SampleRow.project_id == project_id)
    return col(SampleRow.id).in_(firsts.group_by(SampleRow.digest))
