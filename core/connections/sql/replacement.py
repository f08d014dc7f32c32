"""The rows that will replace a table's, kept on this machine until they are all there.

Nothing waits on the server between two transactions, where a pooler would hand it to another client.
"""

import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.sql.database import Database, SqlColumn, TableLayout
from core.connections.sql.lookalikes import has_lookalikes, loose_columns, without_lookalikes
from core.connections.sql.merging import Merge
from core.connections.sql.row_fitter import EXACT_IN_A_DOUBLE, Fitted, RowFitter
from core.connections.sql.target_table import TargetTable
from core.tables.keys import Key, latest_rows

STAGED = "pipedeck_replacement"


class Replacement:
    def __init__(self, database: Database, scratch: Path | None) -> None:
        self._database = database
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._rounds = self.row_count = 0
        self._with_huge_numbers: set[str] = set()
        self._loose_keys: list[pa.Table] = []
        self.columns: dict[str, SqlColumn] = {}
        self.key = Key()

    @property
    def is_empty(self) -> bool:
        return not self._rounds

    def fitter(self, target: TargetTable) -> RowFitter:
        """Fit rows to the columns that the table will have once the earlier rounds are in it."""

        def may_widen(column: SqlColumn) -> bool:
            return column.name not in self._with_huge_numbers and target.can_widen(column)

        layout = TableLayout((*self.columns.values(), *target.layout.columns))
        return RowFitter(self._database, target.table, layout, may_widen)

    def sift(self, target: TargetTable, fitted: Fitted) -> Fitted:
        """Leave out the rows that the table would take for an earlier one of this replacement."""
        loose, key = loose_columns(fitted), fitted.key
        if not (loose and fitted.rows.num_rows and target.is_unique(key)):
            return fitted
        keys = self._database.spelled_for(target.table, fitted.rows.select(key.columns), key)
        every = pa.concat_tables([*self._loose_keys, keys], promote_options="permissive")
        self._loose_keys = [every]
        if not has_lookalikes(self._database, every, loose):
            return fitted
        return without_lookalikes(self._database, target.table, fitted, earlier=every[: -len(keys)])

    def add(self, fitted: Fitted, rows: pa.Table) -> None:
        with pa.ipc.new_stream(self._file, rows.schema) as stream:
            stream.write_table(rows)
        self._rounds += 1
        self.row_count += rows.num_rows
        self.columns |= {column.name: column for column in fitted.columns}
        self.key = fitted.key
        for name, values in zip(rows.column_names, rows.columns, strict=True):
            if pa.types.is_integer(values.type):
                ends = pc.min_max(values).as_py().values()
                if any(end and abs(end) > EXACT_IN_A_DOUBLE for end in ends):
                    self._with_huge_numbers.add(name)

    def stage(self, columns: list[SqlColumn]) -> str:
        """Hand the rows to the database for this transaction. Of two with a unique key, the later stays."""
        database, key = self._database, self.key
        if not database.has_temporary_tables:
            database.check_inline_size(self._file.tell())
            rows = pa.concat_tables(self._read(), promote_options="permissive")
            if key.unique:
                rows = latest_rows(rows, key.columns)
            return database.stage(columns, rows)
        staged = database.create_temporary(STAGED, columns, key)
        key_columns = [column for column in columns if column.name in key.columns]
        for number, rows in enumerate(self._read()):
            if number and key.unique:
                if database.upsert_directly(staged, rows, key):
                    continue
                keys = database.stage(key_columns, rows.select(key.columns))
                Merge(database, keys, staged, key_columns, key, database.narrowing(rows, key)).delete()
            database.insert(staged, rows)
        return staged

    def _read(self) -> Iterator[pa.Table]:
        self._file.seek(0)
        for _ in range(self._rounds):
            yield pa.ipc.open_stream(self._file).read_all()
