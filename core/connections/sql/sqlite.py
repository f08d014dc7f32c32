"""SQLite, through the standard library."""

import os
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.failures import Obstacle
from core.connections.sql.database import Database, SqlColumn, TableLayout
from core.connections.sql.sqlite_values import Values
from core.errors import PipedeckError
from core.prefetch import Background
from core.system.privacy import private_file, private_folder
from core.tables.arrays import contiguous
from core.tables.counts import Counts
from core.tables.keys import Key
from core.tables.spelling import INSTANT, is_number, spell_times

LOCK_WAIT_SECONDS = 120
_PAGE_BYTES = 16_384
"""Pages of half the size make a load a tenth slower. Larger ones add to what each poll writes."""
_LOG_PAGES = 8000
"""The log is emptied at this size. A thread has copied most of it by then, which saves a large load 5%."""
_MANY_ROWS = 10_000
UTC_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d(?:\.(\d{1,6}))?(Z|\+00(?::?00)?|)")
OWN_TIME = "2000-01-01 00:00:00.000000Z"  # One width, so that text order is time order.

STRICT_TYPES = {"TIMESTAMP": "TEXT", "DATE": "TEXT", "BOOLEAN": "INTEGER", "NUMERIC": "ANY", "": "ANY"}
"""What a STRICT table has in place of the types that it does not know."""

LOOSE_COLLATIONS = (("NOCASE", "A"), ("RTRIM", "a "))
"""Each with a text that it takes for "a"."""

OBSTACLES = {
    sqlite3.SQLITE_BUSY: (Obstacle.BUSY, "Another program is holding the file. Save or close it there."),
    sqlite3.SQLITE_NOTADB: (Obstacle.UNREACHABLE, "Check that the url names an SQLite file."),
    sqlite3.SQLITE_CORRUPT: (Obstacle.UNREACHABLE, "Restore the file from a backup."),
    sqlite3.SQLITE_CANTOPEN: (
        Obstacle.UNREACHABLE,
        "Check that the file exists and that this user may open it.",
    ),
    sqlite3.SQLITE_IOERR: (Obstacle.UNREACHABLE, "Check the file's disk and its mount."),
    sqlite3.SQLITE_READONLY: (
        Obstacle.NO_PERMISSION,
        "Check that this user may write to the file and its folder.",
    ),
}


class SQLite(Database):
    driver_error = sqlite3.Error
    connection: sqlite3.Connection

    def __init__(self, path: Path, *, create: bool, private: bool = False) -> None:
        self.label, self.host, self._path = str(path), path.name, path
        self._copying = Background()
        is_new = create and not path.exists()
        if is_new and private:
            private_file(private_folder(path.parent) / path.name)  # SQLite gives its log the same mode.
        elif is_new:
            with suppress(OSError):  # Opening the file then fails, and says so.
                path.parent.mkdir(parents=True, exist_ok=True)
        with self.explaining("open"):
            self.connection = sqlite3.connect(
                f"{path.absolute().as_uri()}?mode={'rwc' if create else 'ro'}",
                uri=True,
                timeout=LOCK_WAIT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            self.execute("PRAGMA foreign_keys = ON")
            self.execute(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES}")
        if is_new:
            # In WAL mode, dashboards never block a load. The switch fails if another run is just making it.
            with suppress(sqlite3.OperationalError):
                self.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
                self.execute("PRAGMA journal_mode = WAL")

    def diagnose(self, error: Exception, failed: str) -> PipedeckError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # The higher bits only give details.
        if code == sqlite3.SQLITE_FULL:
            return PipedeckError(f"{failed}: {error}", "Free some space on its disk.", "disk")
        obstacle, hint = OBSTACLES.get(code, (None, ""))
        if "foreign key" in str(error).lower():
            hint = "Load the rows that these refer to first, or mend the table's foreign keys."
        return self.failure(f"{failed}: {error}", obstacle, hint)

    def failure(self, message: str, obstacle: Obstacle | None, hint: str = "") -> PipedeckError:
        error = super().failure(message, obstacle, hint)
        error.cause = error.cause and f"database:{self._path.name}"  # A file has no host.
        return error

    @contextmanager
    def transaction(self, lock: str | None) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE" if lock else "BEGIN")
        changes_before = self.connection.total_changes
        with self.connection:
            # A replacement deletes rows and adds them again, and a row may refer to a later one.
            self.execute("PRAGMA defer_foreign_keys = ON")
            yield
        if self.connection.total_changes - changes_before > _MANY_ROWS:
            self._copying.start(self._checkpoint)

    def _checkpoint(self) -> None:
        """If this fails, a later commit or `close` does it."""
        uri = f"{self._path.absolute().as_uri()}?mode=rw"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.execute("PRAGMA wal_checkpoint").fetchall()

    def close(self) -> None:
        self._copying.close()
        # While a dashboard has the file open, closing alone would leave the rows in the log beside it.
        with suppress(sqlite3.Error):
            self.execute("PRAGMA wal_checkpoint")
        super().close()

    def quote(self, name: str) -> str:
        # SQLite reads an unknown name in double quotes as text, which would hide a mistake.
        return "`" + name.replace("`", "``") + "`"

    def locate(self, name: str) -> str:
        return self.quote(name)

    def tables(self) -> list[str]:
        found = self.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY 1")
        return [name for (name,) in found if not name.startswith("sqlite_")]

    def may_write(self, table: str | None) -> bool:
        self.tables()  # A file that is no database shows it only when it is read.
        return os.access(self._path, os.W_OK) and os.access(self._path.parent, os.W_OK)

    def layout(self, table: str) -> TableLayout:
        described = self.execute(f"PRAGMA table_xinfo({table})")
        primary = frozenset(row[1] for row in described if row[5])
        # An SQLite that is too old for this pragma has no STRICT tables either, and gives no answer.
        is_strict = any(row[5] for row in self.execute(f"PRAGMA table_list({table})"))
        columns = tuple(
            SqlColumn(
                name,
                "" if is_strict and declared.upper() == "ANY" else declared,
                required=bool(not_null),
                automatic=bool(default is not None or in_key or generated),
                computed=bool(generated),
                strict=is_strict,
            )
            for _, name, declared, not_null, default, in_key, generated in described
        )
        indexes = [
            self.quote(index)
            for _, index, is_unique, _, partial in self.execute(f"PRAGMA index_list({table})")
            if is_unique and not partial
        ]
        unique = [
            frozenset(row[2] for row in self.execute(f"PRAGMA index_info({index})")) for index in indexes
        ]
        if self.execute("SELECT 1 FROM sqlite_master WHERE sql LIKE '%COLLATE%' LIMIT 1"):
            columns = tuple(self._with_collations(table, columns, indexes))
        is_view = self._is_listed(table, "type = 'view'")
        return TableLayout(columns, tuple(filter(None, [primary, *unique])), is_view)

    def _with_collations(
        self, table: str, columns: Sequence[SqlColumn], indexes: list[str]
    ) -> Iterator[SqlColumn]:
        """A unique index may have a collation of its own. No pragma tells a column's, so that is tried out."""
        parts = [row for index in indexes for row in self.execute(f"PRAGMA index_xinfo({index})") if row[5]]
        for column in columns:
            found = {row[4].upper() for row in parts if row[2] == column.name}
            for name, twin in () if found else LOOSE_COLLATIONS:
                both = f"SELECT {self.quote(column.name)} FROM {table} WHERE 0 UNION SELECT 'a' UNION SELECT '{twin}'"
                with suppress(sqlite3.OperationalError):  # Only another program has its collation.
                    found |= {name} if len(self.execute(both)) == 1 else set()
            loose = next((name for name, _ in LOOSE_COLLATIONS if name in found), None)
            yield replace(column, is_loose=bool(loose), collation=loose)

    def cascades(self, table: str) -> list[str]:
        references = self.execute(
            "SELECT m.name, k.`table` FROM sqlite_master AS m, pragma_foreign_key_list(m.name) AS k "
            "WHERE m.type = 'table' AND lower(m.name) <> lower(k.`table`) "
            "AND k.on_delete NOT IN ('NO ACTION', 'RESTRICT')"
        )
        return sorted({child for child, parent in references if self.quote(parent).lower() == table.lower()})

    def definition(self, columns: Sequence[SqlColumn], key: Key, *, temporary: bool) -> str:
        definition = super().definition(columns, key, temporary=temporary)
        return f"{definition} WITHOUT ROWID" if key.unique else definition

    def add_column(self, table: str, column: SqlColumn) -> None:
        if column.strict:
            column = replace(column, declared=STRICT_TYPES.get(column.declared, column.declared))
        super().add_column(table, column)

    def vacate(self, name: str) -> str:
        self.execute(f"DROP TABLE IF EXISTS temp.{name}")
        return name

    def materialize(self, name: str, query: str) -> str:
        self.execute(f"CREATE TEMPORARY TABLE {self.vacate(name)} AS {query}")
        return name

    def declare(self, kind: pa.DataType, key_columns: int) -> str:
        if pa.types.is_decimal(kind):
            return "NUMERIC"
        if is_number(kind):
            return "INTEGER" if pa.types.is_integer(kind) else "REAL"
        names = {INSTANT: "TIMESTAMP", pa.date32(): "DATE", pa.bool_(): "BOOLEAN", pa.binary(): "BLOB"}
        return "" if pa.types.is_null(kind) else names.get(kind, "TEXT")

    def holds(self, column: SqlColumn, offered: pa.DataType) -> pa.DataType:
        """Follow SQLite's rules of type affinity, under which a column may convert what it is given."""
        declared = column.declared.upper()
        whole = pa.types.is_integer(offered) or (pa.types.is_decimal(offered) and offered.scale == 0)
        number = pa.int64() if whole else pa.float64()
        if column.strict and declared in ("INT", "INTEGER", "BLOB"):
            return pa.binary() if declared == "BLOB" else pa.int64()
        if "INT" in declared or re.match("NUM|DEC", declared):
            return number
        if re.search("CHAR|CLOB|TEXT", declared):
            return offered if offered == INSTANT else pa.string()
        if re.search("REAL|FLOA|DOUB", declared):
            return pa.float64()
        if declared.startswith("BOOL"):
            return pa.bool_()
        return number if is_number(offered) else offered

    def misfits(self, column: SqlColumn, values: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
        """A type that SQLite does not know, such as STRING, turns the text 007 into the number 7."""
        keeps_text = re.search("CHAR|CLOB|TEXT|BLOB|^$", column.declared.upper())
        if keeps_text or not pa.types.is_string(values.type):
            return
        numeral = pc.match_substring_regex(values, r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$")
        yield pc.and_not(numeral, pc.match_substring_regex(values, r"^(0|-?[1-9]\d{0,17})$"))

    def comparable(self, expression: str, column: SqlColumn) -> str:
        return f"{expression} COLLATE BINARY"

    def same(self, left: str, right: str) -> str:
        return f"({left}) IS ({right})"

    def spelled_for(self, table: str, rows: pa.Table, key: Key) -> pa.Table:
        """Spell times as text. A key follows the table's spelling, since other text is another key."""
        for position, field in enumerate(rows.schema):
            if field.type == INSTANT:
                example = self._stored_time(table, field.name) if field.name in key.columns else OWN_TIME
                spelling = UTC_TIME.fullmatch(str(example))
                if spelling is None:
                    raise PipedeckError(
                        f"The column {field.name} of {table} holds times like {example}, so new readings "
                        "cannot be matched with them.",
                        hint="Compute the column in that form, or write to another table.",
                    )
                separator, fraction, zone = spelling.groups("")
                times = contiguous(rows[position]).dictionary_encode()  # Sensors share their times.
                text = spell_times(times.dictionary, separator=separator, digits=len(fraction), zone=zone)
                rows = rows.set_column(position, field.name, text.take(times.indices))
            elif pa.types.is_date(field.type):
                rows = rows.set_column(position, field.name, rows[position].cast(pa.string()))
        return rows

    def _stored_time(self, table: str, name: str) -> object:
        if self.layout(table).find(name) is None:
            return OWN_TIME
        column = self.quote(name)
        found = self.execute(f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL LIMIT 1")
        return found[0][0] if found else OWN_TIME

    def delete_matching(self, table: str, source: str, condition: str) -> int:
        """SQLite has no join in a DELETE, so the rows are named by their row ids or their primary key."""
        try:
            self.execute(f"SELECT _rowid_ FROM {table} LIMIT 0")
            identity = ["_rowid_"]
        except sqlite3.OperationalError:
            identity = sorted(self.layout(table).unique_keys[0])
        matched = (
            f"SELECT {self.listed(identity, 't.')} FROM {source} AS s CROSS JOIN {table} AS t ON {condition}"
        )
        return self.change(f"DELETE FROM {table} WHERE ({self.listed(identity)}) IN ({matched})")

    def insert(self, table: str, rows: pa.Table) -> None:
        self._send(table, rows, "")

    def insert_from(self, table: str, names: Sequence[str], query: str) -> None:
        self.execute(f"{self._insert_into(table)} ({self.listed(names)}) {query}")

    def _insert_into(self, table: str) -> str:
        """A table's own ON CONFLICT IGNORE or REPLACE would lose rows unseen, so OR ABORT overrides it.

        Other tables go without, since that would also override an INSERT OR REPLACE in their triggers.
        """
        lenient = self._is_listed(table, "type = 'table' AND sql LIKE '%ON%CONFLICT%'")
        return f"INSERT OR ABORT INTO {table}" if lenient else f"INSERT INTO {table}"

    def _is_listed(self, table: str, condition: str) -> bool:
        names = self.execute(f"SELECT name FROM sqlite_master WHERE {condition}")
        return any(self.quote(name).lower() == table.lower() for (name,) in names)

    def upsert_directly(self, table: str, rows: pa.Table, key: Key) -> Counts:
        """By way of a staging table, bulk_load takes 1.2 times as long."""
        others = [self.quote(name) for name in rows.column_names if name not in key.columns]
        conflict = f"ON CONFLICT ({self.listed(key.columns)}) DO"
        if not others:
            return Counts(new=self._send(table, rows, f"{conflict} NOTHING"))
        changed = 0

        def count_change() -> bool:
            nonlocal changed
            changed += 1
            return True

        self.connection.create_function("count_change", 0, count_change)
        offered = ", ".join(f"excluded.{name}" for name in others)
        same = self.same(", ".join(f"t.{name} COLLATE BINARY" for name in others), offered)
        update = f"UPDATE SET ({', '.join(others)}) = ({offered})"
        written = self._send(
            table, rows, f"{conflict} {update} WHERE CASE WHEN {same} THEN 0 ELSE count_change() END"
        )
        return Counts(written - changed, changed)

    def _send(self, table: str, rows: pa.Table, ending: str) -> int:
        """Insert the rows, many to a statement, and return how many were written."""
        if not rows.num_rows:
            return 0
        values = Values(rows, self.connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER))
        start = f"{self._insert_into(table)} AS t ({self.listed(values.columns)})"
        statement = cache(lambda count: f"{start} {values.query(count)} {ending}")
        return sum(
            self.connection.execute(statement(count), parameters).rowcount
            for count, parameters in values.statements()
        )

    @contextmanager
    def select(self, query: str, values: Mapping[str, Any]) -> Iterator[sqlite3.Cursor]:
        for word in values:
            query = query.replace(word, f":{word}")
        # Reading from a copy frees the file at once for its writers, this pipeline's targets among them.
        self.connection.execute(f"CREATE TEMPORARY TABLE pipedeck_answer AS {query}", values)
        cursor = self.connection.execute("SELECT * FROM pipedeck_answer ORDER BY _rowid_")
        try:
            yield cursor
        finally:
            cursor.close()
            self.vacate("pipedeck_answer")
