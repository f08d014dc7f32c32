"""Finds which rows of one table another holds, without a loop over the rows."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.tables.keys import are_rising
from core.tables.schemas import conform, merge_schemas
from core.tables.spelling import INSTANT, is_moment, plain
from core.tables.table import find_column

_MOST_CODES = 2**62


class ValueRange(NamedTuple):
    """The least and the greatest value of a column, as numbers or as text."""

    low: Any
    high: Any

    @classmethod
    def of(cls, values: pa.ChunkedArray) -> "ValueRange | None":
        """None if the values have no order, or gaps."""
        numbers = ranks(values)
        if numbers is None or numbers.null_count or not len(numbers):
            return None
        return cls(*pc.min_max(numbers).as_py().values())

    def apart_from(self, other: "ValueRange") -> bool:
        comparable = isinstance(self.low, str) == isinstance(other.low, str)
        return comparable and bool(self.high < other.low or other.high < self.low)


def positions_near(values: pa.ChunkedArray, others: pa.ChunkedArray) -> pa.Array:
    """The positions of the values that lie within the span of the others."""
    numbers, span = ranks(values), ValueRange.of(others)
    if numbers is None or span is None:
        return pa.arange(0, len(values))
    inside = pc.and_(pc.greater_equal(numbers, span.low), pc.less_equal(numbers, span.high))
    return pc.indices_nonzero(inside.combine_chunks()).cast(pa.int64())


def fingerprints(rows: pa.Table, names: Sequence[str]) -> pa.Array:
    """Bytes for each row that are equal just when these columns are, in tables of one schema."""
    parts = [part for name in names for part in _as_bytes(plain(rows[name]).combine_chunks())]
    return pc.binary_join_element_wise(*parts, b"", null_handling="replace")


def among_rows(rows: pa.Table, others: pa.Table) -> pa.Array:
    """Whether each row agrees with one of the others in all of their columns."""
    names = others.column_names
    rows = rows.select([find_column(name, rows.column_names) for name in names]).rename_columns(names)
    if rows.schema != others.schema:
        try:
            schema = merge_schemas(rows.schema, others.schema)
        except PipedeckError:  # A column has been given another type.
            schema = pa.schema([(name, pa.string()) for name in names])
        rows, others = conform(rows, schema), conform(others, schema)
    return pc.is_in(fingerprints(rows, names), fingerprints(others, names))


def has_repeats(rows: pa.Table, names: Sequence[str]) -> bool:
    """Whether two rows agree in these columns."""
    if are_rising(rows, names):
        return False
    # Sorting one number for each row is ten times as quick as hashing the rows.
    numbers, size = _codes(rows[names[0]])
    for name in names[1:]:
        codes, count = _codes(rows[name])
        if size * count >= _MOST_CODES:
            (numbers, size), (codes, count) = _dense_codes(numbers), _dense_codes(codes)
        numbers, size = pc.add(pc.multiply(numbers, count), codes), size * count
    ordered = numbers.sort()
    return bool(pc.any(pc.equal(ordered[:-1], ordered[1:])).as_py())


def _codes(column: pa.ChunkedArray) -> tuple[pa.Array, int]:
    """A whole number for each value, equal just for equal values, and a number above them all."""
    values = plain(column).combine_chunks()
    if not values.null_count and (pa.types.is_timestamp(values.type) or values.type == pa.int64()):
        values = values.cast(pa.int64())
        low, high = pc.min_max(values).as_py().values()
        if high - low < _MOST_CODES:
            return pc.subtract(values, low), high - low + 1
    return _dense_codes(values.cast(pa.int8()) if pa.types.is_null(values.type) else values)


def _dense_codes(values: pa.Array) -> tuple[pa.Array, int]:
    coded = values.dictionary_encode("encode")
    return coded.indices.cast(pa.int64()), len(coded.dictionary)


def distinct_rows(rows: pa.Table) -> pa.Table:
    identities = fingerprints(rows, rows.column_names)
    return rows.filter(pc.equal(pc.index_in(identities, identities), pa.arange(0, rows.num_rows)))


def surplus(values: pa.Array, others: pa.Array) -> pa.Array:
    """Whether each value is left over, once each of the others has cancelled one that equals it."""
    if pc.count_distinct(values).as_py() == len(values):  # As keyed rows are. Hashing is five times as quick.
        return pc.invert(pc.is_in(values, others))
    ordered = others.sort()
    cancelled = pc.subtract(*(pc.search_sorted(ordered, values, side=side) for side in ("right", "left")))
    earlier_equals = pc.subtract(pc.rank(values, tiebreaker="first"), pc.rank(values, tiebreaker="min"))
    return pc.greater_equal(earlier_equals, cancelled)


def digests(tables: Iterable[pa.Table], shorten: bool) -> pa.Array:
    """The `fingerprints` of whole rows, in one array. Shortened to eight bytes, they take little memory."""
    parts = (fingerprints(rows, rows.column_names) for rows in tables)
    if shorten:
        return pa.concat_arrays([pa.array([], pa.uint64()), *map(hashes, parts)])
    return pa.concat_arrays([pa.array([], pa.binary()), *parts])


def hashes(values: pa.Array, expression: str = "hash(bytes)") -> pa.Array:
    """A number for each text. By default it may differ between versions of DuckDB, and is never stored."""
    from core.tables import sql  # Rows that come in order never need DuckDB.

    with sql.cursor() as connection:
        hashed = connection.from_arrow(pa.table({"bytes": values})).project(expression)
        return hashed.to_arrow_table()[0].combine_chunks()


def lasting_digests(rows: pa.Table, names: Sequence[str]) -> pa.Array:
    """A number for each row, which stays the same when a column of whole numbers widens to decimals."""
    columns = {name: rows[name] for name in names}
    for name, values in columns.items():
        if pa.types.is_integer(values.type):
            with suppress(pa.ArrowInvalid):  # Ids that are too long for a decimal never widen.
                columns[name] = values.cast(pa.float64())
    return hashes(fingerprints(pa.table(columns), names), "md5_number_lower(bytes)")


def telling_columns(rows: pa.Table, key: Sequence[str]) -> list[str] | None:
    """One or two columns of names that tell apart the rows which share a key, if there are such."""
    rows = distinct_rows(rows.slice(0, 20_000))
    labels = [field.name for field in rows.schema if field.type == pa.string()]
    labels += [field.name for field in rows.schema if pa.types.is_integer(field.type)]
    few = [name for name in labels if name not in key and 2 * len(rows[name].unique()) <= len(rows)][:8]
    choices = [*combinations(few, 1), *combinations(few, 2)]
    return next((list(names) for names in choices if not has_repeats(rows, [*key, *names])), None)


def _as_bytes(values: pa.Array) -> list[pa.Array]:
    if pa.types.is_boolean(values.type) or pa.types.is_null(values.type):
        values = values.cast(pa.int8())
    if pa.types.is_string(values.type) or pa.types.is_binary(values.type):
        # The length keeps "a", "bc" apart from "ab", "c".
        return [_raw(pc.binary_length(values).fill_null(-1)), values.cast(pa.binary())]
    return [_raw(values.is_valid().cast(pa.int8())), _raw(values)]


def _raw(values: pa.Array) -> pa.Array:
    return values.view(pa.binary(values.type.byte_width)).cast(pa.binary())


def ranks(values: pa.ChunkedArray) -> Any:
    """The values as whole numbers or text, with times in microseconds. None if they are of another type."""
    if is_moment(values.type):
        return values.cast(INSTANT, safe=False).cast(pa.int64())
    ordered = pa.types.is_signed_integer(values.type) or pa.types.is_string(values.type)
    return values if ordered else None
