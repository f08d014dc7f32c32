"""Datasets of rows. Each is one table in an SQLite file of its own, so the store stays small."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from core.connections.sql.reader import read_table
from core.connections.sql.sqlite import SQLite
from core.datasets.catalog import Holds, dataset_folder, find_dataset
from core.tables.table import Shape
from core.workspace import Workspace
from store import datasets
from store.tables.datasets import DatasetRow

TABLE = "rows"


def rows_file(workspace: Workspace, dataset: DatasetRow) -> Path:
    return dataset_folder(workspace, dataset) / "rows.db"


def open_for_writing(workspace: Workspace, dataset: DatasetRow) -> SQLite:
    return SQLite(rows_file(workspace, dataset), create=True, private=True)


def read_rows(
    workspace: Workspace, name: str, limit: int | None = None, offset: int = 0
) -> Iterator[pa.Table]:
    """The rows, in rounds, as they stood when the reading began. By default all of them."""
    with workspace.store.read() as db:
        path = rows_file(workspace, find_dataset(db, name, Holds.ROWS))
    if path.exists():
        with closing(SQLite(path, create=False)) as database:
            yield from read_table(database, TABLE, limit, offset)


def record_shape(workspace: Workspace, dataset: DatasetRow, shape: Shape) -> None:
    with workspace.store.write() as db:
        datasets.describe_rows(db, dataset.id, row_shape=shape.to_json())


def record_count(workspace: Workspace, dataset: DatasetRow) -> None:
    """Kept in the store, so that listing datasets opens none of them."""
    with closing(SQLite(rows_file(workspace, dataset), create=False)) as database:
        table = database.locate(TABLE)
        count = (
            database.execute(f"SELECT count(*) FROM {table}")[0][0] if database.layout(table).columns else 0
        )
    with workspace.store.write() as db:
        datasets.describe_rows(db, dataset.id, row_count=count)
