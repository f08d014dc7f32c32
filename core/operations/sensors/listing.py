"""Each sensor's latest value and state, from the store alone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise

from core.clock import HOUR, moment
from core.engine.state import Kind
from core.errors import NotFound, RequestError, suggest
from core.operations.lookup import PipelineRef, find_pipeline
from core.operations.monitoring.sensors import Series, list_series
from core.sensors.alarms.rules import Level
from core.sensors.latest import NO_VALUES, About, Latest, load_about, load_latest
from core.sensors.latest import Condition as Condition
from core.sensors.limits import in_words as in_words
from core.sensors.loggers import LoggerFinder
from core.sensors.names import column_of, matcher
from core.sensors.quality.rules import FAIL
from core.words import listed
from core.workspace import Workspace
from store import pipelines, sensors, state

_moment = lru_cache(maxsize=4096)(moment)
_CONDITIONS = {condition.value: condition for condition in Condition}
_WAIT_FOR_RESULT = 3 * HOUR
"""A value that is this much older than the raw reading is not ok, though that is a problem only later."""


@dataclass(slots=True)
class Sensor:
    sensor: str
    pipeline: str
    time: datetime | None
    """Of its last value."""
    value: float | None
    unit: str | None
    state: Condition
    flag: int | None
    pipeline_id: int
    step: str
    series: str
    channel: str
    is_calibrated: bool
    """Whether it comes from a register. If not, it is a source's channel as it was read."""
    is_registered: bool
    """Whether it is a channel that a register makes a sensor of."""
    limits: Sequence[tuple[str, float]]
    """The level and the value of each of its alarms."""
    earlier_units: Sequence[tuple[str | None, datetime]] = ()
    """Those that it had before `unit`, oldest first, each with the time at which it ended."""

    @property
    def key(self) -> tuple[int, str, str]:
        return self.pipeline_id, self.step, self.sensor

    def unit_at(self, time: datetime) -> str | None:
        return next((unit for unit, end in self.earlier_units if time < end), self.unit)

    def end_of_chart(self, now: datetime, span: timedelta) -> datetime:
        """The present, unless the chart would then be empty."""
        return self.time if self.time and not now - span < self.time <= now else now


@dataclass(frozen=True)
class Fleet:
    series: list[Series]
    sensors: list[Sensor]
    """Worst first, and then by name."""
    loggers: Mapping[tuple[int, str, str], Series]
    """The series that brings each sensor's readings, by the sensor's pipeline id, step and name."""


def read_fleet(workspace: Workspace, pipeline: PipelineRef | None = None) -> Fleet:
    series = list_series(workspace, pipeline)
    with workspace.store.read() as db:
        only = None if pipeline is None else find_pipeline(db, pipeline).id
        names = {row.id: row.name for row in pipelines.every(db)}
        boards, problems = state.by_pipeline(db, Kind.SENSORS, only), state.problems(db, only)
        levels: dict[tuple[int, str, str], int] = {}
        for row in sensors.active_alarms(db):
            key = row.pipeline_id, row.step, row.sensor
            levels[key] = max(row.level, levels.get(key, 0))
    series_of: defaultdict[int, dict[tuple[str, str], Series]] = defaultdict(dict)
    for each in sorted(series, key=lambda each: each.last_reading):
        series_of[each.pipeline_id][each.step, each.series] = each
    found, loggers = [], {}
    for pipeline_id, steps in boards.items():
        finder = LoggerFinder(series_of[pipeline_id])
        for step, entries in steps.items():
            reported = problems.get(pipeline_id, {}).get(step, {})
            for name, latest, about in _sensors_in(entries):
                key, logger = (pipeline_id, step, name), finder.find(step, latest.series, about.channel)
                condition = _state(latest, about, levels.get(key), logger, f"{NO_VALUES}:{name}" in reported)
                found.append(_sensor(key, names[pipeline_id], latest, about, condition))
                if logger:
                    loggers[key] = logger
    found.sort(key=lambda each: (each.state.rank, each.sensor.casefold(), each.pipeline))
    return Fleet(series, found, loggers)


def list_sensors(
    workspace: Workspace, pattern: str | None = None, pipeline: PipelineRef | None = None
) -> list[Sensor]:
    found = read_fleet(workspace, pipeline).sensors
    if pattern is None:
        return found
    matches = matcher(pattern)
    return [each for each in found if each.sensor == pattern or matches(each.sensor)]


def find_sensor(
    workspace: Workspace, name: str, pipeline: PipelineRef | None = None, step: str | None = None
) -> Sensor:
    return choose_sensor(
        [each for each in read_fleet(workspace, pipeline).sensors if step in (None, each.step)], name
    )


def choose_sensor(known: Sequence[Sensor], name: str) -> Sensor:
    matches = matcher(name)
    found = [each for each in known if each.sensor == name] or [
        each for each in known if matches(each.sensor)
    ]
    if not found:
        hint = (
            suggest(name, [each.sensor for each in known])
            or "A source with a `time` has sensors once it has run."
        )
        raise NotFound(f"There is no sensor {name}.", hint)
    if len(names := sorted({each.sensor for each in found})) > 1:
        raise RequestError(f"{name} stands for {len(names):,} sensors.", f"Name one: {listed(names)}.")
    if len(found) > 1:
        places = listed([f"--pipeline {each.pipeline} --step {each.step}" for each in found])
        raise RequestError(f"There are {len(found)} sensors called {names[0]}.", f"Add one of: {places}.")
    return found[0]


def _sensors_in(entries: Mapping[str, object]) -> Iterator[tuple[str, Latest, About]]:
    abouts, nothing = load_about(entries), About()
    return ((name, latest, abouts.get(name, nothing)) for name, latest in load_latest(entries).items())


def _state(
    latest: Latest, about: About, level: int | None, logger: Series | None, is_reported: bool
) -> Condition:
    if level:
        return _CONDITIONS[str(Level(level))]
    condition = _CONDITIONS[latest.condition]
    was_dismissed = condition is Condition.SILENT and not (is_reported or about.is_registered)
    if condition is Condition.RETIRED or was_dismissed or (logger and logger.retired):
        return Condition.RETIRED
    if logger and logger.silent:
        return Condition.SILENT
    if condition is not Condition.OK:
        return condition
    if latest.flag == FAIL:
        return Condition.FAILING
    if logger and logger.late:
        return Condition.LATE
    if latest.time is None or (latest.heard or 0) - latest.time >= _WAIT_FOR_RESULT:
        return Condition.NO_RESULT
    return condition


def _sensor(
    key: tuple[int, str, str], pipeline: str, latest: Latest, about: About, condition: Condition
) -> Sensor:
    pipeline_id, step, name = key
    # A unit that the register gives only after the last value is not yet that of any value.
    units = [(since, unit) for since, unit in about.units if since <= (latest.time or latest.seen)]
    return Sensor(
        name,
        pipeline,
        None if latest.time is None else _moment(latest.time),
        latest.value,
        units[-1][1] if units else latest.unit,
        condition,
        latest.flag,
        pipeline_id,
        step,
        latest.series,
        column_of(name, latest.series) if about.channel is None else about.channel,
        about.channel is not None,
        about.is_registered,
        about.limits,
        [(unit, _moment(end)) for (_, unit), (end, _) in pairwise(units)],
    )
