"""PostgreSQL's binary COPY format, for the commonest types.

With CSV in its place, bulk_load takes 1.2 times as long.
"""

import struct
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.spelling import INSTANT

BINARY_TYPES = {
    "bigint": pa.int64(),
    "double precision": pa.float64(),
    "text": pa.string(),
    "timestamp with time zone": INSTANT,
}
"""The server converts nothing in this format, so the values must have just the type of their column."""
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_YEAR_2000 = 946_684_800 * 10**6


def as_binary(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes | pa.Buffer]:
    yield _HEADER
    for batch in batches:
        fields = [part for values in batch.columns for part in _length_and_content(values)]
        width = struct.pack("!h", batch.num_columns)
        rows = pc.binary_join_element_wise(width, *fields, b"", null_handling="replace")
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), b"")[0].as_buffer()
    yield _TRAILER


def _length_and_content(values: pa.Array) -> tuple[bytes | pa.Array, pa.Array]:
    if values.type == INSTANT:
        values = pc.subtract(values.cast(pa.int64()), _YEAR_2000)
    content = values.cast(pa.binary()) if values.type == pa.string() else _big_endian(values)
    if values.type != pa.string() and not values.null_count:
        return struct.pack("!i", values.type.byte_width), content
    return _big_endian(pc.binary_length(content).fill_null(-1)), content


def _big_endian(numbers: pa.Array) -> pa.Array:
    return pc.binary_reverse(numbers.view(pa.binary(numbers.type.byte_width)).cast(pa.binary()))
