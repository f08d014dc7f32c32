"""All that a step can reach while it runs."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlmodel import Session

from core.engine.assignment import Assignment, Host, Node
from core.engine.records.log import Level, LogLine, append_log
from core.engine.records.origins import Origins
from core.engine.records.recording import REASON, Recorder, Stream, file_name, scrubbed
from core.engine.records.rejects import KEPT, OUTDATED, TO_RETRY, RejectKeeper
from core.engine.records.sealing import sealed
from core.engine.reports import StepReport, StepStatus
from core.engine.state import PROGRESS, Changes, StepState
from core.errors import PipedeckError, Stopped, suggest
from core.privacy import private_folder
from core.secrets.scrubber import Scrubber
from core.tables.table import Table, match_column
from core.templates import SECRET, Lookup

_WAIT_SLICE_SECONDS = 0.2


class RunContext:
    """What the steps of one run share."""

    def __init__(self, nodes: list[Node], assignment: Assignment, host: Host, scrubber: Scrubber) -> None:
        private_folder(assignment.folder)
        self.nodes, self.assignment, self.host, self.scrubber = nodes, assignment, host, scrubber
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


class StepRun:
    """One step's part in one run."""

    def __init__(self, node: Node, context: RunContext) -> None:
        self.node = node
        self.graph = context.nodes
        self.assignment = context.assignment
        self.workspace = context.assignment.workspace
        self.window = None if node.whole else context.assignment.window
        """What to ask for in a resync or a backfill."""
        self.dry = context.assignment.dry
        self.whole = node.whole
        self.scrubber = context.scrubber
        """Add any credential that the step learns of, such as a token."""
        self.report = StepReport(node.id, node.step.use, list(node.wires))
        self.notes = self.report.notes
        self._context = context
        self._memories: dict[str, StepState] = {}
        self._writes: list[Callable[[Session], None]] = []
        self._rejects = Recorder(context.assignment.folder, node.id, Stream.REJECTS, Scrubber())
        context.reports.append(self.report)

    @property
    def earlier_steps(self) -> list[str]:
        ids = [node.id for node in self.graph]
        return ids[: ids.index(self.node.id)]

    def now(self) -> datetime:
        return self.workspace.clock.now()

    def path(self, written: str) -> Path:
        return self.node.folder / Path(written).expanduser()

    @cached_property
    def scratch(self) -> Path:
        """A folder of the step's own, removed when the run ends."""
        return private_folder(self.assignment.scratch / "steps" / file_name(self.node.id))

    def secret(self, name: str) -> str:
        value = self._context.host.secret(name)
        self.scrubber.add(value)
        return value

    def lookup(self, values: Mapping[str, Any] | None = None) -> Lookup:
        """What `{{ name }}` means to `core.templates`: a secret, or one of these values."""
        known = values or {}

        def value_of(name: str) -> Any:
            if name.startswith(SECRET):
                return self.secret(name.removeprefix(SECRET))
            if (found := name if name in known else match_column(name, list(known))) is None:
                raise PipedeckError(
                    f"{{{{ {name} }}}} names nothing that this step has.", suggest(name, known)
                )
            return known[found]

        return value_of

    def log(self, message: str, level: Level = Level.INFO) -> None:
        self._context.log(level, self.node.id, message)

    def warn(self, message: str) -> None:
        self.log(message, Level.WARNING)

    def progress(self, text: str, done: int | None = None, total: int | None = None) -> None:
        self.report.progress, self.report.done, self.report.total = self.scrubber(text), done, total

    def count(self, note: str, amount: int = 1) -> None:
        self.notes[note] = self.notes.get(note, 0) + amount

    def check_stop(self) -> None:
        """Raise Stopped if the run is ending. For steps that work long between tables."""
        self._context.check_stop()

    def wait(self, seconds: float, why: str = "") -> None:
        """Sleep in a way that can be stopped. With a reason, the run shows the wait."""
        if why:
            self.log(why)
            self.report.progress = self.scrubber(why)
        while seconds > 0:
            self.check_stop()
            self.workspace.clock.sleep(min(seconds, _WAIT_SLICE_SECONDS))
            seconds -= _WAIT_SLICE_SECONDS
        if why:
            self.report.progress = ""

    def confirm_lease(self) -> None:
        self._context.host.confirm_lease()

    def transaction(self) -> AbstractContextManager[Session]:
        """A short write to the store, refused once the run has lost its lease."""
        return self._context.host.transaction()

    def origins(self, place: str, lines: pa.Array | pa.ChunkedArray | int) -> pa.Array | pa.ChunkedArray:
        """Origins for rows from one file or URL: at these lines, or this many records counted from 1."""
        numbers = pa.arange(1, lines + 1) if isinstance(lines, int) else lines.cast(pa.int64())
        return pc.add(numbers, self._context.origins.number(place))

    def origin(self, place: str, line: int = 0) -> int:
        return self._context.origins.number(place, line)

    def origin_of_each(self, places: Sequence[str]) -> list[int]:
        return self._context.origins.numbers(places)

    def describe(self, origin: int | None) -> str | None:
        return self._context.origins.describe(origin)

    def reject(
        self,
        table: Table,
        reason: str | Sequence[str] | pa.Array | pa.ChunkedArray,
        retry_next_run: bool = False,
        typed: Table | None = None,
        outdated: bool = False,
    ) -> None:
        """Set rows aside, with one reason or one each. Give them as the step got them, so they can be retried.

        A source also gives them `typed`, for only then do they have a key. `outdated` ones are never retried.
        """
        if not len(table):
            return
        if isinstance(reason, str):
            reason = pa.repeat(reason, len(table))
        reasons = pa.array(reason, pa.string()) if isinstance(reason, Sequence) else reason
        rejects = scrubbed(table.with_column(REASON, reasons), self.scrubber)
        place = self.describe(table.origins[0].as_py())
        self.warn(f"rejected {len(table):,}; the first: {reasons[0]}{f' ({place})' if place else ''}")
        self.report.rejected += len(table)
        self._rejects.add(rejects)
        suffix = OUTDATED if outdated else TO_RETRY if retry_next_run else KEPT
        self._context.rejects.add(
            self.node.id, sealed(rejects, table, self.workspace), typed or table, suffix
        )

    def sift(self, table: Table, reasons: pa.Array | pa.ChunkedArray) -> Table:
        """Reject the rows that have a reason, and give the others."""
        if reasons.null_count == len(reasons):
            return table
        self.reject(table.filter(reasons.is_valid()), reasons.drop_null())
        return table.filter(reasons.is_null())

    def reject_faulty(self, table: Table, faults: pa.Array | pa.ChunkedArray, purpose: str) -> None:
        """Reject the rows whose fault is not null."""
        self.reject(
            table.filter(faults.is_valid()), pc.binary_join_element_wise(purpose, faults.drop_null(), ": ")
        )

    def state(self, kind: str) -> StepState:
        """Changes are saved once the rows that the step has given, or gives next, are delivered."""
        if kind not in self._memories:
            ignored = self.dry and kind in PROGRESS
            self._memories[kind] = StepState(
                {} if ignored else self._context.host.load_state(self.node.id, kind)
            )
        return self._memories[kind]

    def after_delivery(self, write: Callable[[Session], None]) -> None:
        """Write to the store when, and in the transaction in which, the step's state is next saved."""
        if not self.dry:
            self._writes.append(write)

    def save_now(self, kind: str) -> None:
        """Save state that is true whether or not any row is delivered."""
        if entries := self._changed_entries(kind):
            self._context.host.save_state(Changes(entries))

    def take_changes(self) -> Changes:
        writes, self._writes = self._writes, []
        return Changes(self._changed_entries(*self._memories), writes)

    def _changed_entries(self, *kinds: str) -> dict[tuple[str, str, str], Any]:
        return {
            (self.node.id, kind, key): value
            for kind in kinds
            for key, value in self.state(kind).take_changes().items()
            if not (self.dry or (self.assignment.window and kind in PROGRESS))
        }

    @contextmanager
    def working(self) -> Iterator[None]:
        """Count the time against this step, and blame it for a failure."""
        limit = self.node.step.timeout
        self.report.status = StepStatus.RUNNING
        self._context.host.enter_step(
            self.node.id, limit.total_seconds() - self.report.seconds if limit else None
        )
        started = time.perf_counter()
        try:
            yield
        except Exception as error:
            self._context.blamed.setdefault(error, self.node.id)
            raise
        finally:
            self.report.seconds += time.perf_counter() - started
            self._context.host.leave_step(self.node.id)
