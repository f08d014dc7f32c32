"""Columns in the few forms that databases and files can hold."""

import json
from datetime import date, time
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.templates import as_json

INSTANT = pa.timestamp("us", "UTC")
UTC_DATETIME = "datetime(6) COMMENT 'UTC'"
"""MySQL's only type with a zone ends in 2038. The comment keeps these times from being read as local ones."""


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_moment(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def plain(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the column as numbers, truth values, times, bytes or text. NaN is a missing value."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return plain(values.cast(kind.value_type))
    if pa.types.is_floating(kind):
        values = values if kind == pa.float64() else values.cast(pa.string()).cast(pa.float64())
        nan = pc.is_nan(values)
        return pc.if_else(nan, None, values) if pc.any(nan).as_py() else values
    if pa.types.is_timestamp(kind):
        return values.cast(INSTANT)
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return values.cast(pa.string())
    if pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return values.cast(pa.binary())
    if pa.types.is_nested(kind):
        return _each(values, to_json)
    if pa.types.is_duration(kind) or pa.types.is_interval(kind):
        return _each(values, as_json)
    if pa.types.is_time(kind) or isinstance(kind, pa.BaseExtensionType):
        return _each(values, str)
    return values


def as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spell any column as text that loses nothing: times in ISO 8601, bytes in hexadecimal."""
    values = plain(values)
    if pa.types.is_timestamp(values.type):
        return spell_times(values)
    if pa.types.is_binary(values.type):
        return _each(values, bytes.hex)
    return values.cast(pa.string())


def spell_times(
    times: pa.ChunkedArray, *, separator: str = "T", digits: int = 0, zone: str = "Z"
) -> pa.ChunkedArray:
    """Spell UTC times with `digits` digits after the second, and with all six where more are needed."""
    # Arrow formats a time without a zone many times faster than one with a zone.
    text = times.cast(pa.timestamp("us")).cast(pa.string())
    if digits < 6:
        surplus = "0" * (6 - digits) if digits else ".000000"
        short = pc.binary_replace_slice(text, -len(surplus), 99, "")
        text = pc.if_else(pc.ends_with(text, surplus), short, text)
    if separator != " ":
        text = pc.binary_replace_slice(text, 10, 11, separator)
    return pc.binary_replace_slice(text, 99, 99, zone) if zone else text


def to_json(value: Any) -> str:
    return json.dumps(_jsonable(value), ensure_ascii=False, separators=(",", ":"), default=str)


def _jsonable(value: Any) -> Any:
    match value:
        case dict():
            return {name: _jsonable(item) for name, item in value.items()}
        case list() | tuple():
            return [_jsonable(item) for item in value]
        case float() if value - value != 0:  # JSON has no NaN or infinity.
            return None if value != value else str(value)
        case Decimal() if Decimal(repr(float(value))) == value:
            return float(value)
        case date() | time():
            return value.isoformat().replace("+00:00", "Z")
        case bytes():
            return value.hex()
    return value


def _each(values: pa.ChunkedArray, spell: Any) -> pa.ChunkedArray:
    spelled = [None if value is None else spell(value) for value in values.to_pylist()]
    return pa.chunked_array([spelled], pa.string())
