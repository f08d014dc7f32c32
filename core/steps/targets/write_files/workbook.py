"""The steps of one run that each fill a sheet of one workbook."""

from pathlib import Path

from core.engine.context import StepRun
from core.steps.targets.write_files.writers import SingleFileWriter
from core.steps.targets.write_files.xlsx_file import Sheet, owner_of, publish_sheets
from core.system.disk import locked
from core.tables.counts import Counts
from core.tables.table import fold
from core.targets.table_target import TableTarget


class Workbook:
    def __init__(self, path: Path, pipeline: str) -> None:
        self.path, self._pipeline = path, pipeline
        self._sheets: dict[str, Sheet] = {}
        self._writers: list[SingleFileWriter] = []
        self._counts: dict[SingleFileWriter, Counts] = {}

    def add(self, step: TableTarget, run: StepRun, name: str) -> SingleFileWriter:
        sheet = self._sheets.setdefault(fold(name), Sheet(owner_of(run, step.mode), name))
        self._writers.append(_SheetWriter(step, run, self, sheet))
        return self._writers[-1]

    def publish(self, asking: SingleFileWriter) -> Counts:
        """The first writer to finish publishes for all. The engine lets none finish until all have their rows."""
        if not self._counts:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.path.parent):
                counts = {writer: writer.put_in_place() for writer in self._writers if writer.has_work}
                publish_sheets(self.path, list(self._sheets.values()), self._pipeline)
            self._counts = dict.fromkeys(self._writers, Counts()) | counts
        return self._counts[asking]


class _SheetWriter(SingleFileWriter):
    def __init__(self, step: TableTarget, run: StepRun, workbook: Workbook, sheet: Sheet) -> None:
        super().__init__(step, run, workbook.path, sheet)
        self._workbook, self._name = workbook, f"the sheet {sheet.name} of {workbook.path.name}"

    def finish(self) -> Counts:
        return self._workbook.publish(self)

    def _stored_files(self) -> list[Path]:
        return [self._path]  # Another step may have filled the sheet, though there is no file yet.


def open_sheet(step: TableTarget, run: StepRun, path: Path, name: str) -> SingleFileWriter:
    workbook: Workbook = run.shared.setdefault(path, Workbook(path, owner_of(run, "replace")))
    return workbook.add(step, run, name)
