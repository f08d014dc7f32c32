"""Keeps all the rows of one wire until a step is ready for them: in memory while few, then on disk."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from core.system.privacy import private_file, private_folder
from core.tables.schemas import conform, merge_schemas
from core.tables.table import Shape, Table, find_column, match_column

IN_MEMORY_BYTES = 16 * 2**20


class Spool:
    def __init__(self, step: str, folder: Path) -> None:
        self.step = step
        """The id of the step that gave the rows."""
        self.schema = pa.schema([])
        self.shape = Shape()
        self.rows = 0
        self.bytes = 0
        self._folder = folder
        self._parts: list[pa.Table | Path] = []

    @property
    def columns(self) -> list[str]:
        """None at all, if the step before gave no table."""
        return list(self.schema.names)

    @property
    def is_large(self) -> bool:
        return self.bytes > IN_MEMORY_BYTES

    def find(self, names: Iterable[str]) -> list[str]:
        return [find_column(name, self.columns) for name in names]

    def add(self, table: Table) -> None:
        if table.data.schema != self.schema:
            self.schema = merge_schemas(self.schema, table.data.schema)
        self.shape = table.shape
        self.rows += len(table)
        self.bytes += table.data.nbytes
        packed = table.packed() if table.origins.null_count < len(table) else table.data
        self._parts.append(self._saved(packed) if self.is_large else packed)

    def _saved(self, packed: pa.Table) -> Path:
        path = private_file(private_folder(self._folder) / f"{uuid4().hex}.arrow")
        with pa.ipc.new_stream(str(path), packed.schema) as writer:
            writer.write_table(packed)
        return path

    def tables(self) -> Iterator[Table]:
        """The rows in the order of their arrival, all with the same columns."""
        for part in self._parts:
            table = Table.unpack(_load(part), self.shape)
            yield replace(table, data=conform(table.data, self.schema))

    def keep_columns(self, memory: MutableMapping[str, Any]) -> None:
        """Remember the columns or, if no table came, take those of the last run, which later steps may name."""
        if self.columns:
            memory[self.step] = [b64encode(self.schema.serialize()).decode(), self.shape.to_json()]
        elif self.step in memory:
            schema, shape = memory[self.step]
            empty = pa.ipc.read_schema(pa.py_buffer(b64decode(schema))).empty_table()
            self.add(Table.unpack(empty, Shape.from_json(shape)))

    def clear(self) -> None:
        for part in self._parts:
            if isinstance(part, Path):
                part.unlink()
        self._parts.clear()


class RowPicker:
    """Takes a spool's rows by their places, so that a query need not carry the rows along."""

    def __init__(self, rows: Spool) -> None:
        self._unread = rows.tables()
        self._held, self._start = next(self._unread), 0

    def take(self, places: pa.ChunkedArray) -> Table:
        """Places never fall, within one call or between two. A missing place gives a row of missing values."""
        pieces = []
        while (
            beyond := pc.index(pc.greater_equal(places, self._start + len(self._held)), True).as_py()
        ) >= 0:
            pieces.append(self._from_held(places[:beyond]))
            places, self._start = places[beyond:], self._start + len(self._held)
            self._held = next(self._unread)
        return Table.concat([*pieces, self._from_held(places)])

    def _from_held(self, places: pa.ChunkedArray) -> Table:
        return self._held.take(pc.subtract(places, self._start))


def _load(part: pa.Table | Path) -> pa.Table:
    if not isinstance(part, Path):
        return part
    with pa.memory_map(str(part)) as file:  # Mapped, the columns that nobody looks at are never read.
        return pa.ipc.open_stream(file).read_all()


def narrowed(table: Table, names: Sequence[str]) -> Table:
    """These columns alone, with no origins. If one is missing, all stay, so that the error can offer them."""
    found = [match_column(name, table.columns) for name in names]
    if not found or None in found:
        return table
    kept = table.select({name: name for name in table.columns if name in found})
    return Table.unpack(kept.data, kept.shape)
