"""A sheet's cells in their stored form: a letter for the type, and then the value. One column may mix types."""

from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.spelling import as_text, is_moment, plain, spell_times

TEXT, NUMBER, TRUTH, TIME = "s", "n", "b", "t"
EXACT_DIGITS = 15
FIRST_TRUE_DAY = datetime(1900, 3, 1)  # Excel counts a 29 February 1900 that never was.
_END_OF_DAYS = datetime(9999, 12, 31, 23, 59, 59, 999_000)


def stored(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """A value that a spreadsheet would round, such as a long id, becomes text."""
    values = plain(values)
    kind = values.type
    if pa.types.is_floating(kind):
        return _marked(pc.if_else(pc.is_finite(values), NUMBER, TEXT), values.cast(pa.string()))
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return _exact_numbers(values)
    if pa.types.is_boolean(kind):
        return _marked(TRUTH, values.cast(pa.int8()).cast(pa.string()))
    if is_moment(kind):
        return _moments(values)
    texts = as_text(values)
    return _marked(TEXT, pc.if_else(pc.equal(texts, ""), None, texts))


def as_read(cells: Sequence[Any]) -> pa.Array:
    """The stored form of what calamine gives for a column."""
    types = set(map(type, cells)) - {type(None)}
    column = pa.nulls(len(cells), pa.string())
    for kind in types:
        own = cells if len(types) == 1 else [cell if type(cell) is kind else None for cell in cells]
        if kind not in (float, int, str, bool, date, datetime):
            own = [None if cell is None else _spelled(cell) for cell in own]
        values = pa.chunked_array([own])
        if kind is datetime:  # A sheet holds a time as a fraction of a day, which is true to the millisecond.
            values = pc.round_temporal(values, unit="millisecond")
        column = pc.coalesce(column, stored(values).combine_chunks())
    return column


def _spelled(cell: Any) -> str:
    return cell.isoformat() if isinstance(cell, time) else str(cell)


def _marked(letter: str | pa.ChunkedArray, texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(letter, texts, "")


def _exact_numbers(values: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = values.cast(pa.string())
    numbers = texts.cast(pa.float64())
    is_exact = pc.less(pc.abs(numbers), 10.0**EXACT_DIGITS)
    if pa.types.is_decimal(values.type):
        digits = pc.utf8_trim(pc.replace_substring_regex(texts, r"E.*|\D", ""), "0")
        is_exact = pc.and_(is_exact, pc.less_equal(pc.binary_length(digits), EXACT_DIGITS))
    return pc.if_else(is_exact, _marked(NUMBER, numbers.cast(pa.string())), _marked(TEXT, texts))


def _moments(values: pa.ChunkedArray) -> pa.ChunkedArray:
    moments = values.cast(pa.timestamp("us"))
    is_in_range = pc.and_(pc.greater_equal(moments, FIRST_TRUE_DAY), pc.less_equal(moments, _END_OF_DAYS))
    is_exact = pc.and_(is_in_range, pc.equal(pc.microsecond(moments), 0))
    cells = _marked(TIME, spell_times(moments, zone=""))
    if pc.all(is_exact).as_py():
        return cells
    return pc.if_else(is_exact, cells, _marked(TEXT, as_text(values)))
