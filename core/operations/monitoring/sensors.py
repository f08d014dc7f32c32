"""The series that pipelines read: which are silent, what each hour brought, and where the holes are."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo

from core.clock import HOUR, micros, moment
from core.engine.state import Kind
from core.errors import NotFound, suggest
from core.health.lateness import Lateness
from core.health.records import facts_of, limits_of
from core.health.silence import watches
from core.operations.lookup import PipelineRef, find_pipeline
from core.operations.moments import require_order
from core.sensors.calendar import Calendar
from core.sensors.coverage import Day
from core.sensors.gaps import find_holes
from core.sensors.latest import Condition
from core.sensors.series import Entries, known_arrivals, known_series
from core.workspace import Workspace
from store import coverage, pipelines, state
from store.tables.pipelines import PipelineRow

_ALL_DAYS = 2**30


@dataclass(frozen=True)
class Series:
    pipeline_id: int
    pipeline: str
    step: str
    series: str
    """Empty for a source that has no `series`."""
    last_reading: datetime
    arrived_at: datetime
    """When it last brought something new."""
    usual_gap: timedelta
    silent_at: datetime | None
    silent: bool
    retired: bool
    late: bool
    """Whether its readings end well before those of others. That is no problem until it is silent."""

    @property
    def state(self) -> Condition:
        if self.retired:
            return Condition.RETIRED
        if self.silent:
            return Condition.SILENT
        return Condition.LATE if self.late else Condition.OK


@dataclass(frozen=True)
class SeriesCoverage:
    step: str
    series: str
    since: datetime
    """The start of the first hour."""
    readings: tuple[int, ...]
    recovered: tuple[bool, ...]
    """For each hour, whether a resync found late readings in it."""


@dataclass(frozen=True)
class SeriesGap:
    step: str
    series: str
    since: datetime
    until: datetime
    """A backfill from `since` to `until` asks for exactly this gap."""
    missing: int
    rhythm: timedelta
    sensor: str | None = None
    """The one channel that gave no values, if its logger reported."""


def list_series(workspace: Workspace, pipeline: PipelineRef | None = None) -> list[Series]:
    """Of one pipeline or of all: the silent first, then the quietest, and the retired last."""
    zone, now = workspace.timezone, workspace.clock.now()
    with workspace.store.read() as db:
        chosen = pipelines.every(db) if pipeline is None else [find_pipeline(db, pipeline)]
        positions = state.by_pipeline(
            db,
            Kind.POSITION,
        )
        newest = max(map(_newest_reading, positions.values()), default=moment(0))
        found = [
            series
            for row in chosen
            for series in _series_of(row, positions.get(row.id, {}), zone, now, newest)
        ]
    return sorted(
        found,
        key=lambda one: (
            one.retired,
            not one.silent,
            not one.late,
            one.arrived_at,
            one.last_reading,
            one.series,
        ),
    )


def _newest_reading(steps: Mapping[str, Entries]) -> datetime:
    groups = (group for entries in steps.values() for group in known_arrivals(entries))
    return moment(max((each.rewound_from or max(reached.values()) for each, reached in groups), default=0))


def _series_of(
    pipeline: PipelineRow, steps: Mapping[str, Entries], zone: tzinfo, now: datetime, newest: datetime
) -> Iterator[Series]:
    """`newest` is the newest reading of all pipelines."""
    facts = facts_of(pipeline, zone, steps)
    watched = list(watches(facts))
    lateness = Lateness(facts, watched, newest, now)
    for watch in watched:
        arrivals, silent = watch.arrivals, bool(watch.silent_at and watch.silent_at <= now)
        gap = timedelta(seconds=arrivals.usual_gap)
        shared = watch.quiet_since, gap, watch.silent_at, silent, arrivals.retired
        for name, at in watch.reached.items():
            late = lateness.is_late(moment(at), gap)
            yield Series(pipeline.id, pipeline.name, watch.step, name, moment(at), *shared, late)


def hourly_coverage(
    workspace: Workspace, pipeline: PipelineRef, hours: int = 24, series: Collection[str] = ()
) -> list[SeriesCoverage]:
    """The latest hours, the present one included, of these series or of all."""
    last = micros(workspace.clock.now()) // HOUR
    first = last - hours + 1
    numbers, found = range(first // 24, last // 24 + 1), []
    with workspace.store.read() as db:
        pipeline_id = find_pipeline(db, pipeline).id
        steps = state.of_kind(db, pipeline_id, Kind.POSITION)
        stored = coverage.load_days(db, pipeline_id, numbers[0], numbers[-1])
    for step, entries in steps.items():
        days = [Day(stored.get(step, {}).get(number)) for number in numbers]
        for name in sorted(name for name in known_series(entries) if not series or name in series):
            cells = [hour for day in days for hour in day.hours(name)][first % 24 :][:hours]
            readings = tuple(cell.readings for cell in cells)
            recovered = tuple(cell.recovered for cell in cells)
            found.append(SeriesCoverage(step, name, moment(first * HOUR), readings, recovered))
    return found


def list_gaps(
    workspace: Workspace,
    pipeline: PipelineRef,
    series: Collection[str] = (),
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[SeriesGap]:
    """The holes that reach into the range, by series and time."""
    require_order(since, until)
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        stored = coverage.load_days(db, row.id, -_ALL_DAYS, _ALL_DAYS)
    now = workspace.clock.now()
    gaps, known, end = [], set(), until and min(until, now)
    for step, packed in stored.items():
        days = {number: Day(day) for number, day in packed.items()}
        names = {name for day in days.values() for name in day.series}
        known |= names
        for name in sorted(names.intersection(series or names)):
            gaps += [SeriesGap(step, name, **vars(hole)) for hole in find_holes(name, days, now, end)]
    if unknown := sorted(set(series) - known):
        raise NotFound(
            f"No readings of the series {unknown[0]} are recorded.", suggest(unknown[0], sorted(known))
        )
    calendar = limits_of(row).calendar(workspace.timezone)
    inside = (gap for gap in gaps if (not since or gap.until > since) and (not until or gap.since < until))
    return [gap for gap in (_while_open(gap, calendar) for gap in inside) if gap.missing > 0]


def _while_open(gap: SeriesGap, calendar: Calendar) -> SeriesGap:
    closed = calendar.closed_time(gap.since + gap.rhythm, gap.until)
    return replace(gap, missing=gap.missing - round(closed / gap.rhythm))
