"""Writes rounds of rows to one table, and counts the new and the changed ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.sql.database import Database
from core.connections.sql.lookalikes import has_lookalikes, loose_columns, without_lookalikes
from core.connections.sql.merging import Merge
from core.connections.sql.replacement import Replacement
from core.connections.sql.row_fitter import Fitted
from core.connections.sql.target_table import TargetTable
from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.keys import Key, Mode, latest_rows


@dataclass(frozen=True)
class WriteResult:
    tally: Counts
    faults: pa.ChunkedArray | None = None
    """For each row, why the table cannot hold it. None if it can hold all of them."""
    superseded: int = 0
    """How many rows gave way to a later one with their key."""
    key: Key = field(default_factory=Key)
    """The one that was given, or the table's own."""


class TableWriter:
    """Each call is one transaction. A replacement waits in a file in `scratch` until `publish`."""

    def __init__(
        self,
        database: Database,
        name: str,
        mode: Mode,
        announce: Callable[[str], None],
        scratch: Path | None = None,
    ) -> None:
        self._database, self._name, self._mode, self._announce = database, name, mode, announce
        with database.explaining("open"):
            self._table = database.locate(name)
        self._replacement = Replacement(database, scratch) if mode == "replace" else None
        self._left_out: set[str] = set()
        self.superseded_across_rounds = 0
        """Known once a replacement is published."""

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

    def faults(self, rows: pa.Table, key: Key, *, replaces: bool) -> pa.ChunkedArray | None:
        """Those that `write` would find. Nothing is changed."""
        with self._database.explaining(f"read {self._name} in"), self._database.transaction(lock=None):
            target = self._target()
            fitted = target.fitter.fit(rows, replace(key, unique=key.unique or target.is_unique(key)))
            if fitted.rows.num_rows and loose_columns(fitted) and target.is_unique(key) and not replaces:
                fitted = without_lookalikes(self._database, self._table, fitted)
            return fitted.faults

    def write(self, rows: pa.Table, key: Key, skip_known_keys: bool = False) -> WriteResult:
        """An upsert needs a unique key. The rows that have a fault are left out.

        With `skip_known_keys`, an append leaves out each row whose key is stored, even if the key is not unique.
        """
        lock = None if self._replacement else self._table
        with self._database.explaining(f"write to {self._name} in"), self._database.transaction(lock):
            target = self._target()
            key = replace(key, unique=key.unique or target.is_unique(key))
            if self._replacement and not key.unique:
                # Rows that stay must be known by a key, or deleting them would cascade to other tables.
                key = target.own_key(rows.column_names) or key
            fitter = self._replacement.fitter(target) if self._replacement else target.fitter
            fitted = fitter.fit(rows, key)
            self._announce_left_out(fitted)
            if self._replacement:
                fitted = self._replacement.sift(target, fitted)
            ready, tally = self._ready(fitted), Counts()
            if ready.num_rows and self._replacement:
                self._replacement.add(fitted, ready)
            elif ready.num_rows and loose_columns(fitted):
                fitted, ready, tally = self._merge_loosely_keyed(target, fitted, ready)
            elif ready.num_rows:
                adapted = replace(fitted, rows=ready, columns=target.adapt(fitted.columns))
                tally = self._merge(target, adapted, skip_known_keys)
            return WriteResult(tally, fitted.faults, fitted.rows.num_rows - ready.num_rows, key)

    def publish(self, *, allow_empty: bool) -> Counts | None:
        """Swap a replacement in. Returns None, and does nothing, if that would empty the table unasked."""
        assert self._replacement
        database = self._database
        with database.explaining(f"replace {self._name} in"), database.transaction(lock=self._table):
            target = self._target()
            if not self._replacement.is_empty:
                return self._swap(target, self._replacement)
            if target.exists and self._has_rows():
                if not allow_empty:
                    return None
                database.execute(f"DELETE FROM {self._table}")
                self._check_row_count(target, 0)
            return Counts()

    def _target(self) -> TargetTable:
        return TargetTable(self._database, self._table, self._announce)

    def _has_rows(self) -> bool:
        return bool(self._database.execute(f"SELECT 1 FROM {self._table} LIMIT 1"))

    def _announce_left_out(self, fitted: Fitted) -> None:
        for name in sorted(set(fitted.left_out) - self._left_out):
            self._announce(f"left out the column {name}, which {self._table} computes by itself")
            self._left_out.add(name)

    def _merge(self, target: TargetTable, fitted: Fitted, skip_known_keys: bool) -> Counts:
        database, rows, key = self._database, fitted.rows, fitted.key
        if not target.exists:
            target.create(fitted.columns, key)
            database.insert(self._table, rows)
            return Counts(rows.num_rows)
        if key.unique:
            target.require_unique(key)
        layout = target.layout
        has_computed = any(column.computed for column in fitted.columns)
        takes_rows_directly = not (layout.is_view or layout.has_row_security or has_computed)
        if self._mode == "upsert":
            if takes_rows_directly and (tally := database.upsert_directly(self._table, rows, key)):
                return tally
            return self._staged(target, fitted).upsert(rows.num_rows)
        if key.columns:
            merges = self._staged_by_gaps(target, fitted)
            return Counts(sum(merge.append(by_key=key.unique or skip_known_keys) for merge in merges))
        if takes_rows_directly:
            database.insert(self._table, rows)
        else:
            self._staged(target, fitted).insert()
        return Counts(rows.num_rows)

    def _merge_loosely_keyed(
        self, target: TargetTable, fitted: Fitted, ready: pa.Table
    ) -> tuple[Fitted, pa.Table, Counts]:
        """Also gives the rows as they are without any lookalikes. If there are none, they are staged only once."""
        fitted = replace(fitted, columns=target.adapt(fitted.columns))
        target.require_unique(fitted.key)
        is_plain = not has_lookalikes(self._database, ready, loose_columns(fitted))
        merge = self._staged(target, replace(fitted, rows=ready)) if is_plain else None
        if merge is None or merge.meets_lookalike():
            fitted = without_lookalikes(self._database, self._table, fitted)
            if not fitted.rows.num_rows:
                return fitted, fitted.rows, Counts()
            ready = self._ready(fitted)
            merge = self._staged(target, replace(fitted, rows=ready))
        return fitted, ready, merge.upsert(ready.num_rows, updates=self._mode == "upsert")

    def _swap(self, target: TargetTable, replacement: Replacement) -> Counts:
        database, key = self._database, replacement.key
        if target.exists:
            key = replace(key, unique=key.unique and target.is_unique(key))
            if not key.unique and self._has_rows():
                self._refuse_to_cascade()
        columns = target.adapt(list(replacement.columns.values()))
        for column in target.layout.columns:
            if column not in columns and not column.automatic:
                # Rows that stay must not keep old values in a column that is not given.
                columns.append(column)
        staged = replacement.stage(columns)
        [(count,)] = database.execute(f"SELECT count(*) FROM {staged} AS s")
        self.superseded_across_rounds = replacement.row_count - count
        if not target.exists:
            database.create(self._table, columns, key)
        merge = Merge(
            database, staged, self._table, columns, key, has_row_security=target.layout.has_row_security
        )
        tally = merge.replace(count)
        self._check_row_count(target, count)
        return tally

    def _refuse_to_cascade(self) -> None:
        if others := self._database.cascades(self._table):
            raise PipedeckError(
                f"Replacing every row of {self._name} would delete or change the rows of {', '.join(others)} "
                "that refer to them, so nothing was changed.",
                f"Set `key` to a unique key of {self._name}, so that the rows that stay are kept.",
            )

    def _check_row_count(self, target: TargetTable, expected: int) -> None:
        """Row-level security passes over the rows that it protects, and gives no error."""
        if target.layout.has_row_security:
            [(count,)] = self._database.execute(f"SELECT count(*) FROM {self._table}")
            if count != expected:
                raise self._database.policy_failure(self._table, "deleted")

    def _ready(self, fitted: Fitted) -> pa.Table:
        """Leave one row for each key, in the order of the keys, which is the quickest to index."""
        rows, key = fitted.rows, fitted.key
        if key.unique:
            rows = latest_rows(rows, key.columns)
        return self._database.spelled_for(self._table, rows, key)

    def _staged(self, target: TargetTable, fitted: Fitted) -> Merge:
        rows = fitted.rows
        return Merge(
            self._database,
            self._database.stage(fitted.columns, rows),
            self._table,
            fitted.columns,
            fitted.key,
            narrowing=self._database.narrowing(rows, fitted.key),
            with_gaps=[name for name in rows.column_names if rows[name].null_count],
            has_row_security=target.layout.has_row_security,
        )

    def _staged_by_gaps(self, target: TargetTable, fitted: Fitted) -> Iterator[Merge]:
        """Stage the rows with a gap in their key apart, since only whole keys can be joined quickly."""
        rows = fitted.rows
        has_gap = reduce(pc.or_, (rows[name].is_null() for name in fitted.key.columns))
        for part in (rows.filter(pc.invert(has_gap)), rows.filter(has_gap)):
            if part.num_rows:
                yield self._staged(target, replace(fitted, rows=part))

    def _staged_keys(self, keys: pa.Table) -> Iterator[Merge]:
        target = self._target()
        fitted = target.fitter.fit_keys(keys)
        if fitted.rows.num_rows:
            yield from self._staged_by_gaps(target, replace(fitted, rows=self._ready(fitted)))
