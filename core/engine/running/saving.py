"""Saves what steps remember, each time together with their rejects and the pipeline's numbers."""

from collections.abc import Iterable
from textwrap import shorten

from core.engine.context import RunContext, StepRun
from core.engine.reports import StepReport
from core.engine.running.feeds import ALREADY_KNOWN
from core.engine.state import PIPELINE, Changes, Kind
from core.engine.step import Target
from core.errors import TooManyRejects
from core.history.numbers import Numbers

FEWEST_ROWS_TO_JUDGE = 20
_NUMBERS = (PIPELINE, Kind.NUMBERS, "last")


def are_too_many(rejected: int, rows: int, share: float) -> bool:
    return rows >= FEWEST_ROWS_TO_JUDGE and min(rejected, rows) > rows * share


class Saver:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        stored = context.host.load_state(*_NUMBERS[:2]).get(_NUMBERS[2], {})
        self.numbers = Numbers(stored)
        self._saved_numbers = self.numbers.dump()

    def save(self, runs: Iterable[StepRun], *more: Changes, with_rejects_of: Iterable[str] = ()) -> None:
        """A source's changes travel with its rounds, so they come as `more`."""
        runs = list(runs)
        changes = Changes.joined(
            [*more, *(each.take_changes() for run in runs for each in (run.state, run.problems))]
        )
        if self._context.assignment.dry:
            return
        self._context.rejects.commit({*with_rejects_of, *(run.node.id for run in runs)})
        if changes and (numbers := self.numbers.dump()) != self._saved_numbers:
            changes.entries[_NUMBERS] = self._saved_numbers = numbers
        if changes:
            self._context.host.save_state(changes)

    def too_many_rejects(self, steps: Iterable[str]) -> TooManyRejects | None:
        """So many mean that a source is misread or a step is wrong. Nothing moves, so mending it is enough."""
        context, steps = self._context, set(steps)
        if not (rejected := sum(context.rejects.first_seen[step] for step in steps)):
            return None
        reports = [report for report in context.reports if report.id in steps]
        rows = max(map(self._rows_tried, reports))
        rows += sum(report.notes.get(ALREADY_KNOWN, 0) for report in reports)
        if not are_too_many(rejected, rows, context.assignment.max_rejects):
            return None
        worst = max(reports, key=lambda report: report.rejected)
        message = f"{rejected:,} of {rows:,} rows were rejected, most of them by {worst.id}."
        if reason := context.rejects.first_reasons.get(worst.id):
            message += f" The first: {shorten(reason, 200, placeholder='…').rstrip('.')}."
        return TooManyRejects(
            message,
            f"See why with `pipedeck rows {context.assignment.run_id} {worst.id} --rejected`. They are "
            "read again on the next run; to set them aside and go on, set `max_rejects: 1`.",
        )

    def _rows_tried(self, report: StepReport) -> int:
        """A target passes all of its input on, so its output includes its rejects."""
        if isinstance(self._context.assignment.node(report.id).step, Target):
            return report.rows_in
        return max(report.rows_in, report.rows_out + report.rejected)
