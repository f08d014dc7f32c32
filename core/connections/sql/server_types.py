"""What the column types of PostgreSQL, MySQL and MariaDB can hold."""

import re

import pyarrow as pa

from core.tables.spelling import is_number

INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 32, "int": 32, "integer": 32, "bigint": 64}
SIMPLE_TYPES = {
    "real": pa.float32(),
    "float": pa.float32(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}


def held_by(declared: str, offered: pa.DataType, *, default_second_digits: int) -> pa.DataType:
    """Return the type in which to send values to a column. The server parses text for unusual types."""
    declared = declared.lower()
    name = re.split(r"[ (]", declared)[0]
    sizes = [int(size) for size in re.findall(r"[(,](\d+)", declared)]
    if declared.endswith("]"):
        return pa.string()
    if name in INTEGER_BITS:
        return pa.type_for_alias(f"{'u' if 'unsigned' in declared else ''}int{INTEGER_BITS[name]}")
    if name in ("numeric", "decimal", "float", "double") and len(sizes) == 2:
        return (pa.decimal128 if sizes[0] <= 38 else pa.decimal256)(min(sizes[0], 76), sizes[1])
    if name == "numeric":
        return offered if is_number(offered) else pa.float64()
    if name in ("timestamp", "timestamptz", "datetime"):
        digits = sizes[0] if sizes else default_second_digits
        return pa.timestamp(("s", "ms", "us")[digits // 3], "UTC")
    if re.search("bytea|blob|binary", name):
        return pa.binary()
    return SIMPLE_TYPES.get(name, pa.string())
