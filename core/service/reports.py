"""A pipeline's report on its sensors: what each should have given, and what it gave."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, micros, moment
from core.engine.sensor_logs import with_log
from core.engine.state import Kind
from core.health.records import limits_of
from core.health.timer import in_words
from core.sensors.calendar import Calendar
from core.sensors.completeness import Expectation, Gap, Tally, rhythms_in, tallies
from core.sensors.latest import About, Latest, load_about, load_latest
from core.sensors.logs.log import READINGS, Log
from core.sensors.timeline import whole_numbers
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
    sensor: str
    pipeline: str
    step: str
    series: str
    unit: str | None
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
        steps = state.of_kind(db, pipeline.id, Kind.SENSORS)
        raised = sensors.alarms_between(db, first or 0, (end or now + 1) - 1, pipeline.id)
        alarms = Counter((row.step, row.sensor) for row in raised)
    for step, entries in sorted(steps.items()):
        abouts, chosen = load_about(entries), {}
        for name, latest in load_latest(entries).items():
            about = abouts.get(name, About())
            if is_wanted(name, latest, about) and (due := _expectation(latest, about, first, end, now)):
                chosen[name] = latest, due
        found = with_log(workspace, pipeline.id, step, partial(_tallies, chosen, calendar)) if chosen else {}
        for name, tally in sorted(found.items()):
            latest = chosen[name][0]
            yield SensorReport(
                name,
                pipeline.name,
                step,
                latest.series,
                latest.unit,
                None if tally.interval is None else timedelta(microseconds=tally.interval),
                tally.expected,
                tally.received,
                tally.valid,
                tally.lowest,
                tally.highest,
                alarms[step, name],
                list(map(_gap, tally.gaps)),
            )


def _expectation(
    latest: Latest, about: About, first: int | None, end: int | None, now: int
) -> Expectation | None:
    """Nothing is due in the future, or outside the time in which the register has the sensor."""
    since = latest.first if first is None else first
    until = latest.seen + 1 if end is None else min(end, max(now, latest.seen + 1))
    since, until = max(since, about.since or since), min(until, about.until or until)
    return Expectation(since, until) if since < until and latest.first < until else None


def _tallies(
    chosen: Mapping[str, tuple[Latest, Expectation]], calendar: Calendar, log: Log
) -> dict[str, Tally]:
    names = list(chosen)
    sensors = [(name, chosen[name][0].series) for name in names]
    due = {number: chosen[name][1] for number, name in enumerate(names)}
    found: dict[int, Tally] = {}
    sparse = []
    for rows in log.read(
        sensors, min(each.since for each in due.values()), max(each.until for each in due.values()) - 1
    ):
        rhythms = rhythms_in([rows])
        found |= tallies(rows, {number: due[number] for number in rhythms}, rhythms, calendar)
        others = pc.invert(pc.is_in(rows["sensor"], whole_numbers(rhythms)))
        sparse.append(rows.filter(pc.and_(others, rows["raw"].is_valid())))
    # A sensor with hardly a reading in the range has the rhythm that it had last.
    if rest := [number for number in due if number not in found]:
        latest = [chosen[names[number]][0] for number in rest]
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
