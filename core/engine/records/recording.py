"""Each step's output and rejects, kept in the run's folder as they appear and readable meanwhile."""

import json
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa

from core.secrets.scrubber import Scrubber
from core.system.privacy import private_file
from core.tables.sealing import scrubbed
from core.tables.table import ORIGIN, Shape, Table

REASON = "__reason"
MOST_BYTES = 64 * 2**20
"""Of one step's output. Rows can be whole web pages, so a count alone is no bound."""
_CELLS_WORTH_THREADS = 1_000_000


class Stream(StrEnum):
    OUTPUT = "rows"
    REJECTS = "rejects"
    UNMATCHED = "unmatched"
    """What found no match in a join or a lookup, with the reason."""
    ANSWER = "answer"
    """The first answer that a source got in a preview, in the column `body`."""


def save_table(path: Path, table: Table) -> None:
    """Write under another name first, so that a reader never meets half a file."""
    packed = table.packed().replace_schema_metadata({"shape": json.dumps(table.shape.to_json())})
    options = pa.ipc.IpcWriteOptions(
        compression="lz4", use_threads=len(table) * packed.num_columns > _CELLS_WORTH_THREADS
    )
    unfinished = private_file(path.with_name(path.name + ".part"))
    with unfinished.open("wb") as file, pa.ipc.new_stream(file, packed.schema, options=options) as writer:
        writer.write_table(packed)
    unfinished.replace(path)


def load_table(path: Path) -> Table:
    packed = pa.ipc.open_stream(path.read_bytes()).read_all()
    shape = Shape.from_json(json.loads(packed.schema.metadata[b"shape"]))
    return Table.unpack(packed.replace_schema_metadata(), shape)


class SavedTable:
    """Gives some columns of a saved table without unpacking the others, even once its file is gone."""

    def __init__(self, path: Path) -> None:
        with pa.memory_map(str(path)) as file:
            self._content = file.read_buffer()
        self.names: list[str] = pa.ipc.open_stream(self._content).schema.names

    def columns(self, *names: str) -> pa.Table:
        options = pa.ipc.IpcReadOptions(
            included_fields=[at for at, name in enumerate(self.names) if name in names]
        )
        return pa.ipc.open_stream(self._content, options=options).read_all()


def file_name(step: str) -> str:
    return quote(step, safe="").replace(".", "%2E")


class Recorder:
    """Keeps one stream of one step, up to `most_rows`. None keeps every row."""

    def __init__(
        self, run_folder: Path, step: str, stream: Stream, scrubber: Scrubber, most_rows: int | None = None
    ) -> None:
        self._prefix = run_folder / f"{file_name(step)}.{stream}"
        self._scrubber = scrubber
        self._rows_left = most_rows
        self._bytes_left = MOST_BYTES
        self._parts = 0

    @property
    def has_room(self) -> bool:
        return self._rows_left != 0

    def add(self, table: Table) -> None:
        if not self.has_room:
            return
        if self._rows_left and len(table):
            table = table.slice(0, self._rows_left)
            row_bytes = max(1, table.data.nbytes // max(1, len(table)))
            fitting = table.slice(0, max(0, self._bytes_left) // row_bytes)
            self._rows_left = self._rows_left - len(table) if len(fitting) == len(table) else 0
            self._bytes_left -= row_bytes * len(fitting)
            table = fitting
        if len(table):
            save_table(Path(f"{self._prefix}.{self._parts:06}.arrow"), scrubbed(table, self._scrubber))
            self._parts += 1


def recorded(run_folder: Path, step: str, stream: Stream = Stream.OUTPUT) -> Iterator[Table]:
    return map(load_table, sorted(run_folder.glob(f"{file_name(step)}.{stream}.*.arrow")))


def recorded_columns(run_folder: Path, step: str) -> list[str]:
    """The columns of a step's last recorded rows, or none if it gave no row."""
    parts = sorted(run_folder.glob(f"{file_name(step)}.{Stream.OUTPUT}.*.arrow"))
    return [name for name in SavedTable(parts[-1]).names if name != ORIGIN] if parts else []
