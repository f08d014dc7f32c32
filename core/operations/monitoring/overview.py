"""Every pipeline at a glance, mostly read from their rows alone."""

import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from sqlmodel import Session

from core.durations import format_duration
from core.engine.reports import RunStatus
from core.health.assess import Health
from core.health.problems import Problem, Status
from core.health.records import HealthReader, RunSummary, recent_runs, stored_rejects
from core.pipelines.schedule import Schedule, next_midnight
from core.service.nodes.leases import recover_lost_runs
from core.service.nodes.presence import Presence
from core.service.nodes.presence import presence as presence
from core.workspace import Workspace
from store import pipelines, runs, state
from store.tables.pipelines import PipelineRow

_NEVER = datetime.max.replace(tzinfo=UTC)
_MINUTE = timedelta(minutes=1)


@dataclass(frozen=True)
class CurrentRun:
    id: int
    status: RunStatus
    started_at: datetime | None


@dataclass(frozen=True)
class PipelineSummary:
    id: int
    name: str
    description: str
    tags: tuple[str, ...]
    version: int
    schedule: str
    """An interval such as 15m, a cron expression, or never."""
    health: Status
    reason: str
    problems: tuple[Problem, ...]
    """Worst first."""
    held: bool
    """Whether a restore paused it, so that it does not run even by hand."""
    cause: str | None
    consecutive_failures: int
    last_success: datetime | None
    stale_at: datetime | None
    next_run: datetime | None
    next_resync: datetime | None
    last_rows: int | None
    """How many rows were new or changed in the last success."""
    rejects: int
    """How many rows are set aside."""
    series: int
    silent_series: int
    recent: tuple[RunSummary, ...]
    """Oldest first."""
    active: CurrentRun | None

    @property
    def needs_attention(self) -> bool:
        return bool(self.problems)


@dataclass(frozen=True)
class Overview:
    at: datetime
    zone: tzinfo
    service: Presence
    pipelines: tuple[PipelineSummary, ...]
    """Problems first, and then by name."""

    @property
    def counts(self) -> dict[Status, int]:
        found = Counter(pipeline.health for pipeline in self.pipelines)
        return {status: found[status] for status in Status}


class _Known(NamedTuple):
    revision: int
    reported: object
    """What its steps have saved, which a run may change without touching the pipeline's row."""
    holds_until: datetime
    """When time alone outdates the summary."""
    summary: PipelineSummary


class Watcher:
    """For polling. It reads only the rows that changed, and gives the same `pipelines` object if none did."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._known: dict[int, _Known] = {}
        self._active: dict[int, CurrentRun] = {}
        self._last: Overview | None = None

    def overview(self) -> Overview:
        with self._lock:
            recover_lost_runs(self._workspace)
            now, zone, last = self._workspace.clock.now(), self._workspace.timezone, self._last
            if last and (last.zone != zone or now < last.at):
                self._known, last = {}, None
            with self._workspace.store.read() as db:
                changed, active = self._refresh(db, zone, now), _active_runs(db)
            if last and not changed and active == self._active:
                listed = last.pipelines
            else:
                self._active = active
                summaries = (_with_run(known.summary, active) for known in self._known.values())
                listed = tuple(sorted(summaries, key=_problems_first))
            self._last = Overview(now, zone, presence(self._workspace), listed)
            return self._last

    def _refresh(self, db: Session, zone: tzinfo, now: datetime) -> bool:
        revisions, reported, before = pipelines.revisions(db), state.problems(db), len(self._known)
        self._known = {
            pipeline_id: known
            for pipeline_id, known in self._known.items()
            if revisions.get(pipeline_id) == known.revision
            and reported.get(pipeline_id) == known.reported
            and now < known.holds_until
        }
        if not (outdated := revisions.keys() - self._known.keys()):
            return len(self._known) != before
        rows = pipelines.by_ids(db, outdated) if self._known else pipelines.every(db)
        reader = HealthReader(db, zone, now)
        for row in rows:
            health = reader.health(row)
            summary = _summarize(row, health, zone, now)
            # Their messages tell how long they have lasted.
            counting = now + _MINUTE if health.problems else None
            moments = (summary.next_run, summary.next_resync, counting, health.changes_at)
            holds_until = min(filter(None, moments), default=_NEVER)
            self._known[row.id] = _Known(row.revision, reported.get(row.id), holds_until, summary)
        return True


def overview(workspace: Workspace) -> Overview:
    return Watcher(workspace).overview()


def summaries_of(
    db: Session, rows: Iterable[PipelineRow], zone: tzinfo, now: datetime
) -> list[PipelineSummary]:
    active, reader = _active_runs(db), HealthReader(db, zone, now)
    return [_with_run(_summarize(row, reader.health(row), zone, now), active) for row in rows]


def _with_run(summary: PipelineSummary, active: dict[int, CurrentRun]) -> PipelineSummary:
    return replace(summary, active=active[summary.id]) if summary.id in active else summary


def _active_runs(db: Session) -> dict[int, CurrentRun]:
    return {
        pipeline_id: CurrentRun(run_id, RunStatus(status), started_at)
        for pipeline_id, (run_id, status, started_at) in runs.unfinished(db).items()
    }


def _summarize(row: PipelineRow, health: Health, zone: tzinfo, now: datetime) -> PipelineSummary:
    every = timedelta(seconds=row.every_seconds) if row.every_seconds else None
    next_run = None if row.paused else Schedule(every, row.cron, row.anchor, zone).after(now)
    next_resync = next_midnight(now) if row.resync_seconds and not row.paused else None
    return PipelineSummary(
        id=row.id,
        name=row.name,
        description=row.description,
        tags=tuple(row.tags),
        version=row.version,
        schedule=row.cron or (format_duration(every) if every else "never"),
        health=health.status,
        reason=health.reason,
        problems=health.problems,
        held=bool(row.hold),
        cause=row.last_cause,
        consecutive_failures=row.consecutive_failures,
        last_success=row.last_success,
        stale_at=health.stale_at,
        next_run=next_run,
        next_resync=next_resync,
        last_rows=row.last_rows,
        rejects=stored_rejects(row),
        series=health.series,
        silent_series=health.silent_series,
        recent=recent_runs(row),
        active=None,
    )


def _problems_first(pipeline: PipelineSummary) -> tuple[bool, int, str]:
    return not pipeline.needs_attention, pipeline.health.rank, pipeline.name.casefold()
