"""Gives each row to the writer of its file, which a date in the path chooses."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from core.connections.files.storage import Storage
from core.engine.step import Holding, Writer
from core.steps.targets.write_files.dated_path import DatedPath
from core.tables.counts import Counts
from core.tables.table import Table
from core.targets.table_target import TableTarget


class RoutingWriter(Writer):
    def __init__(
        self, step: TableTarget, storage: Storage, path: DatedPath, open_file: Callable[[str], Writer]
    ) -> None:
        """It closes the storage."""
        self._step, self._storage, self._path, self._open_file = step, storage, path, open_file
        self._writers: dict[str, Writer] = {}
        self._usual = self._writer(path.of_the_run())
        self.publishes_at_finish = self._usual.publishes_at_finish

    def holds(self, last_key: pa.Table | None) -> Holding:
        return Holding.AS_WRITTEN if self._path.is_dated else self._usual.holds(last_key)

    def write(self, table: Table) -> Counts:
        return sum((self._writer(path).write(rows) for path, rows in self._split(table)), Counts())

    def write_again(self, table: Table) -> Counts:
        return sum((self._writer(path).write_again(rows) for path, rows in self._split(table)), Counts())

    def differing(self, table: Table) -> Table | None:
        found = [self._writer(path).differing(rows) for path, rows in self._split(table)]
        tables = [each for each in found if each is not None]
        return Table.concat(tables) if tables and len(tables) == len(found) else None

    def delete(self, keys: pa.Table) -> int:
        return self._usual.delete(keys)

    def finish(self) -> Counts:
        counts = sum((self._writers.pop(path).finish() for path in list(self._writers)), Counts())
        self._storage.close()
        return counts

    def abort(self) -> None:
        self._storage.close()

    def _split(self, table: Table) -> Iterable[tuple[str, Table]]:
        """A row goes by its own time only if that is part of its key, or one key could be in two files."""
        time, key = table.shape.time, self._step.key_of(table).columns
        if self._step.mode == "replace" or time is None or (key and time not in key):
            return [(self._path.of_the_run(), table)]
        return self._path.split(table, time)

    def _writer(self, path: str) -> Writer:
        if path not in self._writers:
            self._writers[path] = self._open_file(path)
        return self._writers[path]
