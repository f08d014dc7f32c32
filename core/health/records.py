"""Keeps the facts that health is worked out from, on the pipeline's row, and stores each change of status."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any

from sqlmodel import Session

from core.engine.reports import RejectCount, RunStatus, StepReport, Trigger
from core.engine.state import Kind
from core.health.assess import Health, assess
from core.health.facts import ConnectionHold, Facts, Running
from core.health.policy import HealthLimits
from core.health.problems import BEHIND, FAILING, Status
from core.health.rejects import RejectTally
from core.health.timer import Pause, Timer
from core.sensors.series import Entries
from store import connections, incidents, pipelines, runs, state
from store.tables.connections import ConnectionRow
from store.tables.pipelines import HealthChangeRow, PipelineRow
from store.tables.runs import RunRow

RECENT_RUNS = 12
_LONGEST_ERROR = 300
_PAUSES_KEPT = 10
_RUNS_COMPARED = 1000
_WAITS = ("stale_after", "silent_after", "hung_after")
_EXTRA_TRIGGERS = (Trigger.RESYNC, Trigger.BACKFILL, Trigger.REPLAY)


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


def stored_limits(limits: HealthLimits) -> dict[str, Any]:
    fields = asdict(limits)
    return fields | {name: fields[name] and fields[name].total_seconds() for name in _WAITS}


def limits_of(pipeline: PipelineRow) -> HealthLimits:
    fields = dict(pipeline.limits)
    fields.update({name: timedelta(seconds=fields[name]) for name in _WAITS if fields.get(name)})
    return HealthLimits(**fields)


def stored_rejects(pipeline: PipelineRow) -> int:
    return sum(tally.count.stored for tally in _tallies(pipeline).values())


def facts_of(pipeline: PipelineRow, zone: tzinfo, positions: Mapping[str, Entries]) -> Facts:
    """Those on the pipeline's row, with these positions."""
    limits = limits_of(pipeline)
    return Facts(
        id=pipeline.id,
        name=pipeline.name,
        created_at=pipeline.created_at,
        limits=limits,
        timer=Timer(**vars(limits.calendar(zone)), pauses=_pauses(pipeline)),
        hold=pipeline.hold,
        paused_until=pipeline.paused_until,
        last_success=pipeline.last_success,
        consecutive_failures=pipeline.consecutive_failures,
        failing_since=pipeline.failing_since,
        last_error=pipeline.last_error,
        last_hint=pipeline.last_hint,
        last_cause=pipeline.last_cause,
        runs_behind=pipeline.runs_behind,
        positions=positions,
        rejects=_tallies(pipeline),
    )


class HealthReader:
    """Tells the health of any number of pipelines. Most need no query of their own."""

    def __init__(self, db: Session, zone: tzinfo, now: datetime, only: int | None = None) -> None:
        self._db, self._zone, self._now = db, zone, now
        self._reported = state.problems(db, only)
        self._progress = runs.progress(db)
        self._held = connections.ever_held(db, only)

    def health(self, pipeline: PipelineRow) -> Health:
        """Positions may be large. They are read only if a series is silent, or may have gone so unnoticed."""
        summary, recheck_at = pipeline.series_summary, pipeline.recheck_at
        is_due = recheck_at is not None and recheck_at <= self._now
        if "total" not in summary or summary["silent"] or (summary["total"] and is_due):
            return self.in_full(pipeline)
        health = assess(self._facts(pipeline, {}), self._now)
        if not summary["total"]:
            return health
        changes_at = min(filter(None, [health.changes_at, recheck_at]), default=None)
        return replace(health, series=summary["total"], changes_at=changes_at)

    def in_full(self, pipeline: PipelineRow) -> Health:
        return assess(self._facts(pipeline, state.of_kind(self._db, pipeline.id, Kind.POSITION)), self._now)

    def _facts(self, pipeline: PipelineRow, positions: Mapping[str, Entries]) -> Facts:
        facts = facts_of(pipeline, self._zone, positions)
        if 0 < facts.consecutive_failures < (facts.limits.errored_after or 0):
            facts = replace(facts, is_known_to_fail=pipeline.id in self._known_to_fail)
        if pipeline.id in self._held:
            facts = _with_holds(facts, self._held[pipeline.id])
        if pipeline.id not in self._reported and pipeline.id not in self._progress:
            return facts
        return replace(facts, reported=self._reported.get(pipeline.id, {}), running=self._running(facts))

    @cached_property
    def _known_to_fail(self) -> set[int]:
        return {
            member.pipeline_id
            for member in incidents.present_members(self._db)
            if any(key.startswith(f"{FAILING}:") for key in member.problems)
        }

    def _running(self, facts: Facts) -> Running | None:
        if facts.id not in self._progress:
            return None
        run = Running(*self._progress[facts.id])
        if facts.limits.hung_after and self._now - run.progressed_at >= facts.limits.hung_after:
            return replace(run, usual=long_run(self._db, facts.id))
        return run


def _with_holds(facts: Facts, held: Sequence[ConnectionRow]) -> Facts:
    holds = [
        ConnectionHold(row.name, row.held_at, row.held_until, row.hold_note) for row in held if row.held_at
    ]
    timer = replace(facts.timer, holds=[Pause(hold.since, hold.until) for hold in holds])
    return replace(facts, timer=timer, connection_holds=holds)


def long_run(db: Session, pipeline_id: int) -> timedelta:
    """The longest of its latest successes but one, since a first load or a run that once hung is not usual."""
    durations = sorted(runs.durations(db, pipeline_id, _RUNS_COMPARED))
    return durations[-2] if len(durations) > 2 else max(durations, default=timedelta(0))


def record_start(pipeline: PipelineRow, now: datetime) -> None:
    """Look at the pipeline again when its run could first be hung."""
    if limit := limits_of(pipeline).hung_after:
        pipeline.recheck_at = min(now + limit, pipeline.recheck_at or now + limit)


def record_run(
    db: Session, pipeline: PipelineRow, run: RunRow, rejects: Mapping[str, RejectCount] | None = None
) -> None:
    """Take in a run that has ended, with how many rejects each step now has if they were counted.

    A stopped run, a resync, a backfill and a replay count neither way.
    """
    succeeded, rows = run.status == RunStatus.SUCCEEDED, run.new + run.changed
    summary = RunSummary(str(run.status), had_rows=succeeded and rows > 0)
    pipeline.recent = (pipeline.recent + _LETTERS[summary])[-RECENT_RUNS:]
    counts = run.trigger not in _EXTRA_TRIGGERS and run.status != RunStatus.STOPPED
    if rejects is not None:
        record_rejects(pipeline, rejects, run if counts and succeeded else None)
    with db.no_autoflush:
        reported = state.problems(db, pipeline.id).get(pipeline.id, {})
    if not any(BEHIND in names for names in reported.values()):
        pipeline.runs_behind = 0
    elif counts:
        pipeline.runs_behind += 1
    if not counts:
        return
    if succeeded:
        pipeline.last_success, pipeline.last_rows = run.finished_at, rows
        pipeline.consecutive_failures, pipeline.failing_since = 0, None
        pipeline.last_error = pipeline.last_hint = pipeline.last_cause = None
    else:
        pipeline.consecutive_failures += 1
        pipeline.failing_since = pipeline.failing_since or run.finished_at
        pipeline.last_error = " ".join((run.error or "").split())[:_LONGEST_ERROR]
        pipeline.last_hint, pipeline.last_cause = run.hint, run.cause


def record_rejects(
    pipeline: PipelineRow, stored: Mapping[str, RejectCount], success: RunRow | None = None
) -> None:
    """`stored` is how many rejects each step has. A step that has none left to mend has no problem with them."""
    before, tolerated = _tallies(pipeline), limits_of(pipeline).tolerated_rejects
    reports = {report["id"]: StepReport(**report) for report in success.steps} if success else {}
    tallies = {}
    for step, count in stored.items():
        tally = before.get(step, RejectTally())
        if count.mended == count.stored:
            tallies[step] = RejectTally(count)
        elif success and success.finished_at and step in reports:
            tallies[step] = tally.after_run(reports[step], count, tolerated, success.finished_at)
        elif success:  # The step was taken out of the pipeline.
            tallies[step] = RejectTally(count)
        else:
            tallies[step] = replace(tally, count=count)
    pipeline.rejects = {step: tally.dump() for step, tally in tallies.items()}


def forget_trickle(pipeline: PipelineRow, step: str) -> None:
    """The step's rejects stay, and its runs are judged afresh."""
    pipeline.rejects = pipeline.rejects | {step: RejectTally(_tallies(pipeline)[step].count).dump()}


def refresh_series(pipeline: PipelineRow) -> None:
    """Call this whenever positions have been changed by hand."""
    pipeline.series_summary, pipeline.recheck_at = {}, pipeline.created_at


def settle_health(db: Session, pipeline: PipelineRow, zone: tzinfo, now: datetime) -> Health:
    """Store the status, and when to look again. `events.announce_health` does so, and sends the notices."""
    _record_pause(pipeline, now)
    health = HealthReader(db, zone, now, pipeline.id).in_full(pipeline)
    pipeline.series_summary = {"total": health.series, "silent": health.silent_series}
    pipeline.recheck_at = health.changes_at
    if health.status != pipeline.health:
        change = HealthChange(Status(pipeline.health), health.status, health.reason, now)
        pipeline.health = health.status.value
        pipelines.add_health_change(db, HealthChangeRow(pipeline_id=pipeline.id, **asdict(change)))
    return health


def _tallies(pipeline: PipelineRow) -> dict[str, RejectTally]:
    return {step: RejectTally.load(fields) for step, fields in pipeline.rejects.items()}


def _pauses(pipeline: PipelineRow) -> list[Pause]:
    """A pause with no recorded start, as after a restore, lets no timer run out."""
    pauses = [
        Pause(datetime.fromisoformat(start), datetime.fromisoformat(end) if end else None)
        for start, end in pipeline.pauses
    ]
    latest = pauses[-1] if pauses else Pause(pipeline.created_at, pipeline.created_at)
    if latest.end is None:
        if not pipeline.paused:
            pauses[-1] = Pause(latest.start, pipeline.resumed_at)
    elif pipeline.paused:
        pauses.append(Pause(pipeline.created_at))
    elif pipeline.resumed_at and pipeline.resumed_at > latest.end:
        pauses.append(Pause(pipeline.created_at, pipeline.resumed_at))
    return pauses


def _record_pause(pipeline: PipelineRow, now: datetime) -> None:
    pauses = _pauses(pipeline)
    if pipeline.paused and pipeline.health != Status.PAUSED and not pipeline.hold:
        pauses[-1] = Pause(now)
    pipeline.pauses = [[start.isoformat(), end and end.isoformat()] for start, end in pauses[-_PAUSES_KEPT:]]
