"""Writes rounds to a table in a database, for `write_sql` and for datasets of rows."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.sql.comparing import differing_rows
from core.connections.sql.database import Database
from core.connections.sql.writer import TableWriter
from core.engine.context import StepRun
from core.engine.step import Holding, Writer
from core.tables.counts import Counts
from core.tables.keys import Key, latest_by_key
from core.tables.matching import among_rows
from core.tables.spool import Spool
from core.tables.table import Table
from core.targets.rehearsal import Rehearsal
from core.targets.table_target import TableTarget, counts_of, empty_replacement, note_repeats

_KEYS_AT_ONCE = 250_000


class SqlWriter(Writer):
    def __init__(
        self, step: TableTarget, run: StepRun, database: Database, table: str, called: str = ""
    ) -> None:
        self._step, self._run, self._database, self._called = step, run, database, called or table
        self.publishes_at_finish = step.mode == "replace"
        self._table, self._rows_aside = table, 0
        self._key = Key()
        self._edition, self._has_repeats = Spool(run.node.id, run.scratch / "spools"), False
        """The rows of a replacement under the table's own unique key. Any two of them may clash."""
        scratch = run.scratch if self.publishes_at_finish else None
        self._writer = TableWriter(database, table, step.mode, run.log.info, scratch)

    def holds(self, last_key: pa.Table | None) -> Holding:
        if not self._writer.exists():
            return Holding.NO_TABLE
        return Holding.LOST_ROWS if last_key and not self._writer.count_held(last_key) else Holding.AS_WRITTEN

    def differing(self, table: Table) -> Table:
        found = differing_rows(self._database, self._table, table.data, self._step.key_of(table))
        return table.take(pa.array(found, pa.int64()))

    def delete(self, keys: pa.Table) -> int:
        return sum(self._writer.delete(pa.table(batch)) for batch in keys.to_batches(_KEYS_AT_ONCE))

    def write_again(self, table: Table) -> Counts:
        return self.write(table, skip_known_keys=True)

    def write(self, table: Table, skip_known_keys: bool = False) -> Counts:
        key = self._step.key_of(table)
        written = self._writer.write(table.data, key, skip_known_keys)
        if written.faults is not None:
            table = self._run.rejects.sift(table, written.faults, f"cannot be stored in {self._called}")
        accepted = len(table)
        if self.publishes_at_finish and written.key.unique and not self._step.key:
            self._edition.add(table)
            self._has_repeats |= bool(written.superseded)
        elif written.superseded and not self._step.key:
            accepted -= self._reject_displaced(table, written.key)
        else:
            note_repeats(self._run, written.superseded, key)
        if self.publishes_at_finish:
            self._rows_aside += accepted
            self._key = written.key
            return Counts()
        return counts_of(written.tally, accepted)

    def finish(self) -> Counts:
        may_empty = self._step.may_empty(self._run)
        tally = self._writer.publish(allow_empty=may_empty) if self.publishes_at_finish else Counts()
        if tally is None:
            raise empty_replacement(self._called)
        self._database.close()
        if not self._edition.rows:
            note_repeats(self._run, self._writer.superseded_across_rounds, self._key)
        elif self._has_repeats or self._writer.superseded_across_rounds:
            self._rows_aside -= self._reject_displaced(Table.concat(list(self._edition.tables())), self._key)
        self._edition.clear()
        return counts_of(tally, self._rows_aside)

    def abort(self) -> None:
        self._database.close()

    def _reject_displaced(self, table: Table, key: Key) -> int:
        """The table has a unique key that the user has not named, so a row that gives way must not vanish."""
        stored = table.take(latest_by_key(table.data, key.columns))
        displaced = table.filter(pc.invert(among_rows(table.data, stored.data)))
        reason = f"a later row has the same {', '.join(key.columns)}, of which {self._called} takes only one"
        self._run.rejects.add(displaced, reason, outdated=True)
        return len(displaced)


class SqlRehearsal(Rehearsal):
    def __init__(self, step: TableTarget, run: StepRun, connect: Callable[[], Database], table: str) -> None:
        super().__init__(step)
        self._run, self._connect, self._table = run, connect, table
        self._cleanup = ExitStack()

    @cached_property
    def _writer(self) -> TableWriter:
        database = self._cleanup.enter_context(closing(self._connect()))
        return TableWriter(database, self._table, "upsert", self._run.log.info)

    def reach(self) -> None:
        self._writer.exists()

    def try_rows(self, table: Table) -> None:
        faults = self._writer.faults(
            table.data, self._step.key_of(table), replaces=self._step.mode == "replace"
        )
        if faults is not None:
            self._run.rejects.sift(table, faults, f"cannot be stored in {self._table}")

    def abort(self) -> None:
        self._cleanup.close()
