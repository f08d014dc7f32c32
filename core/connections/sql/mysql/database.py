"""A connection to MySQL or MariaDB."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pymysql
from pymysql.constants import CR, ER, FIELD_TYPE
from sqlalchemy.engine import URL

from core.connections.failures import Obstacle
from core.connections.sql.database import ROUND, Database, SqlColumn, TableLayout, with_percent_marks
from core.connections.sql.mysql.misfits import misfits
from core.connections.sql.mysql.settings import UNTRUSTED, connection_settings
from core.connections.sql.server_types import INTEGER_BITS, beyond_size, held_by, type_name
from core.errors import PipedeckError
from core.tables.keys import Key
from core.tables.spelling import INSTANT, UTC_DATETIME, as_text, is_number

LOCK_WAIT_SECONDS = 600
NOT_INSERTABLE = 1471  # A view that takes no rows.
INSERT_ROWS = 10_000
KEY_CHARACTERS = 760  # InnoDB indexes 3,072 bytes, and a character may take four.
EXACT_COLLATIONS = ("_nopad_bin", "_0900_bin")  # Any other _bin ignores spaces at the end.
ROW_ID = "pipedeck_row bigint unsigned AUTO_INCREMENT{} PRIMARY KEY"
"""For a table without a key, on a server that insists on one."""
REQUIRES_KEYS = """
    SHOW VARIABLES WHERE Variable_name IN ('sql_require_primary_key', 'innodb_force_primary_key')
    AND Value = 'ON'"""
CASCADES = """
    SELECT DISTINCT table_name FROM information_schema.referential_constraints
    WHERE (unique_constraint_schema, referenced_table_name) = (coalesce(%s, database()), %s)
    AND table_name <> referenced_table_name AND delete_rule NOT IN ('NO ACTION', 'RESTRICT') ORDER BY 1"""
IS_VIEW = """
    SELECT 1 FROM information_schema.tables
    WHERE table_schema = coalesce(%s, database()) AND table_name = %s AND table_type = 'VIEW'"""

OBSTACLES = {
    # A closed connection, a full disk, too many sessions, a shutdown, a replica, and the client's own errors.
    Obstacle.UNREACHABLE: (0, 1021, 1114, 1040, 1203, 1226, 1053, 1927, 4031, 1290, 1836, *range(2000, 3000)),
    Obstacle.NO_PERMISSION: (
        ER.DBACCESS_DENIED_ERROR,
        ER.TABLEACCESS_DENIED_ERROR,
        ER.COLUMNACCESS_DENIED_ERROR,
    ),
    Obstacle.BUSY: (ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK, ER.QUERY_INTERRUPTED),
}


class MySQL(Database):
    driver_error = pymysql.Error
    most_inline_bytes = 4 * 2**20  # As text this is up to four times as much, and MariaDB takes 16 MB.

    def __init__(self, url: URL) -> None:
        self.host, self._database = url.host or "localhost", url.database
        self.label = f"the database {url.database} on {self.host}"
        self._settings = connection_settings(url, self.label)
        self._is_logged_in = False
        with self.explaining("connect to"):
            self.connection = pymysql.connect(**self._settings)
            # Outside strict mode the server cuts and rounds values with only a warning.
            self.execute(
                f"SET time_zone = '+00:00', lock_wait_timeout = {LOCK_WAIT_SECONDS}, "
                "sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO')"
            )
        self._is_logged_in = True
        is_mariadb = "MariaDB" in self.connection.get_server_info()
        self._exact_collation = "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"

    def close(self) -> None:
        if self.connection.open:
            self.connection.close()

    def diagnose(self, error: Exception, failed: str) -> PipedeckError:
        code, reason = error.args if len(error.args) == 2 else (-1, error)
        message = f"{failed}: {reason}"
        if "CERTIFICATE_VERIFY_FAILED" in str(reason) or code == CR.CR_SSL_CONNECTION_ERROR:
            return self.failure(message, Obstacle.UNTRUSTED, UNTRUSTED)
        obstacle = next((kind for kind, codes in OBSTACLES.items() if code in codes), None)
        if not self._is_logged_in and obstacle is not Obstacle.UNREACHABLE:
            obstacle = Obstacle.REFUSED_LOGIN
        return self.failure(message, obstacle)

    @contextmanager
    def transaction(self, lock: str | None) -> Iterator[None]:
        """A change to a table's columns commits at once here, so it must come before any row."""
        name = f"pipedeck {hashlib.sha256(f'{self._database} {lock}'.encode()).hexdigest()[:32]}"
        if lock and self.execute(f"SELECT GET_LOCK('{name}', {LOCK_WAIT_SECONDS})") != [(1,)]:
            message = f"Another pipeline has been writing to {lock} in {self.label} for too long."
            raise self.failure(message, Obstacle.BUSY)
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

    def tables(self) -> list[str]:
        return sorted(name for (name,) in self.execute("SHOW TABLES"))

    def may_write(self, table: str | None) -> bool:
        if table is None:
            return self.may_write("pipedeck_new") or any(map(self.may_write, map(self.quote, self.tables())))
        try:
            exists = bool(self.layout(table).columns)
            statement = f"INSERT INTO {table} () VALUES ()" if exists else f"CREATE TABLE {table} (a int)"
            # The server checks the user's rights when it prepares a statement, which is never executed.
            self.connection.cursor().execute("PREPARE pipedeck_test FROM %s", [statement])
        except pymysql.Error as error:
            if error.args[0] in (*OBSTACLES[Obstacle.NO_PERMISSION], NOT_INSERTABLE):
                return False
            raise
        return True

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
                computed=" GENERATED" in extra,
                is_loose=bool(collation) and not collation.endswith(EXACT_COLLATIONS),
            )
            for name, kind, collation, nullable, _, default, extra, _, comment in described
        )
        # An invisible row id, which the server or `definition` added, is no key of the rows that people see.
        row_ids = [row[0] for row in described if re.search("auto_increment.*INVISIBLE", row[6])]
        keys = defaultdict(set)
        for _, repeatable, index, _, name, *_ in self.execute(f"SHOW INDEX FROM {table}"):
            if not repeatable and name not in row_ids:
                keys[index].add(name)
        is_view = not keys and bool(self._ask_about(table, IS_VIEW))
        return TableLayout(columns, tuple(map(frozenset, keys.values())), is_view)

    def cascades(self, table: str) -> list[str]:
        return [name for (name,) in self._ask_about(table, CASCADES)]

    def _ask_about(self, table: str, query: str) -> list[Any]:
        """Run a query whose parameters are a table's schema and its name."""
        *schema, name = (part.replace("``", "`") for part in re.findall(r"`((?:[^`]|``)*)`", table))
        cursor = self.connection.cursor()
        cursor.execute(query, [schema[0] if schema else None, name])
        return list(cursor.fetchall())

    def definition(self, columns: Sequence[SqlColumn], key: Key, *, temporary: bool) -> str:
        parts = [f"{self.quote(column.name)} {column.declared}" for column in columns]
        if key.unique and not temporary:
            parts.append(f"PRIMARY KEY ({self.listed(key.columns)})")
        elif self._requires_keys:
            parts.append(ROW_ID.format("" if temporary else " INVISIBLE"))
        if key.unique and temporary:
            parts.append(f"INDEX ({self.indexed(columns, key)})")
        return f"({', '.join(parts)}) ENGINE = InnoDB"

    @cached_property
    def _requires_keys(self) -> bool:
        return bool(self.execute(REQUIRES_KEYS))

    def indexed(self, columns: Sequence[SqlColumn], key: Key) -> str:
        """An index holds only the start of a long text."""
        names = {column.name: type_name(column.declared) for column in columns}
        parts = []
        for name in key.columns:
            part = self.quote(name)
            if names[name].endswith(("text", "blob")):
                most = 63 if names[name].startswith("tiny") else KEY_CHARACTERS
                part += f"({min(most, KEY_CHARACTERS // len(key.columns))})"
            parts.append(part)
        return ", ".join(parts)

    @cached_property
    def has_temporary_tables(self) -> bool:
        try:
            self.create_temporary(ROUND, [SqlColumn("n", "int")], Key())
        except pymysql.OperationalError as error:
            if error.args[0] in OBSTACLES[Obstacle.NO_PERMISSION]:
                return False
            raise
        return True

    def vacate(self, name: str) -> str:
        self.execute(f"DROP TEMPORARY TABLE IF EXISTS {name}")
        return name

    def materialize(self, name: str, query: str) -> str:
        """MySQL cannot read a temporary table twice in one statement."""
        if not self.has_temporary_tables:
            return f"({query})"
        row_id = f"({ROW_ID.format('')})" if self._requires_keys else ""
        self.execute(f"CREATE TEMPORARY TABLE {self.vacate(name)} {row_id} AS {query}")
        return name

    def inline(self, columns: Sequence[SqlColumn], rows: pa.Table) -> str:
        texts = [_as_json_text(values).to_pylist() for values in rows.columns]
        document = self.connection.escape(json.dumps(list(zip(*texts, strict=True)), separators=(",", ":")))
        fields, selected = [], []
        for number, column in enumerate(columns):
            kind, conversion = _json_column(column, rows)
            position = (
                rows.column_names.index(column.name) if column.name in rows.column_names else len(texts)
            )
            fields.append(f"c{number} {kind} PATH '$[{position}]' ERROR ON ERROR")
            selected.append(f"{conversion.format(f'c{number}')} AS {self.quote(column.name)}")
        source = f"JSON_TABLE({document}, '$[*]' COLUMNS ({', '.join(fields)})) AS j"
        # The limit makes the server store and index the rows once, and not parse them for each row of a join.
        return f"(SELECT {', '.join(selected)} FROM {source} LIMIT {rows.num_rows})"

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

    def can_widen(self, column: SqlColumn) -> bool:
        return type_name(column.declared) in INTEGER_BITS and not column.computed

    def widen(self, table: str, column: SqlColumn) -> None:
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
        self.execute(f"ALTER TABLE {table} MODIFY {self.quote(column.name)} double {attributes}")

    def holds(self, column: SqlColumn, offered: pa.DataType) -> pa.DataType:
        if type_name(column.declared) == "bit" and pa.types.is_binary(offered):
            return offered
        if type_name(column.declared) in ("bit", "year"):
            return pa.uint64()
        return held_by(column.declared, offered, default_second_digits=0)

    def misfits(self, column: SqlColumn, values: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
        yield from beyond_size(column.declared, values)
        yield from misfits(column.declared, values)

    def comparable(self, expression: str, column: SqlColumn) -> str:
        # Unlike long text itself, its digest can be indexed and grouped in full.
        return f"UNHEX(SHA2({expression}, 256))" if "COLLATE" in column.declared else expression

    def same(self, left: str, right: str) -> str:
        return f"({left}) <=> ({right})"

    def update_from(
        self, table: str, source: str, names: Sequence[str], condition: str, verb: str = "UPDATE"
    ) -> int:
        assignments = ", ".join(f"t.{name} = s.{name}" for name in map(self.quote, names))
        return self.change(
            f"{verb} {source} AS s STRAIGHT_JOIN {table} AS t ON {condition} SET {assignments}"
        )

    def respell(self, table: str, source: str, names: Sequence[str], condition: str) -> int:
        """A foreign key may forbid even this. The row then keeps its spelling, by which others refer to it."""
        return self.update_from(table, source, names, condition, "UPDATE IGNORE")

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

    def unrounded(self, source: str, values: Mapping[str, Any]) -> tuple[str, list[str]]:
        """The server prints a FLOAT with six digits, and a DOUBLE with all that it has."""
        types = self._types_in(source, values)
        floats = [name for name, kind in types.items() if kind == FIELD_TYPE.FLOAT]
        selected = (
            ("{0} * 1e0 AS {0}" if name in floats else "{0}").format(self.quote(name)) for name in types
        )
        return ", ".join(selected) if floats else "*", floats

    def in_order(self, query: str, values: Mapping[str, Any]) -> str:
        """Only a subquery with a LIMIT keeps its order. One that has its own takes no second."""
        limited = f"{query}\nLIMIT {2**64 - 1}"
        is_ordered = re.search(r"\bORDER\s+BY\b", query, re.IGNORECASE)
        return limited if is_ordered and self._types_in(f"({limited}) AS q", values) else query

    def _types_in(self, source: str, values: Mapping[str, Any]) -> dict[str, int]:
        """Empty for a statement that cannot be a subquery, such as SHOW."""
        try:
            with self.select(f"SELECT * FROM {source} LIMIT 0", values) as cursor:
                return {name: kind for name, kind, *_ in cursor.description}
        except pymysql.Error as error:
            if any(error.args[0] in codes for codes in OBSTACLES.values()):
                raise
            return {}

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


def _as_json_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return as_text(_for_driver(values))


def _json_column(column: SqlColumn, rows: pa.Table) -> tuple[str, str]:
    """A type that JSON_TABLE has for this column, and the SQL that turns such a value into the column's."""
    name, collation = type_name(column.declared), "".join(column.declared.partition(" COLLATE ")[1:])
    if column.name in rows.column_names and pa.types.is_binary(rows[column.name].type):
        # Without CONCAT, MariaDB's UNHEX gives no bytes for a column of JSON_TABLE.
        return "longtext", "CONV({}, 16, 10) + 0" if name == "bit" else "UNHEX(CONCAT({}))"
    if name in ("json", "uuid", "inet4", "inet6"):
        return "longtext", f"CAST({{}} AS {name})"
    if collation and column.name in rows.column_names:
        # MariaDB indexes the rows for a join only if their key is short.
        longest = pc.max(pc.utf8_length(rows[column.name])).as_py() or 1
        return f"varchar({longest}){collation}" if longest < 256 else f"longtext{collation}", "{}"
    if name in ("enum", "set"):
        return f"longtext{collation}", "{}"
    if name == "bit":
        return "bigint unsigned", "{}"
    return column.declared.partition(" COMMENT ")[0], "{}"
