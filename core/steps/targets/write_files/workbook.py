"""The steps of one run that each fill a sheet of one workbook."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from core.engine.context import StepRun
from core.steps.targets.write_files.file_format import swapping_in
from core.steps.targets.write_files.writers import SingleFileWriter
from core.steps.targets.write_files.xlsx_file import Sheet, owner_of, publish_sheets
from core.steps.targets.write_files.xlsx_package import write_workbook
from core.system.disk import locked
from core.tables.counts import Counts
from core.tables.table import fold
from core.targets.table_target import TableTarget

_MARK = "INCOMPLETE"
_LONGEST_REASON = 1000


class Workbook:
    def __init__(self, path: Path, pipeline: str) -> None:
        self.path, self._pipeline = path, pipeline
        self._partial_path = path.with_suffix(f".partial{path.suffix}")
        self._sheets: dict[str, Sheet] = {}
        self._writers: list[_SheetWriter] = []
        self._counts: dict[_SheetWriter, Counts] = {}

    def add(self, step: TableTarget, run: StepRun, name: str) -> SingleFileWriter:
        sheet = self._sheets.setdefault(fold(name), Sheet(owner_of(run, step.mode), name))
        self._writers.append(_SheetWriter(step, run, self, sheet))
        return self._writers[-1]

    def publish(self, asking: "_SheetWriter") -> Counts:
        """The first writer to finish publishes for all. The engine lets none finish until all have their rows."""
        if not self._counts:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.path.parent):
                counts = {writer: writer.put_in_place() for writer in self._writers if writer.has_work}
                publish_sheets(self.path, list(self._sheets.values()), self._pipeline)
                if any(writer.takes_partial for writer in self._writers):
                    self._partial_path.unlink(missing_ok=True)
            self._counts = dict.fromkeys(self._writers, Counts()) | counts
        return self._counts[asking]

    def publish_partial(self, run: StepRun, failures: Mapping[str, str]) -> None:
        """The workbook itself stays as it is, so that no whole one gives way to a part."""
        given = {writer.sheet.name: writer.given() for writer in self._writers if writer.takes_partial}
        sheets = {name: rows for name, rows in given.items() if len(rows)}
        if not sheets:
            self._partial_path.unlink(missing_ok=True)
            return
        mark = _MARK
        while fold(mark) in self._sheets:
            mark += "!"
        started = run.started.astimezone(run.zone)
        lines = [f"The run of {started:%Y-%m-%d %H:%M %Z} failed, so rows or values are missing."]
        lines += [f"{step}: {reason[:_LONGEST_REASON]}" for step, reason in failures.items()]
        notice = Sheet(self._pipeline, mark).encode(pa.table({"This workbook is incomplete": lines}))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with locked(self.path.parent), swapping_in(self._partial_path) as draft:
            write_workbook(draft, {mark: notice, **sheets}, {})
        run.log.warn(f"{self.path.name} was kept, and the rows that came are in {self._partial_path.name}")


class _SheetWriter(SingleFileWriter):
    def __init__(self, step: TableTarget, run: StepRun, workbook: Workbook, sheet: Sheet) -> None:
        super().__init__(step, run, workbook.path, sheet)
        self._workbook, self._name = workbook, f"the sheet {sheet.name} of {workbook.path.name}"
        self.sheet, self.takes_partial = sheet, step.takes_partial

    def given(self) -> pa.Table:
        return pa.concat_tables([self._schema.empty_table(), *self._fresh_rows()])

    def finish(self) -> Counts:
        return self._workbook.publish(self)

    def _stored_files(self) -> list[Path]:
        return [self._path]  # Another step may have filled the sheet, though there is no file yet.


def open_sheet(step: TableTarget, run: StepRun, path: Path, name: str) -> SingleFileWriter:
    workbook: Workbook = run.shared.setdefault(path, Workbook(path, owner_of(run, "replace")))
    return workbook.add(step, run, name)
