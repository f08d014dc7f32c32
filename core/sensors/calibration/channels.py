"""Finds the channels that a register names among a source's rows, and takes their raw readings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.sensors.calibration.parsing import Period
from core.sensors.calibration.raw_units import RAW_UNIT
from core.sensors.calibration.register import Register, channel_of, spellings
from core.sensors.calibration.stations import Stations, which_table
from core.sensors.channels import names_of, number_columns
from core.sensors.timeline import Timeline, column, finite, last_of_each_time, ranges
from core.sensors.units import stated_units, unit_columns
from core.tables.series import times_of
from core.tables.spelling import is_number
from core.tables.table import ORIGIN, Shape, Table, fold, match_column

Place = tuple[str, str]
"""The folded name of a series, and a column."""


class Finder:
    """Says where a source has the channel of a period."""

    def __init__(
        self, names: Iterable[str], columns: Sequence[str], numbers: Sequence[str], value: str | None
    ):
        self._names = set(map(fold, names))
        self._columns = {fold(name): name for name in reversed(columns)}
        self._value = match_column(value or "value", columns)
        if self._value is None and value is None and len(numbers) == 1:
            self._value = numbers[0]

    def find(self, channel: str, logger: str, *both: str) -> Place | None:
        """By a period's folded channel, and its `spellings`."""
        if logger in self._names and (found := self._columns.get(channel)):
            return logger, found
        name = next((name for name in both if name in self._names), None)
        return (name, self._value) if name is not None and self._value else None


@dataclass(frozen=True)
class Wanted:
    """Some periods of a register, in its order, with the first and the last time that is wanted of each."""

    periods: pa.Array
    firsts: pa.Array
    lasts: pa.Array


class Channels:
    """The rows of one input. `tables` may be called many times, as they need not fit in memory."""

    def __init__(self, step: str, tables: Callable[[], Iterable[Table]], register: Register) -> None:
        self._step, self._tables = step, tables
        self._series: dict[str, int] = {}
        self._codes: list[pa.Array] = []
        self._schema, shape = pa.schema([]), Shape()
        for table in tables():
            if not table.shape.time:
                raise PipedeckError(f"The rows of {step} have no time.", "Set `time` on their source.")
            names, self._schema, shape = names_of(table), table.data.schema, table.shape
            codes = [
                self._series.setdefault(fold(name), len(self._series))
                for name in names.dictionary.to_pylist()
            ]
            self._codes.append(pa.array(codes, pa.int32()).take(names.indices))
        value, columns = register.settings.value, self._schema.names
        numbers = number_columns(self._schema, shape)
        finder, self._unit_columns = (
            Finder(self._series, columns, numbers, value),
            unit_columns(self._schema, numbers),
        )
        sought = register.remembered(
            "sought", lambda: [(fold(period.channel), *spellings(period)) for period in register.periods]
        )
        self._with_values: dict[str, set[int]] = {}
        stations = Stations(self._series, self._has_values)
        places = [
            finder.find(*names) or _by_station(period, register, stations, finder) or ("", None)
            for period, names in zip(register.periods, sought, strict=True)
        ]
        self._series_of = pa.array((self._series[name] if at else None for name, at in places), pa.int32())
        self._column_of = pa.array((at for _, at in places), pa.string())

    def rows_per_series(self, since: int) -> int:
        counts = (pc.sum(pc.greater_equal(times_of(table), since)).as_py() or 0 for table in self._tables())
        return sum(counts) // max(len(self._series), 1)

    def readings(self, wanted: Wanted) -> pa.Table | None:
        """The period, time, raw reading, stated unit and origin of each, in order."""
        is_here = self._series_of.take(wanted.periods).is_valid()
        if not is_here.true_count:
            return None
        periods, firsts, lasts = (
            each.filter(is_here) for each in (wanted.periods, wanted.firsts, wanted.lasts)
        )
        series, columns = self._series_of.take(periods), self._column_of.take(periods).dictionary_encode()
        names = columns.dictionary.to_pylist()
        rows = self._rows(series, names, pc.min(firsts).as_py(), pc.max(lasts).as_py())
        timeline = Timeline(column(rows, "series"), column(rows, "time"))
        starts, ends = timeline.place(series, firsts), timeline.place(series, lasts, "right")
        places, owners = ranges(starts.fill_null(0), ends.fill_null(0))
        stacked = pa.concat_arrays([self._numbers(rows, at, name) for at, name in enumerate(names)])
        offsets = pc.multiply(columns.indices.cast(pa.int64()), len(rows)).take(owners)
        cells = pc.add(offsets, places)
        return pa.table(
            {
                "period": periods.take(owners),
                "time": timeline.times.take(places),
                "raw": finite(stacked).take(cells),
                RAW_UNIT: self._units(rows, names, cells),
                ORIGIN: column(rows, ORIGIN).take(places),
            }
        )

    def _has_values(self, series: str, channel: str) -> bool:
        if channel not in self._with_values:
            found = self._with_values[channel] = set()
            for table, codes in zip(self._tables(), self._codes, strict=True):
                if name := match_column(channel, table.columns):
                    found.update(pc.unique(codes.filter(column(table.data, name).is_valid())).to_pylist())
        return self._series[series] in self._with_values[channel]

    def _rows(self, series: pa.Array, names: list[str], first: int, last: int) -> pa.Table:
        """Of these series and columns, in order of series and time. The columns are named by their places."""
        is_wanted = pc.is_in(pa.arange(0, len(self._series)), series.cast(pa.int64()))
        pieces = []
        for table, codes in zip(self._tables(), self._codes, strict=True):
            times = times_of(table).combine_chunks()
            is_inside = pc.and_(pc.greater_equal(times, first), pc.less_equal(times, last))
            values = {str(at): table.data[name] for at, name in enumerate(names)}
            values |= {
                f"unit {name}": table.data[self._unit_columns[name]]
                for name in names
                if name in self._unit_columns
            }
            rows = pa.table({"series": codes, "time": times, ORIGIN: table.origins, **values})
            pieces.append(rows.filter(pc.and_(is_wanted.take(codes), is_inside)))
        return last_of_each_time(pa.concat_tables(pieces), "series")

    def _units(self, rows: pa.Table, names: list[str], cells: pa.Array) -> pa.Array:
        if self._unit_columns.keys().isdisjoint(names):
            return pa.nulls(len(cells), pa.string())
        nothing = pa.nulls(len(rows), pa.string())
        units = [column(rows, f"unit {name}") if name in self._unit_columns else nothing for name in names]
        return stated_units(pa.concat_arrays(units).take(cells))

    def _numbers(self, rows: pa.Table, at: int, name: str) -> pa.Array:
        values = column(rows, str(at))
        if not (
            is_number(values.type) or pa.types.is_boolean(values.type) or values.null_count == len(values)
        ):
            raise PipedeckError(
                f"The channel {name} of {self._step} does not hold numbers.",
                f'Give its source `types: {{"{name}": number}}`, or take it out of the register.',
            )
        return values.cast(pa.float64(), safe=False)


def _by_station(period: Period, register: Register, stations: Stations, finder: Finder) -> Place | None:
    """For a station that is new in this run. From the next on, the register knows its table."""
    station, channel = channel_of(period)
    if (station, channel) in register.tables:
        return None
    places = [
        place for name in stations.tables_with(station, channel) if (place := finder.find(channel, name))
    ]
    if len(places) > 1:
        mistake = f"for {period.sensor}, {which_table(period.channel, (name for name, _ in places))}"
        raise register.error([mistake])
    return places[0] if places else None
