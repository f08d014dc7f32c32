"""All that a step can reach while it runs."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.assignment import Assignment, Host, Node
from core.engine.records.log import Level, LogLine, append_log
from core.engine.records.origins import Origins
from core.engine.records.recording import REASON, Recorder, Stream, file_name, scrubbed
from core.engine.records.rejects import KEPT, OUTDATED, TO_RETRY, RejectKeeper
from core.engine.records.sealing import sealed
from core.engine.reports import StepReport, StepStatus
from core.engine.state import PROGRESS, StepState
from core.errors import PipedeckError, Stopped, suggest
from core.secrets.scrubber import Scrubber
from core.system.privacy import private_folder
from core.tables.table import Table, match_column
from core.tables.window import Window
from core.templates import SECRET, Lookup

_WAIT_SLICE_SECONDS = 0.2


class RunContext:
    """What the steps of one run share."""

    def __init__(self, assignment: Assignment, host: Host, scrubber: Scrubber) -> None:
        private_folder(assignment.folder)
        self.assignment, self.host, self.scrubber = assignment, host, scrubber
        self.origins = Origins(assignment.folder, scrubber)
        stored = assignment.workspace.rejects_folder(assignment.pipeline_id)
        self.rejects = RejectKeeper(stored, assignment.scratch / "rejects", self.origins)
        self.reports: list[StepReport] = []
        self.ending = threading.Event()
        self.blamed: dict[BaseException, str] = {}
        """The step in which each failure arose. A source can fail ahead of the step that ends the run."""
        host.watch(self.reports)

    def log(self, level: Level, step: str, message: str) -> None:
        line = LogLine(self.assignment.workspace.clock.now(), level, step, self.scrubber(message))
        append_log(self.assignment.folder, line)

    def check_stop(self) -> None:
        if self.ending.is_set() or self.host.stop_requested():
            raise Stopped

    @contextmanager
    def working(self, node: Node, report: StepReport) -> Iterator[None]:
        """Count the time against this step, and blame it for a failure."""
        limit = node.step.timeout
        report.status = StepStatus.RUNNING
        self.host.enter_step(node.id, limit.total_seconds() - report.seconds if limit else None)
        started = time.perf_counter()
        try:
            yield
        except Exception as error:
            self.blamed.setdefault(error, node.id)
            raise
        finally:
            report.seconds += time.perf_counter() - started
            self.host.leave_step(node.id)


class Mode(Enum):
    """Which rows a step is asked for, or given."""

    NEW = auto()
    ALL = auto()
    """A later step needs every row on each run."""
    WINDOW = auto()
    """Those of the assignment's window, in a resync or a backfill."""
    PREVIEW = auto()
    """As in a first run. Nothing may be changed, here or elsewhere."""


class StepLog:
    """What a step tells of its work: lines in the run's log, and its report."""

    def __init__(self, report: StepReport, write: Callable[[Level, str, str], None], scrub: Scrubber) -> None:
        self.report, self.notes = report, report.notes
        self._write, self._scrub = write, scrub

    def debug(self, message: str) -> None:
        self._write(Level.DEBUG, self.report.id, message)

    def info(self, message: str) -> None:
        self._write(Level.INFO, self.report.id, message)

    def warn(self, message: str) -> None:
        self._write(Level.WARNING, self.report.id, message)

    def progress(self, text: str, done: int | None = None, total: int | None = None) -> None:
        self.report.progress, self.report.done, self.report.total = self._scrub(text), done, total

    def count(self, note: str, amount: int = 1) -> None:
        self.notes[note] = self.notes.get(note, 0) + amount


class StepSecrets:
    def __init__(self, host: Host, scrubber: Scrubber) -> None:
        self._host = host
        self.scrubber = scrubber
        """Add any credential that the step learns of, such as a token."""

    def reveal(self, name: str) -> str:
        value = self._host.secret(name)
        self.scrubber.add(value)
        return value

    def lookup(self, values: Mapping[str, Any] | None = None) -> Lookup:
        """What `{{ name }}` means to `core.templates`: a secret, or one of these values."""
        known = values or {}

        def value_of(name: str) -> Any:
            if name.startswith(SECRET):
                return self.reveal(name.removeprefix(SECRET))
            found = name if name in known else match_column(name, list(known))
            if found is None:
                raise PipedeckError(
                    f"{{{{ {name} }}}} names nothing that this step has.", suggest(name, known)
                )
            return known[found]

        return value_of


class StepRejects:
    """Sets rows aside. Give them as the step got them, so that they can be retried."""

    def __init__(self, context: RunContext, log: StepLog) -> None:
        self._context, self._log = context, log
        self._recorder = Recorder(context.assignment.folder, log.report.id, Stream.REJECTS, Scrubber())

    def add(
        self,
        table: Table,
        reason: str | Sequence[str] | pa.Array | pa.ChunkedArray,
        retry_next_run: bool = False,
        typed: Table | None = None,
        outdated: bool = False,
    ) -> None:
        """With one reason for all rows, or one each. `outdated` rows are never retried.

        A source also gives the rows `typed`, for only then do they have a key.
        """
        if not len(table):
            return
        if isinstance(reason, str):
            reason = pa.repeat(reason, len(table))
        context, report = self._context, self._log.report
        reasons = pa.array(reason, pa.string()) if isinstance(reason, Sequence) else reason
        rejects = scrubbed(table.with_column(REASON, reasons), context.scrubber)
        place = context.origins.describe(table.origins[0].as_py())
        self._log.warn(f"rejected {len(table):,}; the first: {reasons[0]}{f' ({place})' if place else ''}")
        report.rejected += len(table)
        self._recorder.add(rejects)
        suffix = OUTDATED if outdated else TO_RETRY if retry_next_run else KEPT
        context.rejects.add(
            report.id, sealed(rejects, table, context.assignment.workspace), typed or table, suffix
        )

    def sift(self, table: Table, reasons: pa.Array | pa.ChunkedArray, purpose: str = "") -> Table:
        """Reject the rows that have a reason, with the `purpose` in front of it, and give the others."""
        if reasons.null_count == len(reasons):
            return table
        given = reasons.drop_null()
        self.add(
            table.filter(reasons.is_valid()),
            pc.binary_join_element_wise(purpose, given, ": ") if purpose else given,
        )
        return table.filter(reasons.is_null())


class StepRun:
    """One step's part in one run."""

    def __init__(self, node: Node, context: RunContext) -> None:
        assignment = context.assignment
        self._context = context
        self.node, self.assignment, self.workspace = node, assignment, assignment.workspace
        self.mode = _mode_of(node, assignment)
        report = StepReport(node.id, node.step.use, list(node.wires))
        context.reports.append(report)
        self.log = StepLog(report, context.log, context.scrubber)
        self.rejects = StepRejects(context, self.log)
        self.secrets = StepSecrets(context.host, context.scrubber)
        self.origins = context.origins
        self.state = StepState(node.id, context.host, assignment.dry, PROGRESS if assignment.window else ())

    @property
    def window(self) -> Window | None:
        return self.assignment.window if self.mode is Mode.WINDOW else None

    def now(self) -> datetime:
        return self.workspace.clock.now()

    def path(self, written: str) -> Path:
        return self.node.folder / Path(written).expanduser()

    @cached_property
    def scratch(self) -> Path:
        """A folder of the step's own, removed when the run ends."""
        return private_folder(self.assignment.scratch / "steps" / file_name(self.node.id))

    def check_stop(self) -> None:
        """Raise Stopped if the run is ending. For steps that work long between tables."""
        self._context.check_stop()

    def wait(self, seconds: float, why: str = "") -> None:
        """Sleep in a way that can be stopped. With a reason, the run shows the wait."""
        if why:
            self.log.info(why)
            self.log.report.progress = self.secrets.scrubber(why)
        while seconds > 0:
            self.check_stop()
            self.workspace.clock.sleep(min(seconds, _WAIT_SLICE_SECONDS))
            seconds -= _WAIT_SLICE_SECONDS
        if why:
            self.log.report.progress = ""


def _mode_of(node: Node, assignment: Assignment) -> Mode:
    if assignment.dry:
        return Mode.PREVIEW
    if node.whole:
        return Mode.ALL
    return Mode.WINDOW if assignment.window else Mode.NEW
