"""Writes rounds of rows to one table, and counts the new and the changed ones."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.sql.database import Database, SqlColumn, TableLayout
from core.connections.sql.merging import Merge
from core.connections.sql.target_table import Fitted, TargetTable
from core.tables.counts import Counts
from core.tables.keys import Key, Mode, latest_by_key

ROUND = "pipedeck_round"
ASIDE = "pipedeck_replacement"


@dataclass(frozen=True)
class WriteResult:
    tally: Counts
    faults: pa.ChunkedArray | None = None
    """For each row, why the table cannot hold it. None if it can hold all of them."""
    superseded: int = 0
    """How many rows gave way to a later one with their key."""


class TableWriter:
    """Each `write` is one transaction. A replacement is built in a temporary table until `publish`."""

    def __init__(self, database: Database, name: str, mode: Mode, announce: Callable[[str], None]) -> None:
        self._database, self._name, self._mode, self._announce = database, name, mode, announce
        with database.explaining("open"):
            self._table = database.locate(name)
        self._aside_key: Key | None = None

    def exists(self) -> bool:
        with self._database.explaining(f"look for {self._name} in"):
            return bool(self._database.layout(self._table).columns)

    def count_held(self, keys: pa.Table) -> int:
        """Count the rows of `keys`, a table of just the key's columns, that match a stored row."""
        with self._database.explaining(f"read {self._name} in"), self._database.transaction(lock=None):
            return sum(merge.count_matched() for merge in self._staged_keys(keys))

    def delete(self, keys: pa.Table) -> int:
        """Delete every row that has one of these keys, and count the deleted rows."""
        database = self._database
        with database.explaining(f"delete from {self._name} in"), database.transaction(lock=self._table):
            return sum(merge.delete() for merge in self._staged_keys(keys))

    def write(self, rows: pa.Table, key: Key, skip_known_keys: bool = False) -> WriteResult:
        """An upsert needs a unique key. The rows that have a fault are left out.

        With `skip_known_keys`, an append leaves out each row whose key is stored, even if the key is not unique.
        """
        replacing = self._mode == "replace"
        lock = None if replacing else self._table
        with self._database.explaining(f"write to {self._name} in"), self._database.transaction(lock):
            target = TargetTable(self._database, self._table, self._announce)
            key = replace(key, unique=key.unique or target.is_unique(key))
            if replacing and not key.unique:
                # Rows that stay must be known by a key, or deleting them would cascade to other tables.
                key = target.own_key(rows.column_names) or key
            if replacing:
                return self._set_aside(target, rows, key)
            return self._merge(target, rows, key, skip_known_keys)

    def publish(self, *, allow_empty: bool) -> Counts | None:
        """Swap a replacement in. Returns None, and does nothing, if that would empty the table unasked."""
        database = self._database
        with database.explaining(f"replace {self._name} in"), database.transaction(lock=self._table):
            target = TargetTable(database, self._table, self._announce)
            if self._aside_key:
                [(count,)] = database.execute(f"SELECT count(*) FROM {ASIDE}")
                return self._swap(target, self._aside_key, count)
            if target.exists and database.execute(f"SELECT 1 FROM {self._table} LIMIT 1"):
                if not allow_empty:
                    return None
                database.execute(f"DELETE FROM {self._table}")
            return Counts()

    def _merge(self, target: TargetTable, offered: pa.Table, key: Key, skip_known_keys: bool) -> WriteResult:
        fitted = target.fit(offered, key, TableLayout())
        rows, key = self._ready(fitted), fitted.key
        if rows.num_rows and key.unique and target.exists:
            target.require_unique(key, self._index_name(key))
        if not rows.num_rows:
            tally = Counts()
        elif not target.exists:
            self._database.create(self._table, fitted.columns, key)
            self._database.insert(self._table, rows)
            self._index_for_lookup(key)
            tally = Counts(rows.num_rows)
        elif self._mode == "upsert":
            tally = self._upsert(self._table, fitted, rows)
        elif key.columns:
            merges = self._staged_by_gaps(fitted, rows)
            tally = Counts(sum(merge.append(by_key=key.unique or skip_known_keys) for merge in merges))
        else:
            self._database.insert(self._table, rows)
            tally = Counts(rows.num_rows)
        return WriteResult(tally, fitted.faults, fitted.rows.num_rows - rows.num_rows)

    def _set_aside(self, target: TargetTable, offered: pa.Table, key: Key) -> WriteResult:
        aside = TargetTable(self._database, ASIDE, announce=lambda _: None)
        fitted = aside.fit(offered, key, target.layout)
        rows = self._ready(fitted)
        if rows.num_rows and not aside.exists:
            self._database.create(ASIDE, fitted.columns, fitted.key, temporary=True)
            self._aside_key = fitted.key
        if rows.num_rows and fitted.key.unique:
            self._upsert(ASIDE, fitted, rows)
        elif rows.num_rows:
            self._database.insert(ASIDE, rows)
        return WriteResult(Counts(), fitted.faults, fitted.rows.num_rows - rows.num_rows)

    def _swap(self, target: TargetTable, key: Key, count: int) -> Counts:
        aside = TargetTable(self._database, ASIDE, announce=lambda _: None)
        columns = list(aside.layout.columns)
        if not target.exists:
            self._database.create(self._table, columns, key)
        target.add_columns(columns)
        for column in target.layout.columns:
            staged = aside.layout.find(column.name)
            if staged is None and not column.automatic:
                # Rows that stay must not keep old values in a column that is no longer given.
                columns.append(SqlColumn(column.name, column.declared))
            elif staged and self._is_wider(staged, column):
                target.widen(column, staged.declared)
        aside.add_columns(columns)
        indexed = not target.exists or target.is_unique(key)
        key = replace(key, unique=key.unique and indexed)
        return Merge(self._database, ASIDE, self._table, columns, key).replace(count)

    def _is_wider(self, staged: SqlColumn, stored: SqlColumn) -> bool:
        wide, narrow = (self._database.holds(column, pa.float64()) for column in (staged, stored))
        return bool(pa.types.is_floating(wide) and pa.types.is_integer(narrow))

    def _ready(self, fitted: Fitted) -> pa.Table:
        """Leave one row for each key, in the order of the keys, which is the quickest to index."""
        rows, key = fitted.rows, fitted.key
        if key.unique and rows.num_rows:
            rows = rows.take(latest_by_key(rows, key.columns))
        return self._database.spelled_for(self._table, rows, key)

    def _upsert(self, table: str, fitted: Fitted, rows: pa.Table) -> Counts:
        direct = self._database.upsert_directly(table, rows, fitted.key)
        return direct or self._staged(table, fitted, rows).upsert(rows.num_rows)

    def _staged(self, table: str, fitted: Fitted, rows: pa.Table) -> Merge:
        self._database.drop_temporary(ROUND)
        self._database.create(ROUND, fitted.columns, Key(), temporary=True)
        self._database.insert(ROUND, rows)
        narrowing = self._database.narrowing(rows, fitted.key)
        with_gaps = [name for name in rows.column_names if rows[name].null_count]
        return Merge(self._database, ROUND, table, fitted.columns, fitted.key, narrowing, with_gaps)

    def _staged_by_gaps(self, fitted: Fitted, rows: pa.Table) -> Iterator[Merge]:
        """Stage the rows with a gap in their key apart, since only whole keys can be joined quickly."""
        has_gap = reduce(pc.or_, (rows[name].is_null() for name in fitted.key.columns))
        for part in (rows.filter(pc.invert(has_gap)), rows.filter(has_gap)):
            if part.num_rows:
                yield self._staged(self._table, fitted, part)

    def _staged_keys(self, keys: pa.Table) -> Iterator[Merge]:
        fitted = TargetTable(self._database, self._table, self._announce).fit_keys(keys)
        if fitted.rows.num_rows:
            yield from self._staged_by_gaps(fitted, self._ready(fitted))

    def _index_for_lookup(self, key: Key) -> None:
        if key.columns and not key.unique:
            names = self._database.listed(key.columns)
            self._database.execute(f"CREATE INDEX {self._index_name(key)} ON {self._table} ({names})")

    def _index_name(self, key: Key) -> str:
        return f"pipedeck_key_{hashlib.sha256(f'{self._table}{key}'.encode()).hexdigest()[:12]}"
