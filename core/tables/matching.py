"""Finds which rows of one table another holds, without a loop over the rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.spelling import is_moment, plain


class Span(NamedTuple):
    """The least and the greatest value of a column, as numbers or as text."""

    low: Any
    high: Any

    @classmethod
    def of(cls, values: pa.ChunkedArray) -> "Span | None":
        """None if the values have no order, or gaps."""
        ranks = _ranks(values)
        if ranks is None or ranks.null_count or not len(ranks):
            return None
        return cls(*pc.min_max(ranks).as_py().values())

    def apart_from(self, other: "Span") -> bool:
        comparable = isinstance(self.low, str) == isinstance(other.low, str)
        return comparable and bool(self.high < other.low or other.high < self.low)


def positions_near(values: pa.ChunkedArray, others: pa.ChunkedArray) -> pa.Array:
    """The positions of the values that lie within the span of the others."""
    ranks, span = _ranks(values), Span.of(others)
    if ranks is None or span is None:
        return pa.arange(0, len(values))
    inside = pc.and_(pc.greater_equal(ranks, span.low), pc.less_equal(ranks, span.high))
    return pc.indices_nonzero(inside.combine_chunks()).cast(pa.int64())


def fingerprints(rows: pa.Table, names: Sequence[str]) -> pa.Array | pa.ChunkedArray:
    """Bytes for each row that are equal just when these columns are, in tables of one schema."""
    parts = [part for name in names for part in _as_bytes(plain(rows[name]).combine_chunks())]
    return pc.binary_join_element_wise(*parts, b"", null_handling="replace")


def _as_bytes(values: pa.Array) -> list[pa.Array]:
    if pa.types.is_boolean(values.type) or pa.types.is_null(values.type):
        values = values.cast(pa.int8())
    if pa.types.is_string(values.type) or pa.types.is_binary(values.type):
        # The length keeps "a", "bc" apart from "ab", "c".
        return [_raw(pc.binary_length(values).fill_null(-1)), values.cast(pa.binary())]
    return [_raw(values.is_valid().cast(pa.int8())), _raw(values)]


def _raw(values: pa.Array) -> pa.Array:
    return values.view(pa.binary(values.type.byte_width)).cast(pa.binary())


def _ranks(values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    if is_moment(values.type):
        return values.cast(pa.timestamp("us", "UTC"), safe=False).cast(pa.int64())
    ordered = pa.types.is_signed_integer(values.type) or pa.types.is_string(values.type)
    return values if ordered else None
