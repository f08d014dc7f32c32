"""Deliver, then remember: rows go to the targets, and only then is the state that covers them saved."""

import time
from collections import defaultdict
from pathlib import Path

from core.engine.context import RunContext, StepRun
from core.engine.reports import StepStatus
from core.engine.running.rounds import ROUND_ROWS, ROUND_SECONDS
from core.engine.state import Changes
from core.engine.step import Writer
from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.table import Table

FEWEST_ROWS_TO_JUDGE = 20


class Delivery:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._writers: dict[StepRun, Writer] = {}
        self._queued: list[tuple[StepRun, Table]] = []
        self._queued_at = 0.0
        self._changes: dict[str, Changes] = defaultdict(Changes)
        self._retried: dict[str, list[Path]] = defaultdict(list)

    def add_target(self, run: StepRun, writer: Writer) -> None:
        self._writers[run] = writer

    def queue(self, run: StepRun, table: Table) -> None:
        """Rows wait for the end of their round, so that a step that fails in it leaves no target ahead."""
        if not self._queued:
            self._queued_at = time.monotonic()
        if len(table):
            self._queued.append((run, table))
        # One round can become many rows, or take long, in a step such as `crawl`.
        rows = sum(len(queued) for target, queued in self._queued if target is run)
        if rows > ROUND_ROWS or time.monotonic() - self._queued_at > ROUND_SECONDS:
            self.write()

    def write(self) -> None:
        queued, self._queued = self._queued, []
        for run, table in queued:
            self._context.host.confirm_lease()
            with self._context.working(run.node, run.log.report):
                _count(run, self._writers[run].write(table))

    def remember(self, step: str, changes: Changes) -> None:
        self._changes[step].add(changes)

    def forget_rejects(self, step: str, retried: Path) -> None:
        self._retried[step].append(retried)

    def save(self, waiting: set[str]) -> None:
        """Save what the steps remember, but for those whose rows are not yet safe."""
        self.write()
        if self._context.assignment.dry or self._too_many_rejects():
            return
        self._context.rejects.commit()
        ready = [self._changes.pop(step) for step in list(self._changes) if step not in waiting]
        if changes := Changes.joined(ready):
            self._context.host.save_state(changes)
        for step in self._retried.keys() - waiting:
            for path in self._retried.pop(step):
                path.unlink(missing_ok=True)

    def publish(self, only: set[str] | None = None) -> None:
        self.write()
        if error := self._too_many_rejects():
            raise error
        for run in [run for run in self._writers if only is None or run.node.id in only]:
            self._context.host.confirm_lease()
            with self._context.working(run.node, run.log.report):
                _count(run, self._writers[run].finish())
            run.log.report.status = StepStatus.SUCCEEDED
            del self._writers[run]

    def unpublished(self) -> list[tuple[StepRun, Writer]]:
        return list(self._writers.items())

    def _too_many_rejects(self) -> PipedeckError | None:
        """So many mean that the source is misread. Positions stay, so mending the pipeline is enough."""
        rejected = self._context.rejects.first_seen
        reports = self._context.reports
        rows = max(max(report.rows_in, report.rows_out + report.rejected) for report in reports)
        if rows < FEWEST_ROWS_TO_JUDGE or min(rejected, rows) <= rows * self._context.assignment.max_rejects:
            return None
        worst = max(reports, key=lambda report: report.rejected)
        return PipedeckError(
            f"{rejected:,} of {rows:,} rows were rejected, most of them by {worst.id}.",
            f"See why with `pipedeck rows {self._context.assignment.run_id} {worst.id} --rejected`. They are "
            "read again on the next run; to set them aside and go on, set `max_rejects: 1`.",
        )


def _count(run: StepRun, counts: Counts) -> None:
    run.log.report.new += counts.new
    run.log.report.changed += counts.changed
    run.log.report.unchanged += counts.unchanged
