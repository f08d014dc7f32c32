"""Arrow's own format, for parts that last one run."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from core.steps.targets.write_files.file_format import FileFormat
from core.system.privacy import private_file


class ScratchFile(FileFormat):
    suffix = "arrow"

    def parse(self, path: Path) -> Iterator[pa.Table]:
        with pa.memory_map(str(path)) as file:
            yield pa.ipc.open_stream(file).read_all()

    def write(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        path.unlink(missing_ok=True)  # Rows that are mapped from it may still be in use.
        with pa.ipc.new_stream(str(private_file(path)), schema) as writer:
            for table in tables:
                writer.write_table(table)

    def publish(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        self.write(path, schema, tables)
