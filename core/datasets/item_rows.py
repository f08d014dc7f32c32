"""Items as the rows of a table, which is how steps hand them on."""

import json
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pyarrow as pa
from pydantic import AfterValidator, Field

from core.datasets.annotations import ItemReader, annotate
from core.datasets.checklist import updated
from core.datasets.filters import may_select, parse_filter
from core.datasets.items import Item, Lineage, as_metadata, digest_of, files_from_json, files_under
from core.engine.context import StepRun
from core.errors import PipedeckError, explain
from core.models import Settings
from core.tables.table import Shape, Table

COLUMNS = ("name", "path", "metadata", "files", "dataset")
FOUND = "found"
"""The kind of state that has the files at each path that a table named, so that they are read only once."""
_SCHEMA = pa.schema([(name, pa.string()) for name in COLUMNS])
_as_json = json.JSONEncoder(ensure_ascii=False).encode


class ItemAt(NamedTuple):
    item: Item
    origin: int | None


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
    return f"{item.dataset}/{item.name}" if item.dataset else item.lineage.source or item.path


def reader_of(run: StepRun) -> ItemReader:
    return ItemReader(run.assignment.pipeline_id, [node.id for node in run.assignment.nodes], run.node.id)


def save_annotations(run: StepRun, results: Iterable[tuple[Item, Item]]) -> None:
    annotate(run.workspace, reader_of(run), results, run.assignment.run_id, run.state.transaction)


def source_table(items: Sequence[Item], run: StepRun) -> Table:
    """A table of items that enter the run here."""
    return item_table(with_origins(items, run))


def with_origins(items: Sequence[Item], run: StepRun) -> list[ItemAt]:
    return list(map(ItemAt, items, run.origins.numbers([place_of(item) for item in items])))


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


def items_in(table: Table, run: StepRun, rejects: bool = True) -> Iterator[ItemAt]:
    """Each row as an item, with its origin. Columns of the table's own become metadata.

    Rows that only have a `path` are items too. One whose file cannot be read is left out, and rejected
    unless `rejects` is off.
    """
    if not len(table):
        return
    path_column = table.find("path")
    read = partial(_described, cache(run.path)) if holds_items(table) else partial(_found, run)
    for index, (row, origin) in enumerate(zip(table.records(), table.origins.to_pylist(), strict=True)):
        try:
            if not (path := row.pop(path_column)):
                raise PipedeckError("The row has no path.")
            yield ItemAt(read(str(path), row), origin)
        except (OSError, PipedeckError) as error:
            if rejects:
                run.rejects.add(table.slice(index, 1), explain(error).message, retry_next_run=True)


def _described(folder_at: Callable[[str], Path], path: str, row: dict[str, Any]) -> Item:
    name, dataset = row.pop("name"), row.pop("dataset", None)
    try:
        files = files_from_json(json.loads(row.pop("files")))
        metadata = updated(as_metadata({**json.loads(row.pop("metadata", None) or "{}")}), as_metadata(row))
    except (ValueError, TypeError):
        raise PipedeckError("The columns files and metadata are not as a step of items wrote them.") from None
    if not name or any(file.name.startswith("/") or ".." in file.name.split("/") for file in files):
        raise PipedeckError("The item has no name, or a file outside its folder.")
    if len(files) == 1:  # The path is then the file's, which may lie in folders within the item.
        for _ in files[0].name.split("/"):
            path = posixpath.dirname(path)
    # With metadata of the table's own, it is no longer the item that the dataset holds.
    return Item(str(name), folder_at(path), files, metadata, None if row else dataset)


def _found(run: StepRun, written: str, row: dict[str, Any]) -> Item:
    base, path, known = run.path("."), run.path(written), run.state[FOUND]
    name = path.relative_to(base if path.is_relative_to(base) else path.anchor).as_posix()
    stamp = _stamp(path) if path.exists() else None
    seen, folder, files = known.get(str(path), ("", "", []))
    if seen and stamp in (seen, None):  # As with list_files, deleting a file removes nothing.
        return Item(
            name,
            Path(folder),
            files_from_json(files),
            updated({}, as_metadata(row)),
            None,
            Lineage(str(path)),
        )
    item = Item.at(name, path, row)
    known[str(path)] = [stamp, str(item.folder), [list(file) for file in item.files]]
    return item


def _stamp(path: Path) -> str:
    files = [path / name for name in files_under(path)] if path.is_dir() else [path]
    statuses = {str(file): file.stat() for file in files}
    return digest_of(
        {name: (each.st_size, each.st_mtime_ns, each.st_ctime_ns) for name, each in statuses.items()}
    )
