"""PostgreSQL's binary COPY format, for the commonest types.

With CSV in its place, bulk_load takes 1.2 times as long.
"""

import struct
from array import array
from collections.abc import Iterable, Iterator
from functools import lru_cache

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
_MISSING, _EIGHT = pa.scalar(-1, pa.int32()), pa.scalar(8, pa.int32())
"""The lengths of no value and of a number."""
_EIGHT_SPELLED = pa.scalar(struct.pack("!i", 8))


def as_binary(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes | pa.Buffer]:
    yield _HEADER
    for batch in filter(len, batches):
        fields = [part for values in batch.columns for part in _length_and_content(values)]
        width = struct.pack("!h", batch.num_columns)
        rows = pc.binary_join_element_wise(width, *fields, b"", null_handling="replace")
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), b"")[0].as_buffer()
    yield _TRAILER


def _length_and_content(values: pa.Array) -> tuple[pa.Scalar | pa.Array, pa.Array]:
    if values.type == pa.string():
        return _big_endian(pc.binary_length(values).fill_null(_MISSING)), values.cast(pa.binary())
    if values.type == INSTANT:
        values = pc.subtract(values.cast(pa.int64()), _YEAR_2000)
    if not values.null_count:
        return _EIGHT_SPELLED, _big_endian(values)
    return _big_endian(pc.if_else(values.is_null(), _MISSING, _EIGHT)), _big_endian(values)


def _big_endian(numbers: pa.Array) -> pa.Array:
    """The bytes of each. With Arrow's own cast and `binary_reverse`, spelling wide rows takes 1.7 times as long."""
    width, count = numbers.type.byte_width, len(numbers)
    content = array("i" if width == 4 else "q")
    content.frombytes(memoryview(numbers.buffers()[1].slice(numbers.offset * width, count * width)))
    content.byteswap()
    validity = pc.invert(numbers.is_null()).buffers()[1] if numbers.null_count else None
    return pa.Array.from_buffers(
        pa.binary(), count, [validity, _offsets(count, width), pa.py_buffer(content)]
    )


@lru_cache(8)
def _offsets(count: int, width: int) -> pa.Buffer:
    return pa.arange(0, (count + 1) * width, width).cast(pa.int32()).buffers()[1]
