"""A pipeline's report on its sensors: what each should have given, and what it gave."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlmodel import Session

from core.clock import DAY, micros, moment
from core.engine.sensor_logs import with_log
from core.engine.state import Kind
from core.health.records import limits_of
from core.health.timer import in_words
from core.sensors.calendar import Calendar
from core.sensors.completeness import Expectation, Gap, Tally, rhythms_in, tallies
from core.sensors.latest import About, Latest, load_about, load_latest
from core.sensors.loggers import LoggerFinder
from core.sensors.logs.log import READINGS, Log
from core.sensors.series import Position, known_series
from core.sensors.timeline import EARLIEST, LATEST, whole_numbers
from core.workspace import Workspace
from store import sensors, state
from store.tables.pipelines import PipelineRow

_RHYTHM_FROM = 70 * DAY


@dataclass(frozen=True)
class SensorGap:
    since: datetime
    until: datetime
    missing: int
    empty_rows: int
    """How many of the missing readings the logger has sent without a value."""


@dataclass(frozen=True)
class SensorReport:
    """A sensor whose unit has changed has one of these for its time in each unit."""

    sensor: str
    pipeline: str
    step: str
    series: str
    unit: str | None
    since: datetime
    until: datetime
    """The part of the report's range in which these readings were due."""
    interval: timedelta | None
    expected: int
    received: int
    """With a raw reading."""
    valid: int
    """With a value that is neither suspect nor failed."""
    lowest: float | None
    highest: float | None
    alarms: int
    gaps: list[SensorGap]

    @property
    def valid_percent(self) -> float | None:
        """Rounded down, so that 100 means all."""
        return self.valid * 1000 // self.expected / 10 if self.expected else None

    @property
    def longest_gap(self) -> timedelta | None:
        return max((gap.until - gap.since for gap in self.gaps), default=None)

    @property
    def longest_gap_in_words(self) -> str | None:
        return in_words(self.longest_gap) if self.longest_gap else None


class _SensorEntry(NamedTuple):
    latest: Latest
    unit: str | None
    due: Expectation
    alarms: int


def report_on(
    workspace: Workspace,
    pipeline: PipelineRow,
    is_wanted: Callable[[str, Latest, About], bool],
    since: datetime | None,
    until: datetime | None,
) -> Iterator[SensorReport]:
    """With no `since` or no `until`, each sensor's range ends with its own rows."""
    calendar, now = limits_of(pipeline).calendar(workspace.timezone), micros(workspace.clock.now())
    first, end = (micros(time) if time else None for time in (since, until))
    with workspace.store.read() as db:
        steps, loggers = state.of_kind(db, pipeline.id, Kind.SENSORS), _loggers(db, pipeline.id)
        raised = defaultdict(list)
        for row in sensors.alarms_between(db, first or 0, (end or now + 1) - 1, pipeline.id):
            raised[row.step, row.sensor].append(row.since)
    for step, entries in sorted(steps.items()):
        abouts = load_about(entries)
        # Each sensor's first line is tallied in one reading of the log, any second line in another.
        rounds: defaultdict[int, dict[str, _SensorEntry]] = defaultdict(dict)
        for name, latest in load_latest(entries).items():
            about = abouts.get(name, About())
            logger = loggers.find(step, latest.series, about.channel)
            if is_wanted(name, latest, about) and (
                due := _expectation(latest, about, logger, first, end, now)
            ):
                for number, line in enumerate(_lines(latest, about, due, raised[step, name])):
                    rounds[number][name] = line
        reports = []
        for lines in rounds.values():
            found = with_log(workspace, pipeline.id, step, partial(_tallies, lines, calendar))
            reports += [_report(name, pipeline.name, step, lines[name], found[name]) for name in found]
        yield from sorted(reports, key=lambda each: (each.sensor, each.since))


def _loggers(db: Session, pipeline_id: int) -> LoggerFinder[Position]:
    positions = {
        (step, series): position
        for step, entries in state.of_kind(db, pipeline_id, Kind.POSITION).items()
        for series, position in known_series(entries).items()
    }
    return LoggerFinder(dict(sorted(positions.items(), key=lambda pair: pair[1].newest)))


def _expectation(
    latest: Latest, about: About, logger: Position | None, first: int | None, end: int | None, now: int
) -> Expectation | None:
    """Nothing is due in the future, outside the sensor's time in the register, or after a retired logger's end."""
    since = latest.first if first is None else first
    until = latest.seen + 1 if end is None else min(end, max(now, latest.seen + 1))
    since, until = max(since, about.since or since), min(until, about.until or until)
    if logger and logger.retired:
        until = min(until, max(logger.newest, latest.seen) + 1)
    return Expectation(since, until) if since < until and latest.first < until else None


def _lines(latest: Latest, about: About, due: Expectation, alarms: list[int]) -> Iterator[_SensorEntry]:
    """One for each unit that the sensor had. `alarms` are the times at which its alarms began."""
    units = about.units or [(EARLIEST, latest.unit)]
    ends = [*(since for since, _ in units[1:]), LATEST]
    for (start, unit), end in zip(units, ends, strict=True):
        own = Expectation(max(due.since, start), min(due.until, end))
        if own.since < own.until:
            count = sum(start <= max(began, due.since) < end for began in alarms)
            yield _SensorEntry(latest, unit, own, count)


def _report(sensor: str, pipeline: str, step: str, line: _SensorEntry, tally: Tally) -> SensorReport:
    return SensorReport(
        sensor,
        pipeline,
        step,
        line.latest.series,
        line.unit,
        moment(line.due.since),
        moment(line.due.until),
        None if tally.interval is None else timedelta(microseconds=tally.interval),
        tally.expected,
        tally.received,
        tally.valid,
        tally.lowest,
        tally.highest,
        line.alarms,
        list(map(_gap, tally.gaps)),
    )


def _tallies(chosen: Mapping[str, _SensorEntry], calendar: Calendar, log: Log) -> dict[str, Tally]:
    names = list(chosen)
    sensors = [(name, chosen[name].latest.series) for name in names]
    due = {number: chosen[name].due for number, name in enumerate(names)}
    found: dict[int, Tally] = {}
    bounds = [whole_numbers(times) for times in zip(*due.values(), strict=True)]
    sparse = []
    for read in log.read(
        sensors, min(each.since for each in due.values()), max(each.until for each in due.values()) - 1
    ):
        starts, ends = (each.take(read["sensor"]) for each in bounds)
        rows = read.filter(pc.and_(pc.greater_equal(read["time"], starts), pc.less(read["time"], ends)))
        rhythms = rhythms_in([rows])
        found |= tallies(rows, {number: due[number] for number in rhythms}, rhythms, calendar)
        others = pc.invert(pc.is_in(rows["sensor"], whole_numbers(rhythms)))
        sparse.append(rows.filter(pc.and_(others, rows["raw"].is_valid())))
    # A sensor with hardly a reading in the range has the rhythm that it had last.
    if rest := [number for number in due if number not in found]:
        latest = [chosen[names[number]].latest for number in rest]
        heard = [each.heard or each.seen for each in latest]
        never_heard = whole_numbers(at for at, each in enumerate(latest) if each.heard is None)
        earlier = log.read([sensors[number] for number in rest], min(heard) - _RHYTHM_FROM, max(heard))
        measured = rhythms_in(_as_if_heard(rows, never_heard) for rows in earlier)
        rows = pa.concat_tables([READINGS.empty_table(), *sparse]).sort_by("sensor")
        rhythms = {rest[at]: rhythm for at, rhythm in measured.items()}
        found |= tallies(rows, {number: due[number] for number in rest}, rhythms, calendar)
    return {names[number]: tally for number, tally in found.items()}


def _as_if_heard(rows: pa.Table, numbers: pa.Array) -> pa.Table:
    """Sensors that have never had a reading are due with each of their logger's rows."""
    raw = pc.if_else(pc.is_in(rows["sensor"], numbers), 0.0, rows["raw"])
    return rows.drop_columns("raw").append_column("raw", raw)


def _gap(gap: Gap) -> SensorGap:
    return SensorGap(moment(gap.since), moment(gap.until), gap.missing, gap.empty_rows)
