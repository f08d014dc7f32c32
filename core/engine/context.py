"""All that a step can reach while it runs."""

import copy
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros, moment
from core.engine.assignment import Assignment, Host, Node
from core.engine.problems import Problems
from core.engine.records.log import LogLevel, LogLine, append_log
from core.engine.records.recording import REASON, Recorder, Stream, file_name
from core.engine.records.rejects import RejectKeeper
from core.engine.reports import StepReport, StepStatus
from core.engine.state import PROGRESS, Entries, Kind, StepState
from core.engine.step_log import StepLog
from core.engine.step_rejects import StepRejects
from core.engine.supply import Supply
from core.engine.traits import Reads
from core.errors import PipedeckError, Stopped, explain, suggest
from core.history.provenance import Provenances
from core.history.removed_rows import RemovedRows
from core.secrets.scrubber import Scrubber
from core.system.privacy import private_folder
from core.tables.census import Census
from core.tables.origins import Origins
from core.tables.table import Table, match_column
from core.tables.window import Window
from core.templates import SECRET, Lookup
from store.errors import StoreError

_WAIT_SLICE_SECONDS = 0.2
Piece = TypeVar("Piece")


class RunContext:
    """What the steps of one run share."""

    def __init__(
        self, assignment: Assignment, host: Host, scrubber: Scrubber, clock_columns: dict[str, set[str]]
    ) -> None:
        private_folder(assignment.folder)
        self.assignment, self.host, self.scrubber = assignment, host, scrubber
        self.clock_columns = clock_columns
        self.origins = Origins(assignment.folder, scrubber.exactly)
        stored = assignment.workspace.rejects_folder(assignment.pipeline_id)
        self.started, self.zone = micros(assignment.workspace.clock.now()), assignment.workspace.timezone
        self.rejects = RejectKeeper(
            stored, assignment.scratch / "rejects", self.origins, clock_columns, self.started
        )
        self.reports: list[StepReport] = []
        self.failures: dict[str, Exception] = {}
        """By step, in the order in which they came."""
        self.blocked: set[str] = set()
        """The steps that cannot go on, because one that they depend on has failed."""
        self.censuses: dict[str, Census] = {}
        """What each step that is counted gave in its latest pass."""
        self.shared: dict[Path, Any] = {}
        """What the targets that write parts of one file have in common."""
        nodes = assignment.nodes
        self.tells_time = any(node.traits.tells_time for node in nodes)
        """Whether rows from the history must carry the time at which they were first read."""
        self._blamed: dict[BaseException, str] = {}
        problems = {} if assignment.dry else host.load_kind(Kind.PROBLEM)
        self.problems: dict[str, dict[str, Any]] = problems
        host.watch(self.reports)

    def log(self, level: LogLevel, step: str, message: str) -> None:
        line = LogLine(self.assignment.workspace.clock.now(), level, step, self.scrubber(message))
        append_log(self.assignment.folder, line)

    def check_stop(self) -> None:
        if self.host.stop_requested():
            raise Stopped

    @contextmanager
    def working(self, run: "StepRun") -> Iterator[None]:
        """Count the time against this step, and blame it for a failure."""
        node, report = run.node, run.log.report
        limit = node.step.timeout
        report.status = StepStatus.RUNNING
        self.host.enter_step(node.id, limit.total_seconds() - report.seconds if limit else None)
        started = time.perf_counter()
        try:
            yield
        except Exception as error:
            self._blamed.setdefault(error, node.id)
            raise
        finally:
            report.seconds += time.perf_counter() - started
            self.host.leave_step(node.id)

    def worked(self, run: "StepRun", produce: Callable[[], Iterable[Piece]]) -> Generator[Piece, None, None]:
        """What a step gives, with only the time that it takes to make each piece counted as its own."""
        with self.working(run):
            pieces = iter(produce())
        while True:
            with self.working(run):
                piece = next(pieces, None)
            if piece is None:
                return
            yield piece

    @contextmanager
    def sparing_others(self, *steps: str) -> Iterator[None]:
        """Note a failure, and go on. It is these steps', unless another was at work when it arose."""
        try:
            yield
        except (Stopped, StoreError):
            raise
        except Exception as error:
            self.failures.setdefault(self.blame(error) or steps[0], error)
            self.blocked.update(steps)

    @contextmanager
    def trying(self) -> Iterator[dict[str, Exception]]:
        """Gives the failures that arise meanwhile, which do not count against the run."""
        failures, blocked = self.failures, self.blocked
        self.failures, self.blocked = dict(failures), set(blocked)
        arisen: dict[str, Exception] = {}
        try:
            yield arisen
        finally:
            arisen |= {step: error for step, error in self.failures.items() if step not in failures}
            self.failures, self.blocked = failures, blocked

    def blame(self, error: BaseException) -> str:
        """The step that was at work when the error arose, if any."""
        return self._blamed.get(error, "")

    def clean_up(self, step: str, action: Callable[[], None]) -> None:
        """A failure here is only logged, as the one that led here is the one to report."""
        try:
            action()
        except Exception as error:
            with suppress(OSError):
                self.log(LogLevel.WARNING, step, f"could not clean up: {explain(error).message}")


class Focus(Protocol):
    """What a change comes to for a step that looks at neighbouring rows. Times are in microseconds."""

    @property
    def touched(self) -> tuple[int, int] | None:
        """The first and the last time of the results that can differ."""

    @property
    def needed(self) -> list[tuple[int, int]]:
        """The spans of its inputs that those are worked out from."""


@dataclass(frozen=True)
class Horizon:
    """What a step must know of its pass, most of all if it joins or sums by time. Times are in microseconds."""

    final_at: int | None = None
    """For a target that cannot take corrections: give only what was final at this time."""
    complete_from: int | None = None
    """Rows before this time may be missing."""
    gaps: tuple[tuple[int, int], ...] = ()
    """The stretches that lack rows which earlier totals counted."""
    changed_from: int | None = None
    """No row before this time has changed."""
    focus: Focus | None = None
    is_retry: bool = False
    """Whether the rows are rejects that are tried again, and so no sample of what a source gives."""


class Mode(Enum):
    """Which rows a step is asked for, or given."""

    NEW = auto()
    ALL = auto()
    """A later step needs every row on each run."""
    WINDOW = auto()
    """Those of the assignment's window, in a resync or a backfill."""
    PREVIEW = auto()
    """As in a first run. Nothing may be changed, here or elsewhere."""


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


class StepRun:
    """One step's part in one run."""

    def __init__(self, node: Node, context: RunContext, is_trial: bool = False) -> None:
        assignment, scrubber = context.assignment, context.scrubber
        self._context = context
        self.node, self.assignment, self.workspace = node, assignment, assignment.workspace
        self.zone = context.zone
        """The workspace's, as it was when the run began."""
        self.mode, self._window = _mode_of(node, assignment), assignment.window
        report = StepReport(
            node.id,
            node.step.use,
            list(node.wires),
            sifts=node.traits.sifts,
            has_item_logs=node.traits.has_item_logs,
            has_dictionary=node.traits.has_dictionary,
        )
        self.log = StepLog(report, (lambda *line: None) if is_trial else context.log, scrubber)
        self.rejects = StepRejects(assignment, context.rejects, context.origins, scrubber, self.log)
        self.rejects.come_again = node.may_roll
        self.secrets = StepSecrets(context.host, scrubber)
        self.origins, self.shared = context.origins, context.shared
        self.provenance = Provenances(context.origins)
        fixed = PROGRESS if assignment.window else ()
        self.state = StepState(node.id, context.host, assignment.dry or is_trial, fixed)
        problems = Entries(dict(context.problems.get(node.id, {})))
        self.problems = Problems(node.id, problems, self.now, self.log.warn, scrubber)
        self.horizon = Horizon()
        self.reference: Table | None = None
        self.removed: RemovedRows | None = None
        """For a step that matches kept rows with a table."""
        self.supply: Supply | None = None
        """All the input of a target or a costly step, for one that needs more than the rows that it is given."""
        self.is_abandoned = False
        """Set by the engine, to end a source whose rows nobody takes any more."""
        most_rows = 0 if is_trial else assignment.recorded_rows
        self._recorder = Recorder(assignment.folder, node.id, Stream.OUTPUT, scrubber, most_rows)
        self._unmatched = Recorder(assignment.folder, node.id, Stream.UNMATCHED, scrubber, most_rows)
        if not is_trial:
            context.reports.append(report)

    def trial(self, reference: Table | None) -> "StepRun":
        """For working out what the step gave before a change. It logs, rejects and saves nothing."""
        run = StepRun(self.node, self._context, is_trial=True)
        run.reference = self.reference if reference is None else reference
        run.rejects.trial_of, run.removed = self.rejects, self.removed
        return run

    def beside(self, node: Node) -> "StepRun":
        """For all the present rows of a step whose changes go to other targets. `node` describes it for that."""
        run = StepRun(node, self._context, is_trial=True)
        run.reference, run.horizon, run.rejects = self.reference, self.horizon, copy.copy(self.rejects)
        run.rejects.meet_again()
        if node.inputs:
            run.log, run._recorder, run._unmatched = self.log, self._recorder, self._unmatched
        return run

    def record(self, table: Table) -> None:
        """Count and keep a table that the step has given. The engine calls this."""
        self.log.report.rows_out += len(table)
        self._recorder.add(table)

    def record_unmatched(self, tables: Iterable[Table], reason: str, count: int) -> None:
        """Count what found no match, and keep as much of it as there is room for."""
        self.log.report.unmatched += count
        unread = iter(tables)
        while count and self._unmatched.has_room and (table := next(unread, None)) is not None:
            self._unmatched.add(table.with_column(REASON, pa.repeat(reason, len(table))))

    def read_times(self, table: Table) -> pa.Array | pa.ChunkedArray:
        """When the run began that first read each row. The step must have the trait `tells_time`."""
        return self.origins.read_times(table.origins, self._context.started)

    def has_waited(self, table: Table, wait: timedelta) -> pa.Array | pa.ChunkedArray:
        """Whether each row was first read at least `wait` before the horizon's `final_at`."""
        assert self.horizon.final_at is not None
        return pc.less_equal(self.read_times(table), moment(self.horizon.final_at) - wait)

    @property
    def window(self) -> Window | None:
        return self._window if self.mode is Mode.WINDOW else None

    @property
    def gives_all_at_once(self) -> bool:
        """Whether one reading of a source gives all of its present rows."""
        return self.mode in (Mode.ALL, Mode.PREVIEW) or (
            self.node.traits.reads is Reads.ALL and not self.window
        )

    @contextmanager
    def asking(self, window: Window | None) -> Iterator[None]:
        """Meanwhile a source is asked for this window, if there is one."""
        usual = self.mode, self._window
        if window:
            self.mode, self._window = Mode.WINDOW, window
        try:
            yield
        finally:
            self.mode, self._window = usual

    @property
    def started(self) -> datetime:
        """The same for every step of the run."""
        return moment(self._context.started)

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
        if self.is_abandoned:
            raise Stopped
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
    # A database tells of no edit to the rows behind its cursor, so its history gains by the whole answer too.
    if node.whole or (node.is_shown and node.traits.is_purged):
        return Mode.ALL
    return Mode.WINDOW if assignment.window else Mode.NEW
