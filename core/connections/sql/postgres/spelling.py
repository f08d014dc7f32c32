"""Values as the text that PostgreSQL reads, in a session whose zone is UTC."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from core.tables.spelling import as_text, to_json


def as_csv(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes | pa.Buffer]:
    for rows in map(pa.table, batches):
        text = pa.BufferOutputStream()
        spelled = pa.table([_readable(values) for values in rows.columns], rows.column_names)
        csv.write_csv(spelled, text, csv.WriteOptions(include_header=False))
        yield text.getvalue()


def as_strings(values: pa.ChunkedArray) -> list[str | None]:
    return list(_readable(values).cast(pa.string()).to_pylist())


def as_array(value: Any) -> str:
    """Spell a list, or a list of lists, like {"a",NULL}."""
    if value is None:
        return "NULL"
    if isinstance(value, list):
        return "{" + ",".join(map(as_array, value)) + "}"
    text = value if isinstance(value, str) else to_json(value)
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _readable(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(values.type):
        # Arrow and the server both handle a time without a zone much faster.
        return values.cast(pa.timestamp(values.type.unit))
    if pa.types.is_binary(values.type):
        return pc.binary_replace_slice(as_text(values), 0, 0, "\\x")
    return values
