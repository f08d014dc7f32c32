"""Writes rounds to a table in a database, for `write_sql` and for datasets of rows."""

import pyarrow as pa

from core.connections.sql.database import Database
from core.connections.sql.writer import TableWriter
from core.engine.context import StepRun
from core.engine.step import Holding, Writer
from core.tables.counts import Counts
from core.tables.table import Table
from core.targets.table_target import TableTarget, counts_of, empty_replacement, warn_of_repeats

_KEYS_AT_ONCE = 250_000


class SqlWriter(Writer):
    def __init__(
        self, step: TableTarget, run: StepRun, database: Database, table: str, called: str = ""
    ) -> None:
        self._step, self._run, self._database, self._called = step, run, database, called or table
        self.publishes_at_finish = step.mode == "replace"
        self._rows_aside = 0
        scratch = run.scratch if self.publishes_at_finish else None
        self._writer = TableWriter(database, table, step.mode, run.log.info, scratch)

    def holds(self, last_key: pa.Table | None) -> Holding:
        if not self._writer.exists():
            return Holding.NO_TABLE
        return Holding.LOST_ROWS if last_key and not self._writer.count_held(last_key) else Holding.AS_WRITTEN

    def delete(self, keys: pa.Table) -> int:
        return sum(self._writer.delete(pa.table(batch)) for batch in keys.to_batches(_KEYS_AT_ONCE))

    def write_again(self, table: Table) -> Counts:
        return self.write(table, skip_known_keys=True)

    def write(self, table: Table, skip_known_keys: bool = False) -> Counts:
        key = self._step.key_of(table)
        written = self._writer.write(table.data, key, skip_known_keys)
        accepted = len(table)
        if written.faults is not None:
            self._run.rejects.sift(table, written.faults, f"cannot be stored in {self._called}")
            accepted = written.faults.null_count
        warn_of_repeats(self._run, written.superseded, key)
        if self.publishes_at_finish:
            self._rows_aside += accepted
            return Counts()
        return counts_of(written.tally, accepted)

    def finish(self) -> Counts:
        tally = (
            self._writer.publish(allow_empty=self._step.allow_empty) if self.publishes_at_finish else Counts()
        )
        if tally is None:
            raise empty_replacement(self._called)
        self._database.close()
        return counts_of(tally, self._rows_aside)

    def abort(self) -> None:
        self._database.close()
