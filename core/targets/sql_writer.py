"""Writes rounds to a table in a database, for `write_sql` and for datasets of rows."""

from core.connections.sql.database import Database
from core.connections.sql.writer import TableWriter
from core.engine.context import StepRun
from core.engine.step import Writer
from core.tables.counts import Counts
from core.tables.table import Table
from core.targets.table_target import TableTarget, counts_of, empty_replacement, warn_of_repeats


class SqlWriter(Writer):
    def __init__(
        self, step: TableTarget, run: StepRun, database: Database, table: str, called: str = ""
    ) -> None:
        self._step, self._run, self._database, self._called = step, run, database, called or table
        self.publishes_at_finish = step.mode == "replace"
        self._rows_aside = 0
        self._writer = TableWriter(database, table, step.mode, run.log.info)

    def write(self, table: Table) -> Counts:
        key, table = self._step.key_of(table), self._step.without_lost_rows(table, self._run)
        written = self._writer.write(table.data, key)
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
