"""A connection to PostgreSQL. Nothing outlasts a transaction, since a pooler may then pass the session on."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql
from psycopg.adapt import Buffer, Loader
from psycopg.types.string import TextLoader
from sqlalchemy.engine import URL

from core.connections.failures import Obstacle
from core.connections.sql.database import Database, SqlColumn, TableLayout, with_percent_marks
from core.connections.sql.postgres.binary_copy import BINARY_TYPES, as_binary
from core.connections.sql.postgres.misfits import text_misfits
from core.connections.sql.postgres.spelling import as_array, as_csv, as_strings
from core.connections.sql.postgres.views import views_set_aside
from core.connections.sql.server_types import INTEGER_BITS, beyond_size, held_by
from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.keys import Key
from core.tables.spelling import INSTANT, is_moment, is_number

LONGEST_NAME = 63
BULK_ROWS = 5_000
COPY_ROWS = 10_000
SMALL_ROUND_BYTES = 100_000
MOST_LISTED_VALUES = 5_000

# With the usual work_mem, the load of bulk_load that changes every row takes 1.15 times as long.
SETTINGS = (
    "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; "
    "SET LOCAL lock_timeout = '10min'; SET LOCAL work_mem = '64MB'"
)
# Otherwise a session goes on waiting for a lock after its run was stopped. Windows lacks this check.
NOTICE_A_LOST_CLIENT = (
    "SELECT set_config('client_connection_check_interval', '1s', true) "
    "WHERE version() !~* 'visual c|msvc|mingw|windows'"
)

# By the beginning of the SQLSTATE code.
OBSTACLES = {
    Obstacle.UNREACHABLE: ("08", "25P03", "53", "57P", "58", "25006"),  # The last is a standby's.
    Obstacle.REFUSED_LOGIN: ("28",),
    Obstacle.NO_PERMISSION: ("42501",),
    Obstacle.BUSY: ("40", "55P03", "57014"),  # A deadlock, and the time limits of locks and statements.
}
# libpq gives no code while it connects.
UNTRUSTED = re.compile("certificate verify failed|server certificate|root certificate|does not support SSL")
REFUSED_LOGIN = re.compile(
    "authentication|password|pg_hba|does not exist|no such|not permitted|permission denied"
)
TRUST_THE_SERVER = (
    "Check `sslmode` in the url, and give the certificate of the server's authority as `sslrootcert`."
)

COLUMNS = """
    SELECT attname,
           CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod)
                        ELSE format_type(atttypid, atttypmod) END,
           attnotnull, atthasdef OR attidentity <> '', attgenerated <> '', attidentity = 'a',
           'citext' IN (typname, typbasetype::regtype::text) OR c.oid IS NOT NULL,
           c.collnamespace::regnamespace::text || '.' || quote_ident(c.collname)
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_collation c ON c.oid = attcollation AND NOT collisdeterministic
    WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
UNIQUE_KEYS = """
    SELECT array_agg(attname::text)
    FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
    WHERE indrelid = to_regclass(%s) AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
    GROUP BY indexrelid, indisprimary ORDER BY indisprimary DESC"""
KIND = "SELECT relkind IN ('v', 'f'), row_security_active(oid) FROM pg_class WHERE oid = to_regclass(%s)"
CASCADES = """
    SELECT DISTINCT conrelid::regclass::text FROM pg_constraint
    WHERE confrelid = to_regclass(%s) AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd') ORDER BY 1"""
TABLES = """
    SELECT CASE WHEN pg_table_is_visible(c.oid) THEN relname::text ELSE nspname || '.' || relname END,
           has_table_privilege(c.oid, 'INSERT')
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND has_schema_privilege(n.oid, 'USAGE')
    AND nspname !~ '^(pg_|information_schema$)' ORDER BY 1"""
MAY_WRITE = """
    SELECT coalesce(
        has_table_privilege(to_regclass(%(table)s), 'INSERT'),
        has_schema_privilege(
            CASE WHEN cardinality(parse_ident(%(table)s)) > 1 THEN (parse_ident(%(table)s))[1]
                 ELSE current_schema() END, 'CREATE'),
        false)"""


class Postgres(Database):
    driver_error = psycopg.Error
    connection: psycopg.Connection[Any]
    most_inline_bytes = 100 * 2**20

    def __init__(self, url: URL) -> None:
        self.host = url.host or "localhost"
        self.label = f"the database {url.database or url.username} on {self.host}"
        settings: dict[str, Any] = {"connect_timeout": 15, "application_name": "pipedeck"}
        settings |= url.translate_connect_args(username="user", database="dbname") | dict(url.query)
        settings["client_encoding"] = "UTF8"
        with self.explaining("connect to"):
            self.connection = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)

    def diagnose(self, error: Exception, failed: str) -> PipedeckError:
        assert isinstance(error, psycopg.Error)
        obstacle = _obstacle(error)
        hint = TRUST_THE_SERVER if obstacle is Obstacle.UNTRUSTED else error.diag.message_hint
        return self.failure(f"{failed}: {_reason(error)}", obstacle, hint or "")

    @contextmanager
    def transaction(self, lock: str | None) -> Iterator[None]:
        with self.connection.transaction():
            is_recent = self.connection.info.server_version >= 140000
            self.execute(f"{SETTINGS}; {NOTICE_A_LOST_CLIENT}" if is_recent else SETTINGS)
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
        is_view, has_row_security = self.connection.execute(KIND, [table]).fetchone() or (False, False)
        return TableLayout(columns, keys, is_view, has_row_security)

    def tables(self) -> list[str]:
        return [name for name, _ in self.execute(TABLES)]

    def may_write(self, table: str | None) -> bool:
        if self.execute("SHOW transaction_read_only") == [("on",)]:
            return False
        if table is None and any(may_insert for _, may_insert in self.execute(TABLES)):
            return True
        return self.connection.execute(MAY_WRITE, {"table": table}).fetchone() == (True,)

    def cascades(self, table: str) -> list[str]:
        return [name for (name,) in self.connection.execute(CASCADES, [table])]

    def can_widen(self, column: SqlColumn) -> bool:
        return not (column.fixed or column.computed)

    def widen(self, table: str, column: SqlColumn) -> None:
        # A view with an expression such as round(avg(v), 1) works with numeric, but not with a double.
        for declared in ("double precision", "numeric"):
            try:
                with views_set_aside(self.connection, table, column.name):
                    self.execute(
                        f"ALTER TABLE {table} ALTER COLUMN {self.quote(column.name)} TYPE {declared}"
                    )
                return
            except (psycopg.ProgrammingError, psycopg.NotSupportedError, psycopg.InternalError) as error:
                refusal = error
        raise self.failure(
            f"The column {column.name} of {table} holds whole numbers, and could not be changed to take "
            f"decimals: {_reason(refusal)}",
            _obstacle(refusal),
            "Have the table's owner change its type to double precision, and run again.",
        )

    @cached_property
    def has_temporary_tables(self) -> bool:
        return bool(self.execute("SELECT has_database_privilege(current_database(), 'TEMP')")[0][0])

    def stage(self, columns: Sequence[SqlColumn], rows: pa.Table) -> str:
        """A temporary table for each poll would bloat the server's catalog."""
        if rows.nbytes < SMALL_ROUND_BYTES:
            return self.inline(columns, rows)
        return super().stage(columns, rows)

    def inline(self, columns: Sequence[SqlColumn], rows: pa.Table) -> str:
        arrays = [f"{self._literal(as_array(as_strings(values)))}::text[]" for values in rows.columns]
        typed = []
        for column in columns:
            name = self.quote(column.name)
            typed.append(
                f"{name if column.name in rows.column_names else 'NULL'}::{column.declared} AS {name}"
            )
        source = f"unnest({', '.join(arrays)}) AS u ({self.listed(rows.column_names)})"
        return f"(SELECT {', '.join(typed)} FROM {source})"

    def definition(self, columns: Sequence[SqlColumn], key: Key, *, temporary: bool) -> str:
        definition = super().definition(columns, key, temporary=temporary)
        return f"{definition} ON COMMIT DROP" if temporary else definition

    def vacate(self, name: str) -> str:
        self.execute(f"DROP TABLE IF EXISTS pg_temp.{name}")
        return f"pg_temp.{name}"

    def materialize(self, name: str, query: str) -> str:
        return f"({query})"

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

    def misfits(self, column: SqlColumn, values: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
        yield from beyond_size(column.declared, values)
        if pa.types.is_string(values.type):
            yield from text_misfits(self.connection, column.declared, values)

    def as_list(self, documents: pa.ChunkedArray, column: SqlColumn) -> pa.ChunkedArray:
        if not column.declared.endswith("]"):
            return documents
        if column.declared.removesuffix("[]") in INTEGER_BITS:
            documents = pc.replace_substring_regex(documents, r"\.0\b", "")
        spelled = [text and as_array(json.loads(text)) for text in documents.to_pylist()]
        return pa.chunked_array([spelled], pa.string())

    def comparable(self, expression: str, column: SqlColumn) -> str:
        lacks_equality = re.fullmatch(r"json|xml|point|polygon|citext", column.declared)
        expression = f"{expression}::text" if lacks_equality else expression
        return f'{expression} COLLATE "C"' if column.collation else expression

    def same(self, left: str, right: str) -> str:
        return f"({left}) IS NOT DISTINCT FROM ({right})"

    def delete_matching(self, table: str, source: str, condition: str) -> int:
        return self.change(f"DELETE FROM {table} AS t USING {source} AS s WHERE {condition}")

    def insert_from(self, table: str, names: Sequence[str], query: str) -> None:
        """As with COPY, an identity column takes the value that it is given."""
        super().insert_from(table, names, f"OVERRIDING SYSTEM VALUE {query}")

    def insert(self, table: str, rows: pa.Table) -> None:
        form, spell = "csv", as_csv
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
        spelled = zip(*(as_strings(values) for values in ends.columns), strict=True)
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
                low, high = map(self._literal, as_strings(ends))
                conditions.append(f"{column} BETWEEN {low} AND {high}")
            elif 0 < len(distinct) <= MOST_LISTED_VALUES:
                conditions.append(f"{column} IN ({', '.join(map(self._literal, as_strings(distinct)))})")
        return conditions

    def _literal(self, text: str | None) -> str:
        return sql.Literal(text).as_string(self.connection)

    @contextmanager
    def select(self, query: str, values: Mapping[str, Any]) -> Iterator[Any]:
        with self.transaction(lock=None), self.connection.cursor("pipedeck_answer") as cursor:
            self.execute("SET TRANSACTION READ ONLY; SET LOCAL cursor_tuple_fraction = 1")
            for kind in ("json", "jsonb", "uuid", "inet", "cidr", "interval", "time", "timetz"):
                cursor.adapters.register_loader(kind, TextLoader)
            for kind in ("date", "timestamp", "timestamptz"):
                cursor.adapters.register_loader(kind, _TimeOrText)
            yield cursor.execute(with_percent_marks(query, values), values)


class _TimeOrText(Loader):
    """A time that Python does not have, such as infinity, stays text."""

    def __init__(self, oid: int, context: Any = None) -> None:
        super().__init__(oid, context)
        usual = psycopg.adapters.get_loader(oid, self.format)
        assert usual
        self._load_time = usual(oid, context).load

    def load(self, data: Buffer) -> Any:
        try:
            return self._load_time(data)
        except psycopg.DataError:
            return bytes(data).decode()


def _reason(error: psycopg.Error) -> str:
    return " ".join(filter(None, [error.diag.message_primary, error.diag.message_detail])) or str(error)


def _obstacle(error: psycopg.Error) -> Obstacle | None:
    if error.sqlstate:
        return next((kind for kind, codes in OBSTACLES.items() if error.sqlstate.startswith(codes)), None)
    if not isinstance(error, psycopg.OperationalError):
        return None
    if UNTRUSTED.search(str(error)):
        return Obstacle.UNTRUSTED
    return Obstacle.REFUSED_LOGIN if REFUSED_LOGIN.search(str(error)) else Obstacle.UNREACHABLE
