"""Streams the rows of a query as Arrow tables."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.sql.database import Database, TableLayout
from core.connections.sql.fitting import without_end_zeros
from core.errors import PipedeckError
from core.tables.spelling import INSTANT, UTC_DATETIME, to_json

VALUES_PER_BATCH = 400_000
TEXT_PER_BATCH = 24 * 2**20
_SAMPLE_ROWS = 100
STORED_AS_OTHERS = {"TIMESTAMP": INSTANT, "DATE": pa.date32(), "BOOLEAN": pa.bool_(), UTC_DATETIME: INSTANT}
"""The types that SQLite or MySQL declares but does not have."""


def read_query(
    database: Database, query: str, values: Mapping[str, Any], text_per_batch: int = TEXT_PER_BATCH
) -> Generator[pa.Table, None, None]:
    """Give at least one table. Each key of `values` is a word in the query that stands for a bound value."""
    with database.explaining("read from"), database.select(query, values) as cursor:
        names = [column[0] for column in cursor.description]
        if len(set(names)) < len(names):
            raise PipedeckError("The query gives two columns of one name.", "Name them apart, with AS.")
        rows = _fetch(cursor, text_per_batch)
        while True:
            columns = zip(*rows, strict=True) if rows else [()] * len(names)
            yield pa.table([_array(column) for column in columns], names)
            if not (rows := _fetch(cursor, text_per_batch)):
                return


def _fetch(cursor: Any, text_per_batch: int) -> list[Sequence[Any]]:
    """The next batch, which has fewer rows if its first ones hold long text."""
    most = max(1, VALUES_PER_BATCH // len(cursor.description))
    rows = list(cursor.fetchmany(min(most, _SAMPLE_ROWS)))
    text = sum(len(value) for row in rows for value in row if isinstance(value, str | bytes))
    more = min(most, text_per_batch * len(rows) // max(1, text)) - len(rows)
    return [*rows, *cursor.fetchmany(more)] if more > 0 else rows


def read_table(
    database: Database, name: str, limit: int | None = None, offset: int = 0
) -> Iterator[pa.Table]:
    """Give every row or a page of them, or nothing at all if there is no such table."""
    with database.explaining("read from"):
        table = database.locate(name)
        layout = database.layout(table)
    if not layout.columns:
        return
    page = "" if limit is None else f" LIMIT {limit:d} OFFSET {offset:d}"
    for rows in read_query(database, f"SELECT * FROM {table}{page}", {}):
        yield as_declared(rows, layout)


def as_declared(table: pa.Table, layout: TableLayout) -> pa.Table:
    for position, values in enumerate(table.columns):
        column = layout.find(table.field(position).name)
        if column and (kind := STORED_AS_OTHERS.get(column.declared)) and _restorable(values, kind):
            with suppress(pa.ArrowInvalid):  # Another program may have stored anything there.
                table = table.set_column(position, table.field(position).name, values.cast(kind))
    return table


def as_short_floats(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """Give each 4-byte float as the shortest decimal that stands for it, so that 20.1 is not 20.100000381."""
    for name in names:
        digits = table[name].cast(pa.float32()).cast(pa.string())
        if digits.null_count < len(digits):
            table = table.set_column(table.column_names.index(name), name, digits.cast(pa.float64()))
    return table


def _array(values: Sequence[Any]) -> pa.Array:
    try:
        array = pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError):
        if any(isinstance(value, Decimal) and value.is_nan() for value in values):
            return _array([None if value != value else value for value in values])
        # A column of SQLite may mix numbers and words. As text, each can be judged by itself.
        return pa.array([_text(value) for value in values], pa.string())
    return _narrowed(array) if pa.types.is_decimal256(array.type) else array


def _narrowed(decimals: pa.Array) -> pa.Array:
    """Steps work with up to 38 digits. Most of a longer number's are zeros at its end; if not, it is text."""
    text = without_end_zeros(decimals.cast(pa.string()))
    shorter = pa.array([value and Decimal(value) for value in text.to_pylist()])
    return text if pa.types.is_decimal256(shorter.type) else shorter


def _text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return to_json(value)
    return None if value is None else str(value)


def _restorable(values: pa.ChunkedArray, kind: pa.DataType) -> bool:
    if pa.types.is_boolean(kind) and pa.types.is_integer(values.type):
        return bool(pc.all(pc.is_in(values.drop_null(), pa.array([0, 1]))).as_py())
    return values.type in (pa.string(), pa.null(), pa.timestamp("us"))
