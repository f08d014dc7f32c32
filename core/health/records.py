"""Keeps the facts that health is worked out from, on the pipeline's row, and stores each change of status."""

from dataclasses import asdict, dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Any

from sqlmodel import Session

from core.health.assess import Facts, Health, Status, assess
from core.health.policy import Limits
from core.health.silence import Silence, assess_silence, summarize
from core.health.timer import Timer
from store import pipelines, state
from store.tables.pipelines import HealthChangeRow, PipelineRow
from store.tables.runs import RunRow

RECENT_RUNS = 12
_LONGEST_ERROR = 300
_WAITS = ("stale_after", "silent_after")


@dataclass(frozen=True)
class HealthChange:
    before: Status
    after: Status
    reason: str
    at: datetime


@dataclass(frozen=True)
class RunSummary:
    status: str
    had_rows: bool = False


_SUMMARIES = {
    "#": RunSummary("succeeded", had_rows=True),
    ".": RunSummary("succeeded"),
    "x": RunSummary("failed"),
    "s": RunSummary("stopped"),
    "i": RunSummary("interrupted"),
}
_LETTERS = {summary: letter for letter, summary in _SUMMARIES.items()}


def recent_runs(pipeline: PipelineRow) -> tuple[RunSummary, ...]:
    return tuple(_SUMMARIES[letter] for letter in pipeline.recent)


def stored_limits(limits: Limits) -> dict[str, Any]:
    fields = asdict(limits)
    return fields | {name: fields[name] and fields[name].total_seconds() for name in _WAITS}


def limits_of(pipeline: PipelineRow) -> Limits:
    fields = dict(pipeline.limits)
    fields.update({name: timedelta(seconds=fields[name]) for name in _WAITS if fields[name]})
    return Limits(**fields)


def health_of(pipeline: PipelineRow, zone: tzinfo, now: datetime) -> tuple[Health, Silence]:
    limits = limits_of(pipeline)
    timer = Timer(zone, limits.pause_on_weekends)
    silence = assess_silence(pipeline.series_summary, limits, timer, pipeline.resumed_at, now)
    facts = Facts(
        created_at=pipeline.created_at,
        resumed_at=pipeline.resumed_at,
        paused=pipeline.paused,
        hold=pipeline.hold,
        consecutive_failures=pipeline.consecutive_failures,
        last_error=pipeline.last_error,
        last_success=pipeline.last_success,
        silence=silence.reason,
    )
    return assess(facts, limits, zone, now), silence


def next_deadline(health: Health, silence: Silence, now: datetime) -> datetime | None:
    """When time alone may next change the status."""
    return min((at for at in (health.stale_at, silence.silent_at) if at and at > now), default=None)


def record_run(db: Session, pipeline: PipelineRow, run: RunRow) -> None:
    """Take in a run that has ended. A stopped run, a resync and a backfill count neither way."""
    succeeded, rows = run.status == "succeeded", run.new + run.changed
    summary = RunSummary(str(run.status), had_rows=succeeded and rows > 0)
    pipeline.recent = (pipeline.recent + _LETTERS[summary])[-RECENT_RUNS:]
    if run.trigger in ("resync", "backfill"):
        return
    refresh_series(db, pipeline)
    if succeeded:
        pipeline.last_success, pipeline.last_rows = run.finished_at, rows
        pipeline.consecutive_failures, pipeline.last_error, pipeline.last_cause = 0, None, None
    elif run.status != "stopped":
        pipeline.consecutive_failures += 1
        pipeline.last_error = " ".join((run.error or "").split())[:_LONGEST_ERROR]
        pipeline.last_cause = run.cause


def refresh_series(db: Session, pipeline: PipelineRow) -> None:
    """Call this whenever positions have changed."""
    with db.no_autoflush:
        pipeline.series_summary = summarize(state.of_kind(db, pipeline.id, "position").values())


def settle_health(db: Session, pipeline: PipelineRow, zone: tzinfo, now: datetime) -> HealthChange | None:
    """Store the status if it is not the one last announced, and return the change for announcing."""
    health, silence = health_of(pipeline, zone, now)
    pipeline.recheck_at = None if pipeline.paused else next_deadline(health, silence, now)
    if health.status == pipeline.health:
        return None
    change = HealthChange(Status(pipeline.health), health.status, health.reason, now)
    pipeline.health = health.status.value
    pipelines.add_health_change(db, HealthChangeRow(pipeline_id=pipeline.id, **asdict(change)))
    return change


def overdue_changes(db: Session, zone: tzinfo, now: datetime) -> list[tuple[PipelineRow, HealthChange]]:
    """Settle the pipelines that have passed a deadline with no run to notice it."""
    due = pipelines.due_for_recheck(db, now)
    return [(pipeline, change) for pipeline in due if (change := settle_health(db, pipeline, zone, now))]
