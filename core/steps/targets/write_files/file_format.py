"""What a file format must do, and how any file is put in place."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.system.disk import sync
from core.system.privacy import FILE_MODE, copy_permissions
from core.tables.spelling import INSTANT
from core.tables.table import fold

BATCH_ROWS = 100_000
_DIGIT = re.compile(r"\d")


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

    def check_time(self, path: Path, column: str, stored: object) -> None:
        """Refuse a file whose times were spelled anew, as a spreadsheet does: every reading would be doubled."""
        if not isinstance(stored, str):
            return
        own = self.encode(pa.table({"at": pa.array([0, 1, 1000], INSTANT)}))[0].to_pylist()
        if _DIGIT.sub("0", stored) not in [_DIGIT.sub("0", str(example)) for example in own]:
            raise Unreadable(
                path, f"another program has spelled the times in {column}, so they match no new one"
            )

    def read(self, path: Path) -> Iterator[pa.Table]:
        try:
            if not path.stat().st_size:
                return
            for rows in self.parse(path):
                if len(set(map(fold, rows.column_names))) < rows.num_columns:
                    raise Unreadable(path, "two of its columns have one name")
                yield rows
        except self.read_errors as error:
            raise Unreadable(path, f"it is not a {self.suffix} table ({error})") from error

    def publish(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        with swapping_in(path) as draft:
            self.write(draft, schema, tables)

    @abstractmethod
    def parse(self, path: Path) -> Iterator[pa.Table]: ...

    @abstractmethod
    def write(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None: ...


@contextmanager
def swapping_in(path: Path) -> Iterator[Path]:
    """A draft, which then takes the file's place whole. Hold the folder's lock, as the draft's name is reused."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.unlink(missing_ok=True)
        # A file that others may not read must not be open to them as a draft.
        draft.touch(FILE_MODE if path.exists() else 0o666, exist_ok=False)
        yield draft
        if path.exists():
            copy_permissions(path, draft)
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def write_lines(file: BinaryIO, lines: pa.Array) -> None:
    if len(lines):
        file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
        file.write(b"\n")
