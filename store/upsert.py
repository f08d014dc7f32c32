"""Insert or update by primary key, on either database."""

import importlib
from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlmodel import Session, SQLModel


def upsert(db: Session, model: type[SQLModel], rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        connection = db.connection()
        connection.execute(
            _statement(connection.dialect.name, str(model.__tablename__), tuple(rows[0])), rows
        )


@cache
def _statement(dialect: str, name: str, columns: tuple[str, ...]) -> Any:
    table = SQLModel.metadata.tables[name]
    key = [column.name for column in table.primary_key]
    insert = importlib.import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    if values := {column: insert.excluded[column] for column in columns if column not in key}:
        return insert.on_conflict_do_update(index_elements=key, set_=values)
    return insert.on_conflict_do_nothing(index_elements=key)
