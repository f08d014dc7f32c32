"""What a step tells of its work."""

from collections.abc import Callable, Hashable, Set

from core.engine.records.log import LogLevel
from core.engine.reports import StepReport
from core.secrets.scrubber import Scrubber


class StepLog:
    """What a step tells of its work: lines in the run's log, and its report."""

    def __init__(
        self, report: StepReport, write: Callable[[LogLevel, str, str], None], scrub: Scrubber
    ) -> None:
        self.report, self.notes = report, report.notes
        self._write, self._scrub = write, scrub
        self._counted_for: dict[Hashable, Set[str]] = {}
        self.is_recounting = False
        """Whether the step is working on rows that it has counted in this run."""

    def has_counted(self, rows: Hashable, sinks: Set[str]) -> bool:
        """A step gets the same rows again when a sink that had to wait takes its turn."""
        return self._counted_for.setdefault(rows, sinks).isdisjoint(sinks)

    def debug(self, message: str) -> None:
        self._write(LogLevel.DEBUG, self.report.id, message)

    def info(self, message: str) -> None:
        self._write(LogLevel.INFO, self.report.id, message)

    def warn(self, message: str) -> None:
        self._write(LogLevel.WARNING, self.report.id, message)

    def progress(self, text: str, done: int | None = None, total: int | None = None) -> None:
        self.report.progress, self.report.done, self.report.total = self._scrub(text), done, total

    def count(self, note: str, amount: int = 1) -> None:
        if not self.is_recounting:
            self.notes[note] = self.notes.get(note, 0) + amount
