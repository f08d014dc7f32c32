"""Queries on the items that people have taken out of datasets and projects."""

from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, delete, update
from sqlmodel import Session, col, select

from store.tables.datasets import DatasetRow, RemovalRow
from store.tables.projects import ProjectRow
from store.upsert import upsert

Holder = DatasetRow | ProjectRow


def of(db: Session, holder: Holder) -> dict[str, str]:
    """The source of each item, by its name."""
    query = select(RemovalRow.name, RemovalRow.source).where(
        RemovalRow.holder == holder.__tablename__, RemovalRow.holder_id == holder.id
    )
    return dict(db.exec(query).all())


def add(db: Session, holder: Holder, sources: Mapping[str, str]) -> None:
    key = {"holder": holder.__tablename__, "holder_id": holder.id}
    upsert(db, RemovalRow, [key | {"name": name, "source": source} for name, source in sources.items()])


def follow(db: Session, moves: Mapping[str, str]) -> None:
    """Note the new path of each source that was moved."""
    for source in moves.keys() & set(db.exec(select(RemovalRow.source))):
        db.exec(update(RemovalRow).where(col(RemovalRow.source) == source).values(source=moves[source]))


def lift(db: Session, holder: Holder, names: Collection[str]) -> None:
    if names:
        own = col(RemovalRow.holder) == holder.__tablename__, col(RemovalRow.holder_id) == holder.id
        query = delete(RemovalRow).where(*own, col(RemovalRow.name) == bindparam("name"))
        db.connection().execute(query, [{"name": name} for name in names])
