"""The register: which channel each sensor is read from at each time, and how its value is worked out."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import pyarrow as pa

from core.clock import span_micros
from core.errors import PipedeckError
from core.sensors.calibration.formulas import RatingCurve
from core.sensors.calibration.parsing import Parser, Period, Tables
from core.sensors.calibration.settings import Rating, SensorSettings
from core.sensors.calibration.sheet import NumberCells, address, cells_in, read_content
from core.sensors.names import matcher, station_of
from core.sensors.quality.rules import FlaggedPeriod
from core.sensors.timeline import whole_numbers
from core.tables.table import fold

Result = TypeVar("Result")
_MISTAKES_TOLD = 5
_MOST_POINTS = 5000


class RegisterError(PipedeckError):
    def __init__(self, name: str, mistakes: Sequence[str]) -> None:
        told = [mistake.strip().rstrip(".") for mistake in mistakes[:_MISTAKES_TOLD]]
        more = f"; and {len(mistakes) - len(told):,} more" if len(mistakes) > len(told) else ""
        super().__init__(
            f"In {name}, {'; '.join(told)}{more}.",
            "Mend it and save it. The readings are kept, and are worked out in the next run.",
        )
        self.mistakes = mistakes


def read_snapshot(
    settings: SensorSettings, locate: Callable[[str], Path], zone: str, flagged: Iterable[FlaggedPeriod]
) -> str:
    """All that people keep by hand for the step, as one text. A `Register` is made of it."""
    path = locate(settings.register_path)
    if not path.is_file():
        raise PipedeckError(
            f"There is no register {path}.",
            "Check the path, or have `pipedeck register draft NAME` write one from the pipeline's channels.",
        )
    curves = {name: _curve(name, rating, locate) for name, rating in settings.ratings.items()}
    facts = json.dumps({"zone": zone, "curves": curves, "flagged": list(flagged)})
    return f"{facts}\n{_cells_as_json(read_content(path), settings.sheet)}"


def with_tables(snapshot: str, tables: Tables) -> str:
    """The snapshot, with what its stations' names stand for. So a change in that is an edit like any other."""
    if not tables:
        return snapshot
    facts, cells = snapshot.split("\n")
    return f"{json.dumps(json.loads(facts) | {'tables': sorted(tables.items())})}\n{cells}"


def register_of(snapshot: str, settings: SensorSettings) -> "Register":
    """A worker keeps the latest ones, as parsing thousands of rows would take longer than a poll."""
    own = settings.model_dump_json(include=set(SensorSettings.model_fields), by_alias=True)
    return _register_of(snapshot, own)


@lru_cache(maxsize=16)
def _register_of(snapshot: str, settings: str) -> "Register":
    return Register(snapshot, SensorSettings.model_validate_json(settings))


@lru_cache(maxsize=16)
def _cells_as_json(content: bytes, sheet: str | None) -> str:
    return json.dumps(cells_in(content, sheet))


class Register:
    """With `mistakes`, it holds what could be understood."""

    def __init__(self, snapshot: str, settings: SensorSettings) -> None:
        facts, cells = map(json.loads, snapshot.split("\n"))
        self.settings, self.checksum = settings, zlib.crc32(snapshot.encode())
        self.curves = [_stored_curve(facts["curves"].get(name)) for name in settings.ratings]
        self.tables: Tables = {tuple(place): names for place, names in facts.get("tables", ())}
        self._parser = Parser(cells, settings, ZoneInfo(facts["zone"]), self.tables)
        by_sensor = self._parser.periods()
        for rule in settings.tests:
            for column in rule.columns:
                self._parser.require_numbers(column, "which a test names")
        self.mistakes = self._parser.mistakes
        self.reaches = {fold(name): span_micros(span) for name, span in settings.inputs.items()}
        self.levels: dict[str, int] = {}
        """How long the chain of inputs is behind each sensor."""
        for name, periods in by_sensor.items():
            inputs = (other for each in periods for other in each.inputs.values())
            self.levels[name] = 1 + max((self.levels.get(other, -1) for other in inputs), default=-1)
        self.sensors = {name: by_sensor[name] for name in sorted(by_sensor, key=self.levels.__getitem__)}
        self.numbers = {name: number for number, name in enumerate(self.sensors)}
        self.periods = [period for periods in self.sensors.values() for period in periods]
        self.flagged = [FlaggedPeriod(*each) for each in facts["flagged"] if each[0] in self.sensors]
        self._remembered: dict[object, Any] = {}

    def require_sound(self) -> None:
        if self.mistakes:
            raise self.error(self.mistakes)

    def error(self, mistakes: Sequence[str]) -> RegisterError:
        return RegisterError(Path(self.settings.register_path).name, mistakes)

    def sensors_on(self, loggers: Iterable[str]) -> set[str]:
        """Those with a period on one of these loggers, whose names are folded."""

        def by_logger() -> dict[str, list[str]]:
            found = defaultdict(list)
            for period in self.periods:
                found[fold(period.series)].append(period.sensor)
            return dict(found)

        known = self.remembered("sensors by logger", by_logger)
        return {sensor for logger in loggers for sensor in known.get(logger, ())}

    def reads(self, series: str, column: str) -> bool:
        """Whether some row reads this channel."""

        def places() -> set[tuple[str, str]]:
            wide = map(channel_of, self.periods)
            return {*wide, *((name, "") for period in self.periods for name in spellings(period)[1:])}

        known = self.remembered("channels", places)
        if (fold(series), fold(column)) in known or (fold(series), "") in known:
            return True
        by_station = station_of(series), fold(column)
        return bool(by_station[0]) and by_station in known and by_station not in self.tables

    def reading_at(self, time: int, series: str, column: str) -> list[str]:
        """The sensors that are read from this column of a logger at this time."""
        places = {(name, fold(column)) for name in (fold(series), station_of(series) or fold(series))}
        periods = (period for period in self.periods if period.since <= time < period.until)
        return [period.sensor for period in periods if channel_of(period) in places]

    def remembered(self, name: object, work_out: Callable[[], Result]) -> Result:
        if name not in self._remembered:
            self._remembered[name] = work_out()
        result: Result = self._remembered[name]
        return result

    def column(self, name: object, kind: pa.DataType, value_of: Callable[[Period], object]) -> pa.Array:
        """Something of each period."""
        return self.remembered(name, lambda: pa.array(map(value_of, self.periods), kind))

    def constant(self, name: str) -> pa.Array:
        return self.column(("constant", name), pa.float64(), lambda period: period.number(name))

    def matching(self, patterns: tuple[str, ...]) -> pa.Array:
        return self.column(
            ("matching", patterns), pa.bool_(), lambda period: matcher(*patterns)(period.sensor)
        )

    def mistakes_in(self, column: str) -> list[str]:
        return self.remembered(("mistakes", column), lambda: self._parser.mistakes_in(column))

    @cached_property
    def by_logger(self) -> list[str]:
        """The sensors that have rows of their own. Those of one logger stand together, as they share inputs."""
        listed = (name for name, periods in self.sensors.items() if periods[0].row is not None)
        return sorted(listed, key=lambda name: fold(self.sensors[name][0].series))

    @cached_property
    def sensor_numbers(self) -> pa.Array:
        return whole_numbers(self.numbers[period.sensor] for period in self.periods)

    @cached_property
    def channel_numbers(self) -> pa.Array:
        """Rises with each period that does not simply go on from the one before, on the same channel."""
        numbers = [0]
        for earlier, later in pairwise(self.periods):
            is_same = (earlier.sensor, *channel_of(earlier), earlier.until) == (
                later.sensor,
                *channel_of(later),
                later.since,
            )
            numbers.append(numbers[-1] if is_same else numbers[-1] + 1)
        return whole_numbers(numbers)

    @cached_property
    def reach(self) -> int:
        """How far in time a reading can bear on the value of another, through a chain of inputs."""
        reaches: dict[str, int] = {}
        for name, periods in self.sensors.items():
            inputs = (pair for each in periods for pair in each.inputs.items())
            reaches[name] = max((self.reaches[by] + reaches.get(other, 0) for by, other in inputs), default=0)
        return max(reaches.values(), default=0)

    @cached_property
    def inputs_of(self) -> dict[str, set[str]]:
        """For each sensor, those that it needs, however indirectly."""
        found: dict[str, set[str]] = {}
        for name, periods in self.sensors.items():
            direct = {other for each in periods for other in each.inputs.values() if other in found}
            found[name] = direct.union(*(found[other] for other in direct))
        return found

    @cached_property
    def loggers_needed_by(self) -> dict[str, set[str]]:
        """For each logger, those that its sensors need, itself among them."""
        found: defaultdict[str, set[str]] = defaultdict(set)
        for period in self.periods:
            needed = (each for name in self.inputs_of[period.sensor] for each in self.sensors[name])
            found[fold(period.series)] |= {fold(each.series) for each in (period, *needed)}
        return dict(found)

    def differing_from(self, other: "Register") -> set[str]:
        """The sensors whose readings may differ under the other register."""
        names = self.sensors.keys() | other.sensors.keys()
        edited = {name for name in names if self.sensors.get(name) != other.sensors.get(name)}
        if self.flagged != other.flagged:
            ours, theirs = _by_sensor(self.flagged), _by_sensor(other.flagged)
            edited |= {name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name)}
        if self.curves != other.curves:
            edited |= {period.sensor for period in self.periods if "rating" in period.formula.lower()}
        needs = (pair for register in (self, other) for pair in register.inputs_of.items())
        return edited | {name for name, inputs in needs if inputs & edited}


def channel_of(period: Period) -> tuple[str, str]:
    return fold(period.series), fold(period.channel)


def spellings(period: Period) -> tuple[str, ...]:
    """What the series of a period's rows may be called: by its logger, or with a row for each channel, by both."""
    series, channel = channel_of(period)
    if series and channel:
        return series, f"{series}/{channel}", f"{channel}/{series}"
    return series, series or channel


def _by_sensor(periods: Iterable[FlaggedPeriod]) -> Mapping[str, list[FlaggedPeriod]]:
    found = defaultdict(list)
    for period in periods:
        found[period.sensor].append(period)
    return found


def _stored_curve(stored: list[Any] | None) -> RatingCurve:
    """An earlier snapshot may lack a rating that the step has now."""
    points, is_log, offset = stored or ([(0, 0), (1e-300, 0)], False, 0)
    return RatingCurve(tuple((reading, value) for reading, value in points), is_log, offset)


def _curve(name: str, rating: Rating, locate: Callable[[str], Path]) -> RatingCurve:
    points = sorted(_points_in(locate(rating.table)) if isinstance(rating.table, str) else rating.table)
    if not 2 <= len(points) <= _MOST_POINTS:
        raise PipedeckError(f"The rating {name} has {len(points):,} points.", f"Give 2 to {_MOST_POINTS:,}.")
    for (reading, _), (following, _) in pairwise(points):
        if reading == following:
            raise PipedeckError(f"The rating {name} has two values for {reading:g}.", "Keep one.")
    return RatingCurve(tuple(points), rating.scale == "log", rating.offset)


def _points_in(path: Path) -> list[tuple[float, float]]:
    """The first two columns, below any headings."""
    rows = [[*row, "", ""][:2] for row in cells_in(read_content(path))]
    numbers = NumberCells(cell for row in rows for cell in row)
    points = []
    for at, row in enumerate(rows):
        reading, value = map(numbers.get, row)
        if reading is not None and value is not None:
            points.append((reading, value))
        elif row != ["", ""] and (points or reading is not None or value is not None):
            cell = address(at, int(reading is not None))
            raise PipedeckError(f"In {path.name}, cell {cell} is not a number.", "Mend it and save it.")
    return points
