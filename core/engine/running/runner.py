"""Runs a graph to its end, and turns whatever happens into an outcome."""

import shutil
import traceback
from contextlib import ExitStack, suppress

import pyarrow as pa

from core.engine.assignment import Assignment, Host
from core.engine.context import RunContext
from core.engine.records.log import LogLevel
from core.engine.reports import Outcome, RunStatus, StepReport, StepStatus
from core.engine.running.clock_columns import clock_columns
from core.engine.running.graph_run import GraphRun
from core.engine.step import Target
from core.errors import PipedeckError, Stopped, explain
from core.secrets.scrubber import Scrubber
from core.tables.counts import Counts
from core.words import listed

_ARROW_REFUSALS = (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError)


def run_graph(assignment: Assignment, host: Host, scrubber: Scrubber) -> Outcome:
    context = RunContext(assignment, host, scrubber, clock_columns(assignment.nodes))
    targets = {node.id for node in assignment.nodes if isinstance(node.step, Target)}
    try:
        with ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, assignment.scratch, ignore_errors=True)
            context.log(LogLevel.INFO, "", _opening(assignment))
            GraphRun(context, cleanup).run()
    except Exception as error:
        _mark_unfinished(context)
        if isinstance(error, Stopped):
            _log_ending(context, LogLevel.WARNING, context.blame(error), "stopped")
            return Outcome(RunStatus.STOPPED, context.reports, _counts(context.reports, targets, Counts()))
        context.failures = {context.blame(error): error} | context.failures
    else:
        _mark_finished(context, targets)
    if context.failures:
        return _failed(context, targets)
    counts = _counts(context.reports, targets, Counts(new=context.reports[-1].rows_out))
    outcome = Outcome(RunStatus.SUCCEEDED, context.reports, counts)
    summary = f"{counts.new:,} new, {counts.changed:,} changed, {outcome.rejected:,} rejected"
    if not targets:
        summary = f"{counts.new:,} given with no target to write to, {outcome.rejected:,} rejected"
    _log_ending(context, LogLevel.INFO, "", f"succeeded: {summary}")
    return outcome


def _mark_finished(context: RunContext, targets: set[str]) -> None:
    for report in context.reports:
        is_skipped = report.notes.pop("skipped", False) or (context.assignment.dry and report.id in targets)
        # A step is left waiting or at work when all that it feeds has stopped.
        is_cut_off = report.id in context.blocked or (
            context.failures and report.status != StepStatus.SUCCEEDED
        )
        if is_skipped or is_cut_off:
            has_begun = report.rows_in and not is_skipped
            report.status = StepStatus.STOPPED if has_begun else StepStatus.SKIPPED
        else:
            report.status = StepStatus.SUCCEEDED
        report.progress = ""


def _mark_unfinished(context: RunContext) -> None:
    for report in context.reports:
        if report.status != StepStatus.SUCCEEDED:
            report.status = StepStatus.STOPPED if report.status == StepStatus.RUNNING else StepStatus.SKIPPED


def _failed(context: RunContext, targets: set[str]) -> Outcome:
    """Every failure is logged. The first is the run's."""
    failures = {}
    for step, error in context.failures.items():
        failures[step] = failure = (
            _unfit_column(error) if isinstance(error, _ARROW_REFUSALS) else explain(error)
        )
        if not isinstance(error, PipedeckError | OSError):
            _log_ending(context, LogLevel.DEBUG, step, "".join(traceback.format_exception(error)))
        _log_ending(context, LogLevel.ERROR, step, failure.with_hint)
    for report in context.reports:
        if report.id in failures:
            report.status = StepStatus.FAILED
    (step, failure), *others = failures.items()
    message = f"{step}: {failure.message}" if step else failure.message
    if others:
        message += f" Also failed: {listed([other for other, _ in others])}."
    hint = context.scrubber(failure.hint) or None
    counts = _counts(context.reports, targets, Counts())
    return Outcome(RunStatus.FAILED, context.reports, counts, context.scrubber(message), hint, failure.cause)


def _opening(assignment: Assignment) -> str:
    window = assignment.replay.window if assignment.replay else assignment.window
    span = f", {window.since:%Y-%m-%d %H:%M} to {window.until:%Y-%m-%d %H:%M} UTC" if window else ""
    return f"started ({'dry run' if assignment.dry else assignment.trigger}{span})"


def _unfit_column(error: Exception) -> PipedeckError:
    return PipedeckError(
        f"A column has a type or a value that this step cannot take: {error}",
        "Convert it in a `compute` step, as with column::VARCHAR, or drop it with `select`.",
    )


def _log_ending(context: RunContext, level: LogLevel, step: str, message: str) -> None:
    with suppress(OSError):  # On a full disk, the outcome must still be told.
        context.log(level, step, message)


def _counts(reports: list[StepReport], targets: set[str], otherwise: Counts) -> Counts:
    """The largest target's counts."""
    written = [
        Counts(report.new, report.changed, report.unchanged) for report in reports if report.id in targets
    ]
    if not written:
        return otherwise
    return max(written, key=lambda counts: (counts.new + counts.changed, counts.total))
