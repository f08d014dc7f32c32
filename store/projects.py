"""Queries on projects, their offers, their samples and their snapshots."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from sqlalchemy import String, bindparam, cast, delete, func, insert, or_, update
from sqlmodel import Session, col, select

from store.tables.projects import OfferRow, ProjectRow, SampleRow, SnapshotRow


@dataclass
class SampleOffer:
    """An `OfferRow`, without the cost of a mapped object."""

    sender: str
    item: str
    file: str
    digest: str
    size: int | None
    label: str
    category: str
    by_split: bool
    drawn_under: str | None
    group_name: str | None
    item_metadata: dict[str, str]
    lineage: list[Any] | None
    left_out: str | None
    clash: str | None = None
    run_id: int | None = None
    id: int | None = None


@dataclass
class Sample:
    """A `SampleRow`, likewise."""

    digest: str
    item: str
    file: str
    label: str
    category: str
    group_name: str | None
    item_metadata: dict[str, str]
    lineage: list[Any] | None
    run_id: int | None = field(default=None, compare=False)
    id: int | None = field(default=None, compare=False)


def every(db: Session) -> Sequence[ProjectRow]:
    return db.exec(select(ProjectRow).order_by(col(ProjectRow.id))).all()


def add(db: Session, project_id: int, name: str, now: datetime) -> ProjectRow:
    project = ProjectRow(id=project_id, name=name, created=now)
    db.add(project)
    return project


def by_id(db: Session, project_id: int) -> ProjectRow | None:
    return db.get(ProjectRow, project_id)


def remove(db: Session, project_id: int) -> None:
    for table in (OfferRow, SampleRow, SnapshotRow):
        db.exec(delete(table).where(col(table.project_id) == project_id))
    db.exec(delete(ProjectRow).where(col(ProjectRow.id) == project_id))


def offers(db: Session, project_id: int) -> list[SampleOffer]:
    """Oldest first."""
    query = select(*_columns(OfferRow, SampleOffer)).where(OfferRow.project_id == project_id)
    return [SampleOffer(*row) for row in db.exec(query.order_by(col(OfferRow.id)))]


def save_offers(db: Session, project_id: int, changed: Sequence[SampleOffer]) -> None:
    if known := [vars(offer) for offer in changed if offer.id is not None]:
        db.exec(update(OfferRow), params=known)
    _insert(db, OfferRow, [offer for offer in changed if offer.id is None], project_id=project_id)


def remove_offers(db: Session, gone: Sequence[SampleOffer]) -> None:
    if gone:
        query = delete(OfferRow).where(col(OfferRow.id) == bindparam("id"))
        db.connection().execute(query, [{"id": offer.id} for offer in gone])


def left_out(db: Session, project_id: int, but: Collection[str]) -> list[tuple[str, str]]:
    """Each item that has a file which is not in the project, with the reason, unless that is one of `but`."""
    reason = func.coalesce(OfferRow.left_out, OfferRow.clash)
    query = select(OfferRow.item, reason).where(
        OfferRow.project_id == project_id, reason.is_not(None), reason.not_in(but)
    )
    return sorted((item, str(why)) for item, why in db.exec(query.distinct()))


def samples(db: Session, project_id: int, revision: int | None = None) -> list[Sample]:
    """By default those that it has now."""
    query = select(*_columns(SampleRow, Sample)).where(*_held(project_id, revision))
    return [Sample(*row) for row in db.exec(query)]


def page_of_samples(
    db: Session, project_id: int, words: Sequence[str], limit: int, offset: int
) -> tuple[int, list[Sample]]:
    """How many samples have each word in their label, category, group or item, and a page of them."""
    label, category, item = col(SampleRow.label), col(SampleRow.category), col(SampleRow.item)
    texts = (label, category, item, col(SampleRow.group_name))
    matches = (or_(*(text.icontains(word, autoescape=True) for text in texts)) for word in words)
    wanted = [*_held(project_id), *matches]
    query = select(*_columns(SampleRow, Sample)).where(*wanted).order_by(item, col(SampleRow.file))
    total = db.exec(select(func.count()).select_from(SampleRow).where(*wanted)).one()
    return total, [Sample(*row) for row in db.exec(query.limit(limit).offset(offset))]


def change_samples(
    db: Session, project: ProjectRow, added: Sequence[Sample], ended: Sequence[Sample]
) -> None:
    """As of the project's revision."""
    if ended:
        db.exec(update(SampleRow), params=[{"id": sample.id, "until": project.revision} for sample in ended])
    _insert(db, SampleRow, added, project_id=project.id, since=project.revision)


def count_labels(db: Session, project_id: int, revision: int | None = None) -> Sequence[tuple[str, str, int]]:
    """The number of samples for each category and label."""
    columns = (col(SampleRow.category), col(SampleRow.label))
    query = select(*columns, func.count()).where(*_held(project_id, revision))
    return db.exec(query.group_by(*columns).order_by(*columns)).all()


def sides_of_groups(db: Session, project_id: int, revision: int | None) -> Sequence[tuple[Any, str]]:
    """Each group with each category that it is in."""
    group = col(SampleRow.group_name)
    query = select(group, SampleRow.category).where(*_held(project_id, revision), group.is_not(None))
    return db.exec(query.distinct()).all()


def count_divided_sources(db: Session, project_id: int, revision: int | None) -> int:
    """How many sources have samples in several categories, for lack of a group."""
    lineage = cast(SampleRow.lineage, String)
    has_source = lineage.not_like('["",%')
    divided = (
        select(func.count())
        .select_from(SampleRow)
        .where(*_held(project_id, revision), col(SampleRow.group_name).is_(None), has_source)
        .group_by(lineage)
        .having(func.count(col(SampleRow.category).distinct()) > 1)
    )
    return len(db.exec(divided).all())


def snapshots(db: Session, project_id: int) -> Sequence[SnapshotRow]:
    """Oldest first."""
    query = select(SnapshotRow).where(SnapshotRow.project_id == project_id)
    return db.exec(query.order_by(col(SnapshotRow.revision), col(SnapshotRow.created))).all()


def forget_old_samples(db: Session, project_id: int) -> None:
    """Those that are neither in the project nor in a snapshot of it."""
    holders = select(SnapshotRow.tag).where(
        SnapshotRow.project_id == project_id,
        col(SnapshotRow.revision) >= SampleRow.since,
        col(SnapshotRow.revision) < SampleRow.until,
    )
    ended = col(SampleRow.project_id) == project_id, col(SampleRow.until).is_not(None)
    db.exec(delete(SampleRow).where(*ended, ~holders.exists()))


def needed_digests(db: Session, project_id: int) -> set[str]:
    """The content of every sample, old or present, and of the offers that only a clash keeps out."""
    standing = select(OfferRow.digest).where(
        OfferRow.project_id == project_id, col(OfferRow.left_out).is_(None)
    )
    return {*db.exec(standing), *db.exec(select(SampleRow.digest).where(SampleRow.project_id == project_id))}


def _held(project_id: int, revision: int | None = None) -> list[Any]:
    until = col(SampleRow.until)
    if revision is None:
        return [SampleRow.project_id == project_id, until.is_(None)]
    return [
        SampleRow.project_id == project_id,
        SampleRow.since <= revision,
        or_(until.is_(None), until > revision),
    ]


def _columns(table: Any, record: Any) -> list[Any]:
    return [getattr(table, each.name) for each in fields(record)]


def _insert(db: Session, table: Any, records: Sequence[SampleOffer | Sample], **shared: int) -> None:
    if records:
        rows = [{name: value for name, value in vars(record).items() if name != "id"} for record in records]
        db.connection().execute(insert(table).values(**shared), rows)
