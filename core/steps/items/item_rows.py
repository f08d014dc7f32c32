"""Items as the rows of a table, which is how steps hand them on."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
from pydantic import AfterValidator, Field

from core.datasets.filters import parse_filter
from core.datasets.items import Item, as_metadata, files_from_json
from core.engine.context import StepRun
from core.engine.step import Settings
from core.engine.table import Shape, Table
from core.errors import PipedeckError, explain

COLUMNS = ("name", "path", "metadata", "files", "dataset")
_SCHEMA = pa.schema([(name, pa.string()) for name in COLUMNS])


def _readable(text: str) -> str:
    try:
        if text.strip():
            parse_filter(text)
    except PipedeckError as error:
        raise ValueError(f"{error.message} {error.hint}") from None
    return text.strip()


Filter = Annotated[str, AfterValidator(_readable)]


class PathFilter(Settings):
    dataset: str = Field(description="The dataset to select from.")
    filter: str = Field(description="A path in it, with wildcards: /raw/*.csv or /sites/**/run-*.")


def paths_by_dataset(filters: Collection[PathFilter]) -> dict[str, list[str]]:
    return {each.dataset: [one.filter for one in filters if one.dataset == each.dataset] for each in filters}


def holds_items(table: Table) -> bool:
    return {"name", "path", "files"} <= set(table.columns) and pa.types.is_string(table.data["files"].type)


def origin_of(item: Item, run: StepRun) -> int:
    return run.origin(f"{item.dataset}/{item.name}" if item.dataset else str(item.path))


def item_table(rows: Collection[tuple[Item, int | None]]) -> Table:
    """A table of these items, each given with its origin."""
    items, origins = [item for item, _ in rows], [origin for _, origin in rows]
    columns = [
        [item.name for item in items],
        [str(item.path) for item in items],
        [json.dumps(item.metadata, ensure_ascii=False) for item in items],
        [json.dumps(item.files, ensure_ascii=False) for item in items],
        [item.dataset for item in items],
    ]
    return Table(pa.table(columns, schema=_SCHEMA), pa.array(origins, pa.int64()), Shape(key=("name",)))


def items_in(table: Table, run: StepRun) -> Iterator[tuple[Item, int | None]]:
    """Each row as an item, with its origin. Columns of the table's own become metadata.

    Rows that only have a `path` are items too. One whose file cannot be read is rejected.
    """
    if not len(table):
        return
    path_column = table.find("path")
    read = _described if holds_items(table) else _found
    for index, (row, origin) in enumerate(zip(table.records(), table.origins.to_pylist(), strict=True)):
        try:
            if not (path := row.pop(path_column)):
                raise PipedeckError("The row has no path.")
            yield read(run.path(str(path)), row, run), origin
        except (OSError, PipedeckError) as error:
            run.reject(table.slice(index, 1), explain(error).message, retry_next_run=True)


def _described(path: Path, row: dict[str, Any], run: StepRun) -> Item:
    name, dataset = row.pop("name"), row.pop("dataset", None)
    try:
        files = files_from_json(json.loads(row.pop("files")))
        metadata = as_metadata({**json.loads(row.pop("metadata", None) or "{}"), **row})
    except (ValueError, TypeError):
        raise PipedeckError("The columns files and metadata are not as a step of items wrote them.") from None
    if not name or any(Path(file.name).is_absolute() or ".." in Path(file.name).parts for file in files):
        raise PipedeckError("The item has no name, or a file outside its folder.")
    folder = path.parents[files[0].name.count("/")] if len(files) == 1 else path
    # With metadata of the table's own, it is no longer the item that the dataset holds.
    return Item(str(name), folder, files, metadata, None if row else dataset)


def _found(path: Path, row: dict[str, Any], run: StepRun) -> Item:
    base = run.path(".")
    name = path.relative_to(base if path.is_relative_to(base) else path.anchor)
    return Item.at(name.as_posix(), path, row)
