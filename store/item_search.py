"""Finds the items that meet a condition. Every value is bound, and no condition is ever NULL."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, String, and_, cast, create_engine, false, not_, or_, true
from sqlalchemy.orm import aliased
from sqlmodel import Session, SQLModel, col, select

from store.tables.datasets import DatasetRow, FieldRow, ItemRow

Value = str | float | datetime
FILE_NAME = "file_name"
# The file under test, in a query that narrows items to some of their files.
_EACH_FILE = aliased(FieldRow)


@dataclass(frozen=True)
class Test:
    """A field compared with values. `in` holds if the field equals any of them; `exists` takes none."""

    field: str
    operator: str
    values: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Combined:
    """`and`, `or`, or `not`, which has one part."""

    operator: str
    parts: tuple["Condition", ...]


Condition = Test | Combined

_COLUMNS: dict[str, Any] = {
    "id": col(ItemRow.id),
    "created": col(ItemRow.created),
    "total_file_count": col(ItemRow.file_count),
    "total_file_size": col(ItemRow.size),
}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def metadata_field(key: str) -> str:
    return "metadata->" + key.replace(".", "_")


def tests_in(condition: Condition) -> Iterator[Test]:
    if isinstance(condition, Test):
        yield condition
    else:
        for part in condition.parts:
            yield from tests_in(part)


def _to_sql(condition: Condition) -> ColumnElement[bool]:
    if isinstance(condition, Test):
        return _test(condition)
    parts = [_to_sql(part) for part in condition.parts]
    if condition.operator == "not":
        return not_(parts[0])
    return and_(true(), *parts) if condition.operator == "and" else or_(false(), *parts)


def _test(test: Test) -> ColumnElement[bool]:
    if test.field in _COLUMNS:
        column = _COLUMNS[test.field]
        return _compare(test, cast(column, String), column)
    if test.field == "name":
        return _compare(test, col(ItemRow.name))
    if test.field == FILE_NAME:
        return _compare(test, col(_EACH_FILE.text))
    if test.field == "dataset":
        datasets = select(col(DatasetRow.id)).where(_compare(test, col(DatasetRow.name)))
        return col(ItemRow.dataset_id).in_(datasets.correlate(None))
    field = FILE_NAME if test.field == "file_names" else test.field
    matches = _compare(test, col(FieldRow.text), col(FieldRow.number))
    holders = select(col(FieldRow.item_id)).where(col(FieldRow.field) == field, matches)
    # Adding zero keeps SQLite from driving the whole query from this list, which is several times slower.
    return (col(ItemRow.id) + 0).in_(holders)


def _compare(test: Test, text: Any, typed: Any = None) -> ColumnElement[bool]:
    """Compare text with `text`, and a number or a time with `typed`."""
    if test.operator == "exists":
        return true()
    if test.operator == "like":
        pattern = str(test.values[0]).replace("\\", "\\\\")
        return and_(text.ilike(pattern, escape="\\"))
    if test.operator == "in":
        words = [value for value in test.values if isinstance(value, str)]
        others = [value for value in test.values if not isinstance(value, str)]
        return or_(*(column.in_(values) for column, values in ((text, words), (typed, others)) if values))
    [value] = test.values
    return and_(_OPERATORS[test.operator](text if isinstance(value, str) else typed, value))


def matching_ids(db: Session, condition: Condition) -> list[int]:
    conditions = _file_holds(condition) if _narrows(condition) else [_to_sql(condition)]
    return sorted(set(db.connection().scalars(select(ItemRow.id).where(*conditions)).all()))


def load_matches(
    db: Session, condition: Condition, ids: Sequence[int]
) -> Iterator[tuple[ItemRow, str, list[Any]]]:
    """Each item with its dataset's name, and those of its files that the condition leaves."""
    chosen = col(ItemRow.id).in_(ids)
    kept = None
    if _narrows(condition):
        files = select(ItemRow.id, _EACH_FILE.text).where(chosen, *_file_holds(condition))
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
    return [_EACH_FILE.field == FILE_NAME, _EACH_FILE.item_id == ItemRow.id, _to_sql(condition)]
