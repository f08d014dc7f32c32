"""Finds the values that a column of MySQL or MariaDB would refuse or alter."""

import ipaddress
import json
import re
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pymysql.charset import charset_by_name

from core.connections.sql.server_types import failing, type_name, type_sizes, unencodable

MOST_BYTES = {"tiny": 2**8 - 1, "": 2**16 - 1, "medium": 2**24 - 1}
RANGES: dict[str, tuple[Any, Any]] = {
    "year": (1901, 2155),
    "mediumint": (-(2**23), 2**23 - 1),
    "mediumint unsigned": (0, 2**24 - 1),
    "timestamp": (datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC), datetime(2038, 1, 19, 3, 14, 7, tzinfo=UTC)),
}
PARSERS: dict[str, Callable[[str], object]] = {
    "json": json.loads,
    "uuid": uuid.UUID,
    "inet4": ipaddress.IPv4Address,
    "inet6": ipaddress.IPv6Address,
}


def misfits(declared: str, values: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
    kind, _, collation = declared.partition(" COLLATE ")
    name, sizes = type_name(kind), type_sizes(kind)
    is_unsigned = name not in ("enum", "set") and "unsigned" in kind
    if ends := RANGES.get(f"{name} unsigned" if is_unsigned else name):
        low, high = (pa.scalar(end, values.type) for end in ends)
        yield pc.or_(pc.less(values, low), pc.greater(values, high))
    if is_unsigned and not pa.types.is_integer(values.type):
        yield pc.less(values, 0)
    if pa.types.is_floating(values.type):
        yield pc.is_inf(values)
    if collation:
        yield from _outside_character_set(values, collation.partition("_")[0])
    if name in ("enum", "set"):
        yield _without_label(values, name, kind)
    elif name == "time":
        yield failing(values, lambda text: _is_time(text, sizes[0] if sizes else 0))
    elif name == "bit":
        yield failing(values, lambda bits: _as_number(bits) < 2 ** sizes[0])
    elif name == "binary":  # A shorter value would be padded.
        yield pc.not_equal(pc.binary_length(values), sizes[0])
    elif name == "varbinary":
        yield pc.greater(pc.binary_length(values), sizes[0])
    elif name.endswith(("text", "blob")) and name[:-4] in MOST_BYTES:
        length = pc.utf8_length if collation.startswith("latin") else pc.binary_length
        yield pc.greater(length(values), MOST_BYTES[name[:-4]])
    elif name in PARSERS:
        yield failing(values, lambda text: _parses(PARSERS[name], text))


def _outside_character_set(values: pa.ChunkedArray, name: str) -> Iterator[pa.ChunkedArray]:
    if name in ("utf8", "utf8mb3", "ucs2"):
        yield pc.match_substring_regex(values, r"[\x{10000}-\x{10FFFF}]")
    elif not name.startswith("utf") and (charset := charset_by_name(name)):
        yield unencodable(values, charset.encoding)


def _without_label(values: pa.ChunkedArray, name: str, kind: str) -> pa.ChunkedArray:
    """The server would take an unknown 2 for the second label."""
    quoted = re.findall(r"'((?:[^']|'')*)'", kind)
    labels = {label.replace("''", "'").replace("\\\\", "\\") for label in quoted}
    if name == "enum":
        return failing(values, labels.__contains__)
    return failing(values, lambda text: not text or labels.issuperset(text.split(",")))


def _is_time(text: str, second_digits: int) -> bool:
    parts = re.fullmatch(r"-?(\d{1,3}):[0-5]\d(?::[0-5]\d(?:\.(\d*?)0*)?)?", text)
    return parts is not None and int(parts[1]) <= 838 and len(parts[2] or "") <= second_digits


def _as_number(bits: int | bytes) -> int:
    return int.from_bytes(bits) if isinstance(bits, bytes) else bits


def _parses(parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text)
    except (ValueError, RecursionError):
        return False
    return True
