"""What a file format must do, and how any file is put in place."""

import fcntl
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.table import fold
from core.errors import PipedeckError

BATCH_ROWS = 100_000


class Unreadable(PipedeckError):
    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(
            f"Rows cannot be added to {path}: {reason}.", "Move it away, or write to another path."
        )


class FileFormat(ABC):
    """Rows are compared in their stored form, which reading a file back gives exactly."""

    suffix: str
    read_errors: tuple[type[Exception], ...] = (ValueError,)

    def encode(self, rows: pa.Table) -> pa.Table:
        """Return the rows in their stored form, with the columns in the same order."""
        return rows

    def check_size(self, path: Path, rows: int, columns: int) -> None:
        """Refuse a table that one file cannot hold."""
        return

    def read(self, path: Path) -> Iterator[pa.Table]:
        try:
            for rows in self.parse(path) if path.stat().st_size else ():
                if len(set(map(fold, rows.column_names))) < rows.num_columns:
                    raise Unreadable(path, "two of its columns have one name")
                yield rows
        except self.read_errors as error:
            raise Unreadable(path, f"it is not a {self.suffix} table ({error})") from error

    def publish(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        """Swap the file in whole. Hold the folder's lock, which makes the draft's name safe to reuse."""
        draft = path.with_name(f".{path.name}.draft")
        try:
            self.write(draft, schema, tables)
            if path.exists():
                shutil.copymode(path, draft)
            _sync(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _sync(path.parent)

    @abstractmethod
    def parse(self, path: Path) -> Iterator[pa.Table]: ...

    @abstractmethod
    def write(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None: ...


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other pipelines from writing to it."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def joined(lines: pa.Array | pa.ChunkedArray) -> pa.Buffer:
    """The bytes of all the lines, each with its line end."""
    ended = pa.chunked_array([pc.binary_join_element_wise(lines, "", "\n")]).combine_chunks()
    return pc.binary_join(pa.ListArray.from_arrays([0, len(ended)], ended), "")[0].as_buffer()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
