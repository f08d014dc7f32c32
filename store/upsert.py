"""Insert or update by primary key, on either database."""

import importlib
from collections.abc import Sequence
from typing import Any

from sqlmodel import Session, SQLModel


def upsert(db: Session, model: type[SQLModel], rows: Sequence[dict[str, Any]]) -> None:
    if not rows:
        return
    connection = db.connection()
    table = SQLModel.metadata.tables[str(model.__tablename__)]
    key = [column.name for column in table.primary_key]
    insert = importlib.import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)
    values = {name: insert.excluded[name] for name in rows[0] if name not in key}
    statement = (
        insert.on_conflict_do_update(index_elements=key, set_=values)
        if values
        else insert.on_conflict_do_nothing(index_elements=key)
    )
    connection.execute(statement, rows)
