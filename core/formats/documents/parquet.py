"""Reads Parquet, in batches that stay small however wide or long its rows are."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from core.errors import PipedeckError
from core.formats.raw import BATCH_BYTES, Hints, RawRows

_MOST_ROWS = 250_000
"""A whole round, which then need not be copied together from smaller batches."""
_VALUE_BYTES = 8
"""What a number takes in memory. The sizes that a file states are of packed values."""


def tables_in(file: ParquetFile) -> Iterator[pa.Table]:
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    stated = sum(group.total_byte_size for group in groups) // max(1, file.metadata.num_rows)
    row_bytes = max(1, stated, _VALUE_BYTES * file.metadata.num_columns)
    return map(pa.table, file.iter_batches(min(_MOST_ROWS, BATCH_BYTES // row_bytes + 1)))


def _in_microseconds(rows: pa.Table) -> pa.Table:
    """Tables hold microseconds. Where a column has finer digits, they go into a column of their own."""
    for index, field in enumerate(rows.schema):
        if getattr(field.type, "unit", None) != "ns":
            continue
        nanos = rows.column(index).cast(pa.int64())
        micros = pc.divide(pc.subtract(nanos, pc.if_else(pc.less(nanos, 0), 999, 0)), 1000)
        rest = pc.subtract(nanos, pc.multiply(micros, 1000))
        if pa.types.is_timestamp(field.type):
            kind = pa.timestamp("us", field.type.tz)
        else:
            kind = pa.time64("us") if pa.types.is_time(field.type) else pa.duration("us")
        rows = rows.set_column(index, field.name, micros.cast(kind))
        if pc.max(rest).as_py():
            rows = rows.append_column(f"{field.name}_nanoseconds", rest)
    return rows


def read_parquet(stream: IO[bytes]) -> Iterator[RawRows]:
    try:
        file, done = ParquetFile(stream), 0
        for rows in tables_in(file):
            yield RawRows(
                _in_microseconds(rows), pa.arange(done + 1, done + 1 + len(rows)), Hints(typed=True)
            )
            done += len(rows)
        if not done:
            yield RawRows(
                _in_microseconds(file.schema_arrow.empty_table()), pa.arange(0, 0), Hints(typed=True)
            )
    except pa.ArrowException as error:
        raise PipedeckError(
            f"This is not a whole Parquet file: {error}", "Copy it again, or set `format`."
        ) from error
