"""Reads the rows of a register, and names the cell of each mistake."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from core.clock import DAY, HOUR, moment
from core.errors import suggest
from core.sensors.calibration.formulas import RAW, template_of
from core.sensors.calibration.settings import SensorSettings
from core.sensors.calibration.sheet import Cell, NumberCells, TimeCells, address, as_text
from core.sensors.calibration.stations import which_table
from core.sensors.timeline import EARLIEST, LATEST
from core.tables.table import fold

FIXED_COLUMNS = ("sensor", "series", "channel", "unit", "from", "to", "formula")
Tables = Mapping[tuple[str, str], Sequence[str]]
"""The series that a station's name may stand for, by the folded station and channel."""


@dataclass(frozen=True)
class Period:
    """One row of the register. Its times are in microseconds, and `until` is no longer part of it."""

    sensor: str
    series: str
    channel: str
    unit: str = ""
    since: int = EARLIEST
    until: int = LATEST
    formula: str = RAW
    numbers: dict[str, float] = field(default_factory=dict)
    """By the folded name of their column, with those of the formula itself."""
    uses: tuple[str, ...] = ()
    """The names in the formula, but for raw."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The sensor that each of some of these names stands for."""
    row: int | None = field(default=None, compare=False)
    """Counted from zero. None for a channel that is only named as an input."""

    @property
    def place(self) -> str:
        return "/".join(filter(None, [self.series, self.channel]))

    @property
    def since_moment(self) -> datetime | None:
        return None if self.since == EARLIEST else moment(self.since)

    def number(self, column: str) -> float | None:
        return self.numbers.get(fold(column))


class Parser:
    """Goes on past a mistake, so that all are told at once."""

    def __init__(
        self, cells: Sequence[Sequence[Cell]], settings: SensorSettings, zone: tzinfo, tables: Tables
    ) -> None:
        self._tables = tables
        self.mistakes: list[str] = []
        self._cells, self._settings = cells, settings
        self._formulas = {fold(name): formula for name, formula in settings.formulas.items()}
        self._ratings = {fold(name): float(number) for number, name in enumerate(settings.ratings)}
        self._inputs = set(map(fold, settings.inputs))
        self._top = next((at for at, row in enumerate(cells) if "sensor" in map(_folded, row)), len(cells))
        self.columns = self._read_heading()
        self._rows = [at for at in range(self._top + 1, len(cells)) if _is_in_use(cells[at])]
        self._constants = [name for name in self.columns if name not in FIXED_COLUMNS]
        self._numbers = NumberCells(self._cell(row, name) for row in self._rows for name in self._constants)
        self._times = TimeCells(
            (self._cell(row, name) for row in self._rows for name in ("from", "to")), zone
        )
        self._names: dict[str, str] = {}
        for row in self._rows:
            self._names.setdefault(fold(self._text(row, "sensor")), self._text(row, "sensor"))
        self._channels_as_inputs: dict[str, Period] = {}

    def periods(self) -> dict[str, list[Period]]:
        """By sensor, in order of time. Each sensor comes after its inputs."""
        by_sensor = defaultdict(list)
        for period in filter(None, map(self._period, self._rows)):
            by_sensor[period.sensor].append(period)
        found = {name: [period] for name, period in self._channels_as_inputs.items()}
        found |= {name: list(self._in_sequence(periods)) for name, periods in by_sensor.items()}
        return self._inputs_first(found)

    def require_numbers(self, column: str, purpose: str) -> None:
        if fold(column) not in self.columns:
            self.mistakes.append(
                f"there is no column {column}, {purpose}. {suggest(column, self._constants)}"
            )
            return
        for row in self._rows:
            if self._cell(row, fold(column)) != "":
                self._number(row, fold(column))

    def mistakes_in(self, column: str) -> list[str]:
        """What `require_numbers` would find, without it counting against the register."""
        trial = copy(self)
        trial.mistakes = []
        trial.require_numbers(column, "which an alarm names")
        return trial.mistakes

    def _read_heading(self) -> dict[str, int]:
        if self._top == len(self._cells):
            self.mistakes.append("no row has the heading sensor; the first should be sensor,series,channel,…")
            return {}
        columns: dict[str, int] = {}
        for at, name in enumerate(map(_folded, self._cells[self._top])):
            if name == RAW or (name and columns.setdefault(name, at) != at):
                self.mistakes.append(
                    f"cell {address(self._top, at)}: the name {name} is taken; choose another"
                )
        if not columns.keys() & {"series", "channel"}:
            self.mistakes.append(f"row {self._top + 1} has neither the heading series nor channel")
        for name in self._settings.inputs:
            if fold(name) not in columns:
                self.mistakes.append(
                    f"there is no column {name}, which `inputs` names. {suggest(name, columns)}"
                )
        return columns

    def _period(self, row: int) -> Period | None:
        sensor, series, channel, unit = (self._text(row, name) for name in FIXED_COLUMNS[:4])
        width = len(self._cells[self._top])
        if beyond := [at for at, cell in enumerate(self._cells[row]) if at >= width and cell != ""]:
            self.mistakes.append(
                f"cell {address(row, beyond[0])} has no heading; put quotes around a cell that holds a comma"
            )
        if not sensor:
            self._mistake(row, "sensor", "the sensor has no name")
            return None
        if self._names[fold(sensor)] != sensor:
            self._mistake(row, "sensor", f"another row spells {sensor} as {self._names[fold(sensor)]}")
            return None
        if not (series or channel):
            self._mistake(row, "channel", f"say which channel {sensor} is read from")
            return None
        since, until = self._time(row, "from", EARLIEST), self._time(row, "to", LATEST)
        if since is None or until is None:
            return None
        if until <= since:
            self._mistake(row, "to", "it must be later than `from`")
            return None
        cells = {name: self._numbers.get(self._cell(row, name)) for name in self._constants}
        numbers = {name: number for name, number in cells.items() if number is not None}
        return self._with_formula(
            Period(
                sensor,
                self._series(row, "series", series, channel),
                channel,
                unit,
                since,
                until,
                numbers=numbers,
                row=row,
            ),
            row,
        )

    def _with_formula(self, period: Period, row: int) -> Period:
        written = self._text(row, "formula") or RAW
        try:
            template = template_of(self._formulas.get(fold(written), written))
        except ValueError as error:
            self._mistake(row, "formula", str(error))
            return replace(period, formula="NULL")
        numbers, inputs = period.numbers | template.numbers, {}
        uses = {fold(name): name for name in template.names if fold(name) != RAW}
        for name in (name for name in uses if name not in numbers):
            rating = self._ratings.get(_folded(self._cell(row, name)) if name in self.columns else name)
            if rating is not None:
                numbers[name] = rating
            elif name not in self.columns:
                known = [*self._settings.formulas, *self._settings.ratings, *self._constants, RAW]
                what = f"there is no column, formula or rating {uses[name]}. {suggest(name, known)}"
                self._mistake(row, "formula", what)
            elif self._cell(row, name) == "":
                self._mistake(row, name, f"it is empty, and the formula of {period.sensor} needs it")
            elif name not in self._inputs:
                self._number(row, name)
            elif other := self._input(row, name):
                inputs[name] = other
        return replace(period, formula=template.sql, numbers=numbers, uses=tuple(uses), inputs=inputs)

    def _input(self, row: int, column: str) -> str | None:
        name = self._text(row, column)
        if fold(name) in self._names:
            return self._names[fold(name)]
        series, _, channel = name.partition("/")
        if not channel:
            self._mistake(row, column, f"there is no sensor {name}. {suggest(name, self._names.values())}")
            return None
        self._channels_as_inputs[name] = Period(name, self._series(row, column, series, channel), channel)
        return name

    def _series(self, row: int, column: str, written: str, channel: str) -> str:
        tables = self._tables.get((fold(written), fold(channel))) or [written]
        if len(tables) > 1:
            self._mistake(row, column, which_table(channel, tables))
        return tables[0]

    def _number(self, row: int, column: str) -> None:
        text = self._text(row, column)
        if self._numbers.get(self._cell(row, column)) is not None:
            return
        advice = ""
        if fold(text) in self._names:
            advice = f"; to use that sensor's readings, add {column} to the step's `inputs`"
        elif "," in text or "." in text:
            advice = "; use one decimal mark throughout, and no mark between thousands"
        self._mistake(row, column, f"{text} is not a number{advice}")

    def _time(self, row: int, column: str, otherwise: int) -> int | None:
        try:
            return otherwise if self._cell(row, column) == "" else self._times.parse(self._cell(row, column))
        except ValueError as error:
            self._mistake(row, column, str(error))
            return None

    def _in_sequence(self, periods: list[Period]) -> Iterator[Period]:
        periods.sort(key=lambda period: period.since)
        for period, following in pairwise(periods):
            if period.since == following.since:
                what = f"row {(period.row or 0) + 1} has {period.sensor} from the same time"
                self._mistake(following.row or 0, "from", what)
            if period.until > following.since or self._ends_the_day_before(period, following):
                yield replace(period, until=following.since)
            else:
                yield period
        yield periods[-1]

    def _ends_the_day_before(self, period: Period, following: Period) -> bool:
        """People write one row to the 10th and the next from the 11th, and mean no hole."""
        is_one_day = abs(following.since - period.until - DAY) <= HOUR
        return is_one_day and ":" not in self._text(period.row or 0, "to")

    def _inputs_first(self, found: dict[str, list[Period]]) -> dict[str, list[Period]]:
        needs = {
            name: [other for each in own for other in each.inputs.values()] for name, own in found.items()
        }
        try:
            return {name: found[name] for name in TopologicalSorter(needs).static_order() if name in found}
        except CycleError as error:
            cycle = error.args[1][::-1]
        for period in found[cycle[0]]:
            for column in (column for column, other in period.inputs.items() if other == cycle[1]):
                self._mistake(period.row or 0, column, f"a sensor would need itself: {' → '.join(cycle)}")
        return {}

    def _cell(self, row: int, column: str) -> Cell:
        cells, at = self._cells[row], self.columns.get(column)
        return cells[at] if at is not None and at < len(cells) else ""

    def _text(self, row: int, column: str) -> str:
        return as_text(self._cell(row, column))

    def _mistake(self, row: int, column: str, what: str) -> None:
        if column in self.columns:
            heading = as_text(self._cells[self._top][self.columns[column]])
            self.mistakes.append(
                f"cell {address(row, self.columns[column])} (row {row + 1}, {heading}): {what}"
            )
        else:
            self.mistakes.append(f"row {row + 1}: {what}")


def _folded(cell: Cell) -> str:
    return fold(as_text(cell))


def _is_in_use(row: Sequence[Cell]) -> bool:
    return any(cell != "" for cell in row) and not as_text(row[0]).startswith("#")
