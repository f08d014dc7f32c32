"""What the column types of PostgreSQL, MySQL and MariaDB can hold."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.spelling import is_number

INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 32, "int": 32, "integer": 32, "bigint": 64}
SIMPLE_TYPES = {
    "real": pa.float32(),
    "float": pa.float32(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}


def type_name(declared: str) -> str:
    return re.split(r"[ (]", declared.lower())[0]


def type_sizes(declared: str) -> list[int]:
    """Such as 4 and 1 for numeric(4,1)."""
    return [int(size) for size in re.findall(r"[(,](-?\d+)", declared)]


def held_by(declared: str, offered: pa.DataType, *, default_second_digits: int) -> pa.DataType:
    """Return the type in which to send values to a column. The server parses text for unusual types."""
    declared = declared.lower()
    name, sizes = type_name(declared), type_sizes(declared)
    if declared.endswith("]"):
        return pa.string()
    if name in INTEGER_BITS:
        return pa.type_for_alias(f"{'u' if 'unsigned' in declared else ''}int{INTEGER_BITS[name]}")
    if name in ("numeric", "decimal", "float", "double") and len(sizes) == 2:
        if not 0 <= sizes[1] <= sizes[0]:
            return pa.string()
        return (pa.decimal128 if sizes[0] <= 38 else pa.decimal256)(min(sizes[0], 76), sizes[1])
    if name == "numeric":
        return offered if is_number(offered) else pa.float64()
    if name in ("timestamp", "timestamptz", "datetime"):
        digits = sizes[0] if sizes else default_second_digits
        return pa.timestamp(("s", "ms", "us")[(digits + 2) // 3], "UTC")
    if re.search("bytea|blob|binary", name):
        return pa.binary()
    return SIMPLE_TYPES.get(name, pa.string())


def beyond_size(declared: str, values: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
    """Mark the text that is too long for varchar(5), and the times that are too fine for timestamp(2)."""
    sizes = type_sizes(declared)
    if not sizes or declared.endswith("]"):
        return
    if type_name(declared) in ("char", "character", "varchar"):
        yield pc.greater(pc.utf8_length(values), sizes[0])
    elif pa.types.is_timestamp(values.type) and sizes[0] % 3:
        ticks, step = values.cast(pa.int64()), 10 ** (3 - sizes[0] % 3)
        yield pc.not_equal(pc.multiply(pc.divide(ticks, step), step), ticks)


def failing(values: pa.ChunkedArray, test: Callable[[Any], bool]) -> pa.ChunkedArray:
    """Mark the values that fail a test, which sees each distinct value once."""
    failed = [value for value in pc.unique(values.drop_null()).to_pylist() if not test(value)]
    return pc.is_in(values, pa.array(failed, values.type))


def unencodable(values: pa.ChunkedArray, codec: str) -> pa.ChunkedArray:
    not_ascii = pc.if_else(pc.string_is_ascii(values), None, values)
    return failing(not_ascii, lambda text: text.encode(codec, "replace").decode(codec) == text)
