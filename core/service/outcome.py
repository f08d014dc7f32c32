"""Ends a run. Its result, its pipeline's health and the notices about both are saved as one."""

import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass

from sqlmodel import Session

from core.activity import storable
from core.datasets.blocks.temporary import remove_temporary_folders
from core.engine.records.log import LogLevel, LogLine, append_log
from core.engine.reports import Outcome, RunStatus, StepReport, StepStatus
from core.health.records import record_run
from core.notify import events
from core.service.activity import current_step
from core.system.disk import size_on_disk
from core.tables.counts import Counts
from core.workspace import Workspace
from store import pipelines, runs
from store.tables.runs import RunRow

UNFINISHED = (RunStatus.QUEUED, RunStatus.RUNNING)


@dataclass(frozen=True)
class Cutoff:
    """Why a run ended without its worker's word."""

    status: RunStatus
    reason: str | None = None
    hint: str | None = None
    step: str | None = None
    """The step to blame, if not the one that the worker was in."""


def end_run(workspace: Workspace, run_id: int, ending: Outcome | Cutoff) -> None:
    """A run that has already ended, as when its lease lapsed, stays as it is."""
    with workspace.store.write() as db:
        if (run := runs.by_id(db, run_id)) and run.status in UNFINISHED:
            record_ending(db, workspace, run, ending)


def record_ending(db: Session, workspace: Workspace, run: RunRow, ending: Outcome | Cutoff) -> None:
    outcome = ending if isinstance(ending, Outcome) else _reconstruct(workspace, run, ending)
    now = workspace.clock.now()
    run.status, run.finished_at, run.occupies = outcome.status, now, None
    run.started_at = run.started_at and min(run.started_at, now)  # The clock may have been set back.
    run.error, run.hint, run.cause = _storable(outcome.error), _storable(outcome.hint), outcome.cause
    run.new, run.changed, run.unchanged = outcome.counts.new, outcome.counts.changed, outcome.counts.unchanged
    run.rejected, run.steps = outcome.rejected, [asdict(step) for step in outcome.steps]
    run.size = size_on_disk(workspace.run_folder(run.id))
    if run.dry or run.pipeline_id is None or not (pipeline := pipelines.by_id(db, run.pipeline_id)):
        return
    record_run(db, pipeline, run, outcome.stored_rejects)
    events.announce_health(db, workspace, pipeline)
    events.run_finished(db, workspace, pipeline, run)


def _reconstruct(workspace: Workspace, run: RunRow, cutoff: Cutoff) -> Outcome:
    """Do what the worker no longer can: name the step, close the log and clear the scratch space."""
    folder = workspace.run_folder(run.id)
    step = cutoff.step or current_step(folder)
    stopped = cutoff.status == RunStatus.STOPPED
    reports = [StepReport(**stored) for stored in run.steps]
    for report in reports:
        if report.id == step:
            report.status = StepStatus.STOPPED if stopped else StepStatus.FAILED
        elif report.status != StepStatus.SUCCEEDED:
            report.status = StepStatus.STOPPED if report.status == StepStatus.RUNNING else StepStatus.SKIPPED
    message = f"{cutoff.reason or 'stopped'} {cutoff.hint or ''}".strip()
    with suppress(OSError):
        level = LogLevel.WARNING if stopped else LogLevel.ERROR
        append_log(folder, LogLine(workspace.clock.now(), level, step, message))
    remove_temporary_folders(folder / "scratch")
    shutil.rmtree(folder / "scratch", ignore_errors=True)
    error = f"{step}: {cutoff.reason}" if step and cutoff.reason else cutoff.reason
    written = [Counts(report.new, report.changed, report.unchanged) for report in reports]
    counts = max(written, key=lambda each: each.new + each.changed, default=Counts())
    return Outcome(cutoff.status, reports, counts, error, cutoff.hint)


def _storable(text: str | None) -> str | None:
    """An error may quote any bytes, and a run whose error the store refuses could never end."""
    return text and storable(text)
