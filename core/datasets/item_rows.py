"""Items as the rows of a table, which is how steps hand them on."""

import json
import posixpath
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
from pydantic import AfterValidator, Field

from core.datasets.filters import may_select, parse_filter
from core.datasets.items import Item, as_metadata, files_from_json
from core.engine.context import StepRun
from core.engine.settings import Settings
from core.errors import PipedeckError, explain
from core.tables.table import Shape, Table

COLUMNS = ("name", "path", "metadata", "files", "dataset")
_SCHEMA = pa.schema([(name, pa.string()) for name in COLUMNS])
_as_json = json.JSONEncoder(ensure_ascii=False).encode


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


def filters_select(dataset: str, filter: str, path_filters: Collection[PathFilter]) -> bool:
    by_path = any(each.dataset == dataset for each in path_filters)
    return by_path or bool(filter.strip() and may_select(parse_filter(filter), dataset))


def paths_by_dataset(filters: Collection[PathFilter]) -> dict[str, list[str]]:
    return {each.dataset: [one.filter for one in filters if one.dataset == each.dataset] for each in filters}


def holds_items(table: Table) -> bool:
    return {"name", "path", "files"} <= set(table.columns) and pa.types.is_string(table.data["files"].type)


def place_of(item: Item) -> str:
    return f"{item.dataset}/{item.name}" if item.dataset else item.path


def source_table(items: Sequence[Item], run: StepRun) -> Table:
    """A table of items that enter the run here."""
    return item_table(list(zip(items, run.origins.numbers([place_of(item) for item in items]), strict=True)))


def item_table(rows: Collection[tuple[Item, int | None]]) -> Table:
    """A table of these items, each given with its origin."""
    items, origins = [item for item, _ in rows], [origin for _, origin in rows]
    columns = [
        [item.name for item in items],
        [item.path for item in items],
        [_as_json(item.metadata) for item in items],
        [_as_json(item.files) for item in items],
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
    folder_at = cache(run.path)
    for index, (row, origin) in enumerate(zip(table.records(), table.origins.to_pylist(), strict=True)):
        try:
            if not (path := row.pop(path_column)):
                raise PipedeckError("The row has no path.")
            yield read(str(path), row, folder_at), origin
        except (OSError, PipedeckError) as error:
            run.rejects.add(table.slice(index, 1), explain(error).message, retry_next_run=True)


def _described(path: str, row: dict[str, Any], folder_at: Callable[[str], Path]) -> Item:
    name, dataset = row.pop("name"), row.pop("dataset", None)
    try:
        files = files_from_json(json.loads(row.pop("files")))
        metadata = as_metadata({**json.loads(row.pop("metadata", None) or "{}"), **row})
    except (ValueError, TypeError):
        raise PipedeckError("The columns files and metadata are not as a step of items wrote them.") from None
    if not name or any(file.name.startswith("/") or ".." in file.name.split("/") for file in files):
        raise PipedeckError("The item has no name, or a file outside its folder.")
    if len(files) == 1:  # The path is then the file's, which may lie in folders within the item.
        for _ in files[0].name.split("/"):
            path = posixpath.dirname(path)
    # With metadata of the table's own, it is no longer the item that the dataset holds.
    return Item(str(name), folder_at(path), files, metadata, None if row else dataset)


def _found(written: str, row: dict[str, Any], folder_at: Callable[[str], Path]) -> Item:
    base, path = folder_at("."), folder_at(written)
    name = path.relative_to(base if path.is_relative_to(base) else path.anchor)
    return Item.at(name.as_posix(), path, row)
