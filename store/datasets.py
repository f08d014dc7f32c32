"""Queries on datasets and their items."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import String, cast, delete, func, insert, update
from sqlmodel import Session, col, select

from store.item_search import FILE_NAME, metadata_field
from store.tables.datasets import DatasetRow, FieldRow, ItemRow

CHECK = "ei_check"


def every(db: Session) -> Sequence[DatasetRow]:
    return db.exec(select(DatasetRow).order_by(DatasetRow.name)).all()


def named(db: Session, name: str) -> DatasetRow | None:
    return db.exec(select(DatasetRow).where(DatasetRow.name == name)).first()


def add(db: Session, name: str, kind: str, now: datetime) -> DatasetRow:
    dataset = DatasetRow(name=name, kind=kind, created=now)
    db.add(dataset)
    db.flush()
    return dataset


def items_named(db: Session, dataset_id: int, names: Iterable[str]) -> dict[str, ItemRow]:
    query = select(ItemRow).where(ItemRow.dataset_id == dataset_id, col(ItemRow.name).in_(list(names)))
    return {item.name: item for item in db.exec(query)}


def items_of(db: Session, dataset_id: int) -> Sequence[Any]:
    """Every item's columns, without the cost of mapped objects."""
    return db.connection().execute(select(ItemRow).where(ItemRow.dataset_id == dataset_id)).all()


def annotated_by(db: Session, author_prefix: str) -> Sequence[Any]:
    """Likewise, the items of any dataset that may have annotations by such an author."""
    is_named = cast(ItemRow.annotations, String).contains(f'"{author_prefix}')
    return db.connection().execute(select(ItemRow).where(is_named)).all()


def items_by_id(db: Session, ids: Sequence[int]) -> Sequence[ItemRow]:
    return db.exec(select(ItemRow).where(col(ItemRow.id).in_(ids))).all()


def every_file(db: Session) -> Sequence[tuple[str, Sequence[Any]]]:
    """The folder and the files of each item of each dataset."""
    return db.exec(select(ItemRow.folder, ItemRow.files)).all()


def remove(db: Session, dataset_id: int) -> None:
    items = select(ItemRow.id).where(ItemRow.dataset_id == dataset_id)
    db.exec(delete(FieldRow).where(col(FieldRow.item_id).in_(items)))
    db.exec(delete(ItemRow).where(col(ItemRow.dataset_id) == dataset_id))
    db.exec(delete(DatasetRow).where(col(DatasetRow.id) == dataset_id))


def add_items(db: Session, items: Sequence[dict[str, Any]]) -> None:
    if items:
        # SQLite before 3.35 has no RETURNING. Writers take turns, so the higher ids are just these items'.
        highest = db.exec(select(func.max(ItemRow.id))).one() or 0
        db.connection().execute(insert(ItemRow), items)
        added = select(ItemRow.id, ItemRow.files, ItemRow.item_metadata).where(col(ItemRow.id) > highest)
        _index(db, db.exec(added).all())


def reindex(db: Session, items: Sequence[ItemRow]) -> None:
    """Bring the fields by which items are found in step with their edited rows."""
    _forget_fields(db, [item.id for item in items])
    _index(db, items)


def _index(db: Session, items: Sequence[Any]) -> None:
    if fields := [field for item in items for field in _fields(item)]:
        db.connection().execute(insert(FieldRow), fields)


def remove_items(db: Session, items: Sequence[ItemRow]) -> None:
    ids = [item.id for item in items]
    _forget_fields(db, ids)
    db.exec(delete(ItemRow).where(col(ItemRow.id).in_(ids)))


def describe_rows(db: Session, dataset_id: int, **facts: Any) -> None:
    db.exec(update(DatasetRow).where(col(DatasetRow.id) == dataset_id).values(**facts))


def count_items(db: Session, dataset_id: int, run_id: int | None = None) -> int:
    return db.exec(select(func.count()).select_from(ItemRow).where(*_scope(dataset_id, run_id))).one()


def count_checks(db: Session, dataset_id: int, run_id: int | None = None) -> dict[tuple[str, bool], int]:
    """How many items passed and failed, by metadata key: `ei_check` and each `ei_check_RULE`."""
    field, number = col(FieldRow.field), col(FieldRow.number)
    prefix = metadata_field(CHECK)
    query = (
        select(field, number, func.count())
        .join(ItemRow)
        .where(field.startswith(prefix, autoescape=True), number.in_((0, 1)), *_scope(dataset_id, run_id))
        .group_by(field, number)
        .order_by(field)
    )
    return {(CHECK + name[len(prefix) :], bool(passed)): count for name, passed, count in db.exec(query)}


def _scope(dataset_id: int, run_id: int | None) -> list[Any]:
    return [ItemRow.dataset_id == dataset_id, *([] if run_id is None else [ItemRow.run_id == run_id])]


def _forget_fields(db: Session, item_ids: list[int]) -> None:
    db.exec(delete(FieldRow).where(col(FieldRow.item_id).in_(item_ids)))


def _fields(item: ItemRow) -> Iterable[Mapping[str, Any]]:
    names = [(FILE_NAME, name, None) for name, *_ in item.files]
    metadata = [(metadata_field(key), text, as_number(text)) for key, text in item.item_metadata.items()]
    for position, (field, text, number) in enumerate([*names, *metadata]):
        yield {"field": field, "item_id": item.id, "position": position, "text": text, "number": number}


def as_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None
