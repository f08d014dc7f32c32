"""Converts values to the type of a column that exists already, without changing any of them."""

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.spelling import as_text, is_moment, is_number


def convert_exactly(values: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Return `values` as `kind`, with a missing value wherever that would round, cut or reinterpret."""
    if values.type == kind:
        return values
    if pa.types.is_string(kind):
        return as_text(values)
    if not _related(values.type, kind):
        return pa.chunked_array([pa.nulls(len(values), kind)])
    try:
        return _round_trip(values, kind)
    except pa.ArrowInvalid:
        distinct = pc.unique(values)
        return pa.chunked_array(_in_halves(distinct, kind), kind).take(pc.index_in(values, distinct))


def _related(source: pa.DataType, kind: pa.DataType) -> bool:
    def countable(candidate: pa.DataType) -> bool:
        return is_number(candidate) or bool(pa.types.is_boolean(candidate))

    both_moments = is_moment(source) and is_moment(kind)
    return pa.types.is_string(source) or both_moments or (countable(source) and countable(kind))


def _in_halves(values: pa.Array, kind: pa.DataType) -> list[pa.Array]:
    """Arrow refuses a whole array for one value that it cannot parse, so narrow down on such values."""
    try:
        return [_round_trip(values, kind)]
    except pa.ArrowInvalid:
        if len(values) == 1:
            return [pa.nulls(1, kind)]
        middle = len(values) // 2
        return _in_halves(values[:middle], kind) + _in_halves(values[middle:], kind)


def _round_trip(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if not pa.types.is_string(values.type):
        converted = _cast(values, kind)
        same = pc.equal(_cast(converted, values.type), values)
    elif is_number(kind):
        converted = _cast(values, kind)
        same = pc.equal(without_end_zeros(converted.cast(pa.string())), without_end_zeros(values))
    else:
        return values.cast(kind)
    return pc.if_else(same, converted, None)


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    elif values.type == pa.float32() or pa.types.is_decimal(values.type):
        # By way of its digits, a 20.1 of any precision is the 20.1 that people mean.
        return without_end_zeros(values.cast(pa.string())).cast(kind)
    if pa.types.is_decimal(kind):
        return values.cast(pa.string()).cast(kind)
    return values.cast(kind, safe=False)


def without_end_zeros(text: pa.Array) -> pa.Array:
    # Arrow spells a decimal zero with many places as 0E-10.
    return pc.replace_substring_regex(text, r"^(?:(-?\d+)(?:\.0*|(\.\d*[1-9])0*)|(0)E-\d+)$", r"\1\2\3")
