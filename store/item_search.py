"""Finds the items that meet a condition."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import create_engine
from sqlmodel import Session, SQLModel, col, select

from store.item_filters import EACH_FILE, FILE_NAME, Condition, tests_in, to_sql
from store.tables.datasets import DatasetRow, FieldRow, ItemRow


def matching_ids(db: Session, condition: Condition) -> list[int]:
    conditions = _file_holds(condition) if _narrows(condition) else [to_sql(condition)]
    return sorted(set(db.connection().scalars(select(ItemRow.id).where(*conditions)).all()))


def load_matches(
    db: Session, condition: Condition, ids: Sequence[int]
) -> Iterator[tuple[ItemRow, str, list[Any]]]:
    """Each item with its dataset's name, and those of its files that the condition leaves."""
    chosen = col(ItemRow.id).in_(ids)
    kept = None
    if _narrows(condition):
        files = select(ItemRow.id, EACH_FILE.text).where(chosen, *_file_holds(condition))
        kept = set(db.exec(files))
    query = select(ItemRow, DatasetRow.name).outerjoin(DatasetRow).where(chosen).order_by(col(ItemRow.id))
    for item, dataset in db.exec(query):
        yield item, dataset, [file for file in item.files if kept is None or (item.id, file[0]) in kept]


@contextmanager
def scratch() -> Iterator[Session]:
    """Empty item tables in memory, so that items outside any dataset meet the very same filter."""
    engine = create_engine("sqlite://")
    tables = [SQLModel.metadata.tables[str(row.__tablename__)] for row in (DatasetRow, ItemRow, FieldRow)]
    SQLModel.metadata.create_all(engine, tables, checkfirst=False)
    try:
        with Session(engine) as db:
            yield db
    finally:
        engine.dispose()


def _narrows(condition: Condition) -> bool:
    return any(test.field == FILE_NAME for test in tests_in(condition))


def _file_holds(condition: Condition) -> list[Any]:
    return [EACH_FILE.field == FILE_NAME, EACH_FILE.item_id == ItemRow.id, to_sql(condition)]
