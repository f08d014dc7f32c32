"""Units that come with the rows, as in `sensor, time, value, unit`. Readings in two units are two sensors."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.headings import is_same_unit
from core.sensors.channels import number_columns
from core.sensors.latest import Latest
from core.sensors.names import channel_name
from core.tables.table import Shape, fold, match_column

_UNIT_COLUMN = re.compile(
    r"(?:(?P<of>.+?)[ _]?)??(?:units?(?:[ _]?(?:name|symbol|code|of[ _]?measure))?|uom)"
)
_MOST_LATER_UNITS = 50
"""A column with more than these holds names of something else."""

KnownUnits = dict[str, dict[str, list[str]]]
"""By column of units and by series: the units that the series has had, in the order in which they came."""
LaterSensors = dict[str, tuple[str, str, str]]
"""For each sensor that came of a change of unit: the sensor in the first unit, that unit, and its own."""


def unit_columns(schema: pa.Schema, numbers: Sequence[str]) -> dict[str, str]:
    """For each column of numbers that has one, the column of its units: `level_unit`, or else `unit`."""
    value = match_column("value", numbers)
    general, own = {}, {}
    for field in schema:
        found = _UNIT_COLUMN.fullmatch(fold(field.name))
        if not (found and pa.types.is_string(field.type)):
            continue
        if not found["of"]:
            general = dict.fromkeys([value] if value else numbers, field.name)
        elif measured := match_column(found["of"], numbers):
            own[measured] = field.name
    return general | own


def ignored_unit_columns(schema: pa.Schema, shape: Shape, used: Iterable[str]) -> list[str]:
    """The columns of units that a step leaves behind, if it takes only the `used` columns of some readings."""
    taken = {match_column(name, schema.names) for name in used}
    holders = unit_columns(schema, number_columns(schema, shape)) if shape.time else {}
    return list(dict.fromkeys(unit for of, unit in holders.items() if of in taken and unit not in taken))


def stated_units(cells: pa.Array) -> pa.Array:
    """A blank cell states none."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def in_unit(column: str, unit: str) -> str:
    """The name under which a column's readings in a later unit stand."""
    return f"{column} ({unit})"


def sensors_of_later_headings(sensors: Mapping[str, Latest], units: Mapping[str, str | None]) -> LaterSensors:
    """A heading whose unit changed has filled a new column, such as `VW (Hz)`. `units` are by column."""
    found: LaterSensors = {}
    for column, unit in units.items():
        former = column.removesuffix(in_unit("", unit or ""))
        if unit and former != column and (first := units.get(former)):
            for name, latest in sensors.items():
                if name == channel_name(latest.series, column):
                    found[name] = channel_name(latest.series, former), first, unit
    return found


class RowUnits:
    """Spreads a column of numbers over one column for each series' first unit, and one for each later unit."""

    def __init__(self, columns: Mapping[str, str], known: KnownUnits) -> None:
        """`columns` are those of `unit_columns`. `known` is brought up to date."""
        self.columns, self._known = columns, known
        self.unit_columns = list(dict.fromkeys(columns.values()))

    def later_columns(self) -> dict[str, tuple[str, str]]:
        """By name: the column of numbers that it comes from, and its unit."""
        return {
            in_unit(column, unit): (column, unit)
            for column, holder in self.columns.items()
            for unit in self._later_units(holder)[:_MOST_LATER_UNITS]
        }

    def of(self, series: Sequence[str], column: str) -> Sequence[str | None]:
        """The unit of a spread column in each of these series. One `unit` beside many numbers labels none."""
        if later := self.later_columns().get(column):
            return [later[1]] * len(series)
        holder = self.columns.get(column, "")
        is_alone = list(self.columns.values()).count(holder) == 1
        known = self._known.get(holder, {}) if is_alone else {}
        return [known[name][0] if name in known else None for name in series]

    def later_sensors(self) -> LaterSensors:
        return {
            in_unit(channel_name(series, column), unit): (channel_name(series, column), first, unit)
            for column, holder in self.columns.items()
            for series, (first, *later) in self._known.get(holder, {}).items()
            for unit in later
        }

    def spread(self, rows: pa.Table, series: pa.Array, times: pa.Array) -> pa.Table:
        """A row that states no unit is taken to be in the first."""
        later = {holder: self.later(holder, rows, series, times) for holder in self.unit_columns}
        given = {column: rows[column] for column in self.columns if column in rows.column_names}
        for name, (column, unit) in self.later_columns().items():
            if column in given:
                is_own = pc.equal(later[self.columns[column]], unit)
                rows = rows.append_column(name, pc.if_else(is_own, given[column], None))
        for column, values in given.items():
            first = pc.if_else(later[self.columns[column]].is_null(), values, None)
            rows = rows.set_column(rows.column_names.index(column), column, first)
        return rows

    def _later_units(self, holder: str) -> list[str]:
        by_series = self._known.get(holder, {}).values()
        return list(dict.fromkeys(unit for units in by_series for unit in units[1:]))

    def later(self, holder: str, rows: pa.Table, series: pa.Array, times: pa.Array) -> pa.Array:
        """Each row's unit, unless that is the first of its series."""
        names = series.dictionary_encode()
        units = stated_units(rows[holder].combine_chunks()).dictionary_encode()
        count = len(units.dictionary)
        pairs = pc.add(pc.multiply(names.indices.cast(pa.int64()), count), units.indices)
        firsts = pa.table({"pair": pairs, "time": times}).drop_null().group_by("pair")
        in_order = firsts.aggregate([("time", "min")]).sort_by("time_min")["pair"].combine_chunks()
        known, later = self._known.setdefault(holder, {}), []
        spelled = names.dictionary.to_pylist(), units.dictionary.to_pylist()
        for pair in in_order.to_pylist():
            had, unit = known.setdefault(spelled[0][pair // count], []), spelled[1][pair % count]
            same = next((each for each in had if is_same_unit(each, unit)), unit)
            if same not in had and len(had) <= _MOST_LATER_UNITS:
                had.append(same)
            later.append(None if same == had[0] else same)
        return pa.array(later, pa.string()).take(pc.index_in(pairs, in_order))
