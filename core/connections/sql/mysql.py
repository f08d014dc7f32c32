"""MySQL and MariaDB, through PyMySQL."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pymysql
from pymysql.constants import ER
from sqlalchemy.engine import URL

from core.connections.sql.database import (
    ASK_FOR_RIGHTS,
    CHECK_THE_SERVER,
    END_THE_LOCK,
    Database,
    SqlColumn,
    TableLayout,
    with_percent_marks,
)
from core.connections.sql.mysql_settings import UNTRUSTED, connection_settings
from core.connections.sql.server_types import held_by
from core.errors import PipedeckError
from core.tables.keys import Key
from core.tables.spelling import INSTANT, UTC_DATETIME, is_number

LOCK_WAIT_SECONDS = 600
INSERT_ROWS = 10_000
KEY_CHARACTERS = 760  # InnoDB indexes 3,072 bytes, and a character may take four.
# The codes for a closed connection, a full disk, too many sessions, a shutdown and a replica.
UNAVAILABLE = (0, 1021, 1040, 1053, 1114, 1203, 1226, 1290, 1836, 1927, 4031)
BUSY = (ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK, ER.QUERY_INTERRUPTED)
DENIED = (ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR)


class MySQL(Database):
    driver_error = pymysql.Error

    def __init__(self, url: URL) -> None:
        self._host, self._database = url.host or "localhost", url.database
        self.label = f"the database {url.database} on {self._host}"
        self._settings = connection_settings(url, self.label)
        with self.explaining("connect to"):
            self.connection = pymysql.connect(**self._settings)
            # Outside strict mode the server cuts and rounds values with only a warning.
            self.execute(
                "SET time_zone = '+00:00', sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), "
                "'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO')"
            )
        is_mariadb = "MariaDB" in self.connection.get_server_info()
        self._exact_collation = "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"

    def close(self) -> None:
        if self.connection.open:
            self.connection.close()

    def diagnose(self, error: Exception) -> tuple[str, str, str | None]:
        code, reason = error.args if len(error.args) == 2 else (-1, error)
        if "CERTIFICATE_VERIFY_FAILED" in str(reason):
            return str(reason), UNTRUSTED, f"host:{self._host}"
        is_from_client = 2000 <= code < 3000
        if not hasattr(self, "connection") or is_from_client or code in UNAVAILABLE:
            return str(reason), CHECK_THE_SERVER, f"host:{self._host}"
        if code in BUSY:
            return str(reason), END_THE_LOCK, f"host:{self._host}"
        return str(reason), ASK_FOR_RIGHTS if code in DENIED else "", None

    @contextmanager
    def transaction(self, lock: str | None) -> Iterator[None]:
        """A change to a table's columns commits at once here, so it must come before any row."""
        name = f"pipedeck {hashlib.sha256(f'{self._database} {lock}'.encode()).hexdigest()[:32]}"
        if lock and self.execute(f"SELECT GET_LOCK('{name}', {LOCK_WAIT_SECONDS})") != [(1,)]:
            raise PipedeckError(
                f"Another pipeline has been writing to {lock} in {self.label} for too long.",
                END_THE_LOCK,
                f"host:{self._host}",
            )
        try:
            self.connection.begin()
            yield
            self.connection.commit()
        finally:
            with suppress(pymysql.Error):  # A lost connection has rolled back and unlocked already.
                self.connection.rollback()
                self.execute(f"DO RELEASE_LOCK('{name}')")

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def layout(self, table: str) -> TableLayout:
        try:
            described = self.execute(f"SHOW FULL COLUMNS FROM {table}")
        except pymysql.ProgrammingError as error:
            if error.args[0] == ER.NO_SUCH_TABLE:
                return TableLayout()
            raise
        columns = tuple(
            SqlColumn(
                name,
                _declared(kind, collation, comment),
                required=nullable == "NO",
                automatic=default is not None or bool(extra),
            )
            for name, kind, collation, nullable, _, default, extra, _, comment in described
        )
        keys = defaultdict(set)
        for _, repeatable, index, _, name, *_ in self.execute(f"SHOW INDEX FROM {table}"):
            if not repeatable:
                keys[index].add(name)
        return TableLayout(columns, tuple(map(frozenset, keys.values())))

    def table_options(self, key: Key) -> str:
        return "ENGINE = InnoDB"

    def drop_temporary(self, table: str) -> None:
        self.execute(f"DROP TEMPORARY TABLE IF EXISTS {table}")

    def declare(self, kind: pa.DataType, key_columns: int) -> str | None:
        if pa.types.is_decimal(kind):
            return "decimal(65,30)"  # Later values may have more places than the first.
        if pa.types.is_integer(kind):
            return "bigint unsigned" if kind == pa.uint64() else "bigint"
        if is_number(kind):
            return "double"
        length = KEY_CHARACTERS // key_columns if key_columns else 0
        # The usual collations would take the sensors a1, A1 and á1 for one.
        text = f"{f'varchar({length})' if length else 'longtext'} COLLATE {self._exact_collation}"
        binary = f"varbinary({length})" if length else "longblob"
        names = {INSTANT: UTC_DATETIME, pa.date32(): "date", pa.bool_(): "tinyint(1)", pa.binary(): binary}
        return None if pa.types.is_null(kind) else names.get(kind, text)

    def widen(self, table: str, column: SqlColumn, declared: str) -> None:
        """MODIFY drops every attribute of the column that the statement does not repeat."""
        described = self.execute(f"SHOW FULL COLUMNS FROM {table}")
        *_, default, extra, _, comment = next(row for row in described if row[0] == column.name)
        kept = {
            "NOT NULL": column.required,
            f"DEFAULT ({default})": default is not None,
            "AUTO_INCREMENT": "auto_increment" in extra,
            f"COMMENT {self.connection.escape(comment)}": comment,
        }
        attributes = " ".join(attribute for attribute, is_set in kept.items() if is_set)
        self.execute(f"ALTER TABLE {table} MODIFY {self.quote(column.name)} {declared} {attributes}")

    def holds(self, column: SqlColumn, offered: pa.DataType) -> pa.DataType:
        return held_by(column.declared, offered, default_second_digits=0)

    def unstorable(self, column: SqlColumn, values: pa.ChunkedArray) -> pa.ChunkedArray | None:
        return pc.is_inf(values) if pa.types.is_floating(values.type) else None

    def comparable(self, expression: str, column: SqlColumn) -> str:
        # Unlike long text itself, its digest can be indexed and grouped in full.
        return f"UNHEX(SHA2({expression}, 256))" if "COLLATE" in column.declared else expression

    def same(self, left: str, right: str) -> str:
        return f"({left}) <=> ({right})"

    def update_from(self, table: str, source: str, names: Sequence[str], condition: str) -> int:
        assignments = ", ".join(f"t.{name} = s.{name}" for name in map(self.quote, names))
        return self.change(
            f"UPDATE {source} AS s STRAIGHT_JOIN {table} AS t ON {condition} SET {assignments}"
        )

    def delete_matching(self, table: str, source: str, condition: str) -> int:
        return self.change(f"DELETE t FROM {source} AS s STRAIGHT_JOIN {table} AS t ON {condition}")

    def insert(self, table: str, rows: pa.Table) -> None:
        start = f"INSERT INTO {table} ({self.listed(rows.column_names)})".replace("%", "%%")
        statement = f"{start} VALUES ({', '.join(['%s'] * rows.num_columns)})"
        for batch in rows.to_batches(INSERT_ROWS):
            columns = [_for_driver(values).to_pylist() for values in batch.columns]
            self.connection.cursor().executemany(statement, list(zip(*columns, strict=True)))

    @contextmanager
    def select(self, query: str, values: Mapping[str, Any]) -> Iterator[Any]:
        # The server drops a client that stops reading, as this one does while a round is delivered.
        self.execute("SET net_write_timeout = 3600")
        self.execute("SET SESSION TRANSACTION READ ONLY")
        cursor = self.connection.cursor(pymysql.cursors.SSCursor)
        try:
            cursor.execute(with_percent_marks(query, values), values)
            yield cursor
        except GeneratorExit:
            self._cancel()
            raise
        finally:
            with suppress(pymysql.Error):
                cursor.close()

    def _cancel(self) -> None:
        """Closing a cursor reads the rest of its answer, which for a preview may be the whole of a huge table."""
        with suppress(pymysql.Error), pymysql.connect(**self._settings) as other:
            other.cursor().execute(f"KILL QUERY {self.connection.thread_id():d}")


def _declared(kind: str, collation: str | None, comment: str) -> str:
    if f"{kind} COMMENT '{comment}'" == UTC_DATETIME:
        return UTC_DATETIME
    return f"{kind} COLLATE {collation}" if collation else kind


def _for_driver(values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp(values.type.unit)).cast(pa.string())
    return values
