"""A target's part in a preview: it finds what a run would fail on or reject, and writes nothing."""

import os
from pathlib import Path

from core.engine.step import Writer
from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.table import Table
from core.targets.table_target import TableTarget


class Rehearsal(Writer):
    """A fault is raised only at the finish, so that the preview still shows the rows of every step."""

    def __init__(self, step: TableTarget) -> None:
        self._step = step
        self._fault: PipedeckError | None = None

    def reach(self) -> None:
        """Raise if the target cannot be written to."""

    def try_rows(self, table: Table) -> None:
        self._step.key_of(table)

    def write(self, table: Table) -> Counts:
        try:
            if self._fault is None:
                self.try_rows(table)
        except PipedeckError as error:
            self._fault = error
        return Counts()

    def finish(self) -> Counts:
        if self._fault:
            raise self._fault
        self.reach()
        self.abort()
        return Counts()


class FileRehearsal(Rehearsal):
    def __init__(self, step: TableTarget, path: Path) -> None:
        super().__init__(step)
        self._path = path

    def reach(self) -> None:
        """A file is written beside its place and then renamed, and missing folders are made."""
        start = self._path if self._path.is_dir() else self._path.parent
        folder = next(each for each in (start, *start.parents) if each.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise PipedeckError(
                f"Cannot write {self._path}: {folder} is not a folder that this user may write in.",
                "Check the path, and the folder's permissions.",
            )
