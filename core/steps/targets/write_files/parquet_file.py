"""Parquet, which stores rows as they are."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from core.formats.documents.parquet import tables_in
from core.steps.targets.write_files.file_format import FileFormat

_DICTIONARY_BYTES = 2**17
"""A column with more distinct values than fit is both smaller and quicker without a dictionary."""


class ParquetFile(FileFormat):
    suffix = "parquet"

    def parse(self, path: Path) -> Iterator[pa.Table]:
        with pq.ParquetFile(path) as file:
            yield file.schema_arrow.empty_table()
            yield from tables_in(file)

    def write(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        with pq.ParquetWriter(path, schema, dictionary_pagesize_limit=_DICTIONARY_BYTES) as writer:
            for table in tables:
                writer.write_table(table)
