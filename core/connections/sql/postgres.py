"""PostgreSQL, through psycopg. Rows travel by COPY."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql
from psycopg.types.string import TextLoader
from pyarrow import csv
from sqlalchemy.engine import URL

from core.connections.sql.binary_copy import BINARY_TYPES, as_binary
from core.connections.sql.database import (
    ASK_FOR_RIGHTS,
    CHECK_THE_SERVER,
    END_THE_LOCK,
    Database,
    SqlColumn,
    TableLayout,
    with_percent_marks,
)
from core.connections.sql.server_types import held_by
from core.errors import PipedeckError
from core.formats.raw import may_hold
from core.tables.counts import Counts
from core.tables.keys import Key
from core.tables.spelling import INSTANT, as_text, is_moment, is_number, to_json

LONGEST_NAME = 63
BULK_ROWS = 5_000
COPY_ROWS = 10_000
MOST_LISTED_VALUES = 5_000

# Beginnings of SQLSTATE codes: no connection, a standby, no login, no resources, a shutdown, a disk error.
UNAVAILABLE = ("08", "25006", "25P03", "28", "53", "57P", "58")
BUSY = ("40", "55P03", "57014")  # A deadlock, and the time limits of locks and statements.

COLUMNS = """
    SELECT attname,
           CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod)
                        ELSE format_type(atttypid, atttypmod) END,
           attnotnull, atthasdef OR attidentity <> ''
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
UNIQUE_KEYS = """
    SELECT array_agg(attname::text)
    FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
    WHERE indrelid = to_regclass(%s) AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
    GROUP BY indexrelid, indisprimary ORDER BY indisprimary DESC"""


class Postgres(Database):
    driver_error = psycopg.Error
    connection: psycopg.Connection[Any]

    def __init__(self, url: URL) -> None:
        self._host = url.host or "localhost"
        self.label = f"the database {url.database or url.username} on {self._host}"
        settings: dict[str, Any] = {"connect_timeout": 15, "application_name": "pipedeck"}
        settings |= url.translate_connect_args(username="user", database="dbname") | dict(url.query)
        with self.explaining("connect to"):
            self.connection = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
            # With the usual work_mem, the load of bulk_load that changes every row takes 1.15 times as long.
            self.execute(
                "SET TimeZone = 'UTC'; SET client_encoding = 'UTF8'; SET DateStyle = 'ISO';"
                "SET lock_timeout = '10min'; SET work_mem = '64MB'"
            )

    def diagnose(self, error: Exception) -> tuple[str, str, str | None]:
        assert isinstance(error, psycopg.Error)
        reason = " ".join(filter(None, [error.diag.message_primary, error.diag.message_detail])) or str(error)
        state = error.sqlstate or ("08" if isinstance(error, psycopg.OperationalError) else "")
        if state.startswith(UNAVAILABLE):
            return reason, CHECK_THE_SERVER, f"host:{self._host}"
        if state.startswith(BUSY):
            return reason, END_THE_LOCK, f"host:{self._host}"
        is_denied = isinstance(error, psycopg.errors.InsufficientPrivilege)
        return reason, error.diag.message_hint or (ASK_FOR_RIGHTS if is_denied else ""), None

    @contextmanager
    def transaction(self, lock: str | None) -> Iterator[None]:
        with self.connection.transaction():
            if lock:
                self.connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [lock])
            yield

    def quote(self, name: str) -> str:
        if len(name.encode()) > LONGEST_NAME:
            raise PipedeckError(
                f"The name {name} is too long: PostgreSQL would cut it to {LONGEST_NAME} bytes.",
                hint="Shorten it. A select step can rename a column.",
            )
        return super().quote(name)

    def locate(self, name: str) -> str:
        """Prefer the name as it is written; a table made as Readings, without quotes, is in lower case."""
        written, folded = super().locate(name), super().locate(name.lower())
        if written != folded and not self.layout(written).columns and self.layout(folded).columns:
            return folded
        return written

    def layout(self, table: str) -> TableLayout:
        columns = tuple(SqlColumn(*row) for row in self.connection.execute(COLUMNS, [table]))
        keys = tuple(frozenset(names) for (names,) in self.connection.execute(UNIQUE_KEYS, [table]))
        return TableLayout(columns, keys)

    def declare(self, kind: pa.DataType, key_columns: int) -> str | None:
        if pa.types.is_decimal(kind) or kind == pa.uint64():
            return "numeric"
        if is_number(kind):
            return "bigint" if pa.types.is_integer(kind) else "double precision"
        if pa.types.is_nested(kind):
            return "jsonb"
        names = {INSTANT: "timestamptz", pa.date32(): "date", pa.bool_(): "boolean", pa.binary(): "bytea"}
        return None if pa.types.is_null(kind) else names.get(kind, "text")

    def holds(self, column: SqlColumn, offered: pa.DataType) -> pa.DataType:
        return held_by(column.declared, offered, default_second_digits=6)

    def unstorable(self, column: SqlColumn, values: pa.ChunkedArray) -> pa.ChunkedArray | None:
        suspect = pa.types.is_string(values.type) and may_hold(values, b"\0")
        return pc.match_substring(values, "\0") if suspect else None

    def as_list(self, documents: pa.ChunkedArray, column: SqlColumn) -> pa.ChunkedArray:
        if not column.declared.endswith("]"):
            return documents
        spelled = [text and _array_literal(json.loads(text)) for text in documents.to_pylist()]
        return pa.chunked_array([spelled], pa.string())

    def comparable(self, expression: str, column: SqlColumn) -> str:
        lacks_equality = re.fullmatch(r"json|xml|point|polygon|citext", column.declared)
        return f"{expression}::text" if lacks_equality else expression

    def same(self, left: str, right: str) -> str:
        return f"({left}) IS NOT DISTINCT FROM ({right})"

    def delete_matching(self, table: str, source: str, condition: str) -> int:
        return self.change(f"DELETE FROM {table} AS t USING {source} AS s WHERE {condition}")

    def insert(self, table: str, rows: pa.Table) -> None:
        form, spell = "csv", _as_csv
        if self._takes_binary(table, rows):
            form, spell = "binary", as_binary
        statement = f"COPY {table} ({self.listed(rows.column_names)}) FROM STDIN (FORMAT {form})"
        with self.connection.cursor().copy(statement) as copy:
            for part in spell(rows.to_batches(COPY_ROWS)):
                copy.write(memoryview(part))

    def _takes_binary(self, table: str, rows: pa.Table) -> bool:
        if rows.num_rows < BULK_ROWS:
            return False
        declared = {column.name: column.declared for column in self.layout(table).columns}
        return all(BINARY_TYPES.get(declared.get(field.name, "")) == field.type for field in rows.schema)

    def upsert_directly(self, table: str, rows: pa.Table, key: Key) -> Counts | None:
        """Copy a large round straight in if its keys seem new; the table's key catches a wrong guess.

        By way of a staging table, the first load of bulk_load takes 1.2 times as long.
        """
        if rows.num_rows < BULK_ROWS or not self._lacks_ends(table, rows, key):
            return None
        try:
            with self.connection.transaction():
                self.insert(table, rows)
        except psycopg.errors.UniqueViolation:
            return None
        return Counts(new=rows.num_rows)

    def _lacks_ends(self, table: str, rows: pa.Table, key: Key) -> bool:
        ends = rows.select(key.columns).take([0, rows.num_rows // 2, rows.num_rows - 1])
        spelled = zip(*(_copy_text(values) for values in ends.columns), strict=True)
        listed = ", ".join(f"({', '.join(map(self._literal, end))})" for end in spelled)
        return not self.execute(f"SELECT 1 FROM {table} WHERE ({self.listed(key.columns)}) IN ({listed})")

    def narrowing(self, rows: pa.Table, key: Key) -> list[str]:
        """Bound each key column, so that a large round is joined to a slice of the table, not all of it.

        Without the bounds, the repeated loads of bulk_load take 1.5 times as long.
        """
        if rows.num_rows < BULK_ROWS:
            return []
        # Statistics lag behind a load, and a nested loop chosen on their word would take hours.
        self.execute("SET LOCAL enable_nestloop = off; SET LOCAL enable_mergejoin = off")
        conditions = []
        for name in key.columns:
            values, column = rows[name], f"t.{self.quote(name)}"
            if values.null_count:
                continue
            distinct = pa.chunked_array([pc.unique(values)])
            ordered = is_number(values.type) or is_moment(values.type)
            if ordered and (name == key.columns[-1] or len(distinct) > MOST_LISTED_VALUES):
                ends = pa.chunked_array([[pc.min(distinct), pc.max(distinct)]], values.type)
                low, high = map(self._literal, _copy_text(ends))
                conditions.append(f"{column} BETWEEN {low} AND {high}")
            elif 0 < len(distinct) <= MOST_LISTED_VALUES:
                conditions.append(f"{column} IN ({', '.join(map(self._literal, _copy_text(distinct)))})")
        return conditions

    def _literal(self, text: str | None) -> str:
        return sql.Literal(text).as_string(self.connection)

    @contextmanager
    def select(self, query: str, values: Mapping[str, Any]) -> Iterator[Any]:
        with self.connection.transaction(), self.connection.cursor("pipedeck_answer") as cursor:
            self.execute("SET TRANSACTION READ ONLY; SET LOCAL cursor_tuple_fraction = 1")
            for kind in ("json", "jsonb", "uuid", "inet", "cidr", "interval", "time", "timetz"):
                cursor.adapters.register_loader(kind, TextLoader)
            yield cursor.execute(with_percent_marks(query, values), values)


def _array_literal(value: Any) -> str:
    if isinstance(value, list):
        return "{" + ",".join(map(_array_literal, value)) + "}"
    text = value if isinstance(value, str) else to_json(value)
    return "NULL" if value is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _as_csv(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes | pa.Buffer]:
    for rows in map(pa.table, batches):
        text = pa.BufferOutputStream()
        spelled = pa.table([_for_copy(values) for values in rows.columns], rows.column_names)
        csv.write_csv(spelled, text, csv.WriteOptions(include_header=False))
        yield text.getvalue()


def _for_copy(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(values.type):
        # The session is in UTC, and both sides handle a time without a zone much faster.
        return values.cast(pa.timestamp(values.type.unit))
    if pa.types.is_binary(values.type):
        return pc.binary_replace_slice(as_text(values), 0, 0, "\\x")
    return values


def _copy_text(values: pa.ChunkedArray) -> list[str | None]:
    return list(_for_copy(values).cast(pa.string()).to_pylist())
