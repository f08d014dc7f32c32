"""Runs a graph to its end, and turns whatever happens into an outcome."""

import shutil
import traceback
from contextlib import ExitStack, suppress

import pyarrow as pa

from core.engine.assignment import Assignment, Host
from core.engine.context import RunContext
from core.engine.records.log import Level
from core.engine.reports import Outcome, RunStatus, StepReport, StepStatus
from core.engine.running.delivery import Delivery
from core.engine.running.flow import Flow
from core.engine.step import Target
from core.errors import PipedeckError, Stopped, explain
from core.secrets.scrubber import Scrubber
from core.tables.counts import Counts

_ARROW_REFUSALS = (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError)


def run_graph(assignment: Assignment, host: Host, scrubber: Scrubber) -> Outcome:
    context = RunContext(assignment, host, scrubber)
    targets = {node.id for node in assignment.nodes if isinstance(node.step, Target)}
    try:
        with ExitStack() as cleanup:
            delivery = Delivery(context)
            cleanup.callback(shutil.rmtree, assignment.scratch, ignore_errors=True)
            cleanup.callback(_abort_unpublished, delivery, context)
            context.log(Level.INFO, "", _opening(assignment))
            Flow(context, delivery, cleanup).run()
    except Exception as error:
        return _ended_early(error, context, targets)
    for report in context.reports:
        skipped = report.notes.pop("skipped", False) or (assignment.dry and report.id in targets)
        report.status = StepStatus.SKIPPED if skipped else StepStatus.SUCCEEDED
        report.progress = ""
    outcome = Outcome(RunStatus.SUCCEEDED, context.reports, _counts(context.reports, targets))
    summary = f"{outcome.counts.new:,} new, {outcome.counts.changed:,} changed, {outcome.rejected:,} rejected"
    _log_ending(context, Level.INFO, "", f"succeeded: {summary}")
    return outcome


def _opening(assignment: Assignment) -> str:
    window = assignment.window
    span = f", {window.since:%Y-%m-%d %H:%M} to {window.until:%Y-%m-%d %H:%M} UTC" if window else ""
    return f"started ({'dry run' if assignment.dry else assignment.trigger}{span})"


def _abort_unpublished(delivery: Delivery, context: RunContext) -> None:
    for run, writer in delivery.unpublished():
        if writer.publishes_at_finish and run.log.report.status == StepStatus.SUCCEEDED:
            run.log.report.status = StepStatus.RUNNING  # It has had all its rows, but was not done.
        try:
            writer.abort()
        except Exception as error:  # The failure that led here is the one to report.
            _log_ending(context, Level.WARNING, run.node.id, f"could not clean up: {explain(error).message}")


def _ended_early(error: Exception, context: RunContext, targets: set[str]) -> Outcome:
    step = context.blamed.get(error, "")
    stopped = isinstance(error, Stopped)
    for report in context.reports:
        if report.id == step and not stopped:
            report.status = StepStatus.FAILED
        elif report.status != StepStatus.SUCCEEDED:
            report.status = StepStatus.STOPPED if report.status == StepStatus.RUNNING else StepStatus.SKIPPED
    counts = _counts(context.reports, targets) if targets else Counts()
    if stopped:
        _log_ending(context, Level.WARNING, step, "stopped")
        return Outcome(RunStatus.STOPPED, context.reports, counts)
    failure = _unfit_column(error) if isinstance(error, _ARROW_REFUSALS) else explain(error)
    if not isinstance(error, PipedeckError | OSError):
        _log_ending(context, Level.DEBUG, step, "".join(traceback.format_exception(error)))
    _log_ending(context, Level.ERROR, step, f"{failure.message} {failure.hint}".strip())
    message = context.scrubber(f"{step}: {failure.message}" if step else failure.message)
    hint = context.scrubber(failure.hint) or None
    return Outcome(RunStatus.FAILED, context.reports, counts, message, hint, failure.cause)


def _unfit_column(error: Exception) -> PipedeckError:
    return PipedeckError(
        f"A column has a type or a value that this step cannot take: {error}",
        "Convert it in a `compute` step, as with column::VARCHAR, or drop it with `select`.",
    )


def _log_ending(context: RunContext, level: Level, step: str, message: str) -> None:
    with suppress(OSError):  # On a full disk, the outcome must still be told.
        context.log(level, step, message)


def _counts(reports: list[StepReport], targets: set[str]) -> Counts:
    """The largest target's counts or, with no target, the last step's rows."""
    written = [
        Counts(report.new, report.changed, report.unchanged) for report in reports if report.id in targets
    ]
    if not written:
        return Counts(new=reports[-1].rows_out)
    return max(written, key=lambda counts: (counts.new + counts.changed, counts.total))
