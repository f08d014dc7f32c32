"""Turns raw rows into typed ones, by the types that were declared or that earlier rows settled."""

from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from core.durations import format_duration
from core.errors import PipedeckError
from core.formats.raw import Hints, NamesFrom, Values, may_hold
from core.formats.settings import ReaderSettings
from core.formats.values import numbers
from core.formats.values.columns import (
    ARROW_TYPES,
    Known,
    Type,
    TypedColumn,
    ValueStyle,
    as_text,
    convert,
    type_of,
)
from core.formats.values.fill_values import RARE, USUAL, find_fill_values, is_among
from core.formats.values.time_parts import Times
from core.formats.values.zone_names import WORKSPACE, ZoneChoice
from core.intake.clocks import WRONG_CLOCK, unset_clock
from core.intake.memory import ColumnMemory
from core.intake.naming import NamedColumns, name_columns
from core.intake.settings import TypeSettings
from core.intake.timing import (
    JOINED_TIME,
    Sequencing,
    Timed,
    bare,
    order_of,
    place_in_time,
    time_columns,
    wall_times,
    with_zone_column,
)
from core.tables.table import Shape, find_column, match_column

_Entry = TypeVar("_Entry")
_SAMPLE_CELLS = 20_000
_LONGEST_NUMBER = 64
_NOUNS = {Type.INTEGER: "a whole number", Type.BOOLEAN: "true or false"}


@dataclass(frozen=True)
class Converted:
    data: pa.Table
    """Every row, the faulty ones included."""
    reasons: Values | None
    """Why each faulty row is one; null for the others. None if all are sound."""
    shape: Shape
    written: pa.Table
    """The rows as the source gave them, under the names of their columns."""
    timed: Timed | None = None
    fill_values: Mapping[str, list[float]] = field(default_factory=dict)
    """By column, the numbers such as -9999 that made rows faulty."""


class Converter:
    """`memory` holds what is known of each column, by name, and is brought up to date."""

    def __init__(
        self,
        settings: TypeSettings,
        reader: ReaderSettings,
        memory: MutableMapping[str, Any],
        zone: str,
        announce: Callable[[str], None],
    ) -> None:
        self._settings, self._reader, self._memory = settings, reader, ColumnMemory(memory)
        self._zones, self._announce = ZoneChoice(zone, settings.timezone), announce

    def convert(
        self,
        data: pa.Table,
        hints: Hints,
        latest: datetime | None,
        sequencing: Sequencing | None,
        shifts: Values | None = None,
    ) -> Converted:
        """Rows dated after `latest` are faulty. Their times are first moved by `shifts`, in microseconds."""
        if not data.num_columns:
            return self.empty()
        is_first, header = not self._memory.names, data.column_names
        named = self._named(data, hints)
        missing_in = _by_column({**hints.missing_in, **self._reader.missing_in}, named, must_exist=False)
        data = _without_missing(named.data, [*self._reader.missing, *hints.missing], missing_in)
        style = self._style(data, hints)
        columns: dict[str, Values] = dict(zip(data.column_names, data.columns, strict=True))
        time, reasons, timed = None, None, None
        if self._settings.time:
            time, columns, timed = self._with_time(replace(named, data=data), hints, sequencing)
            if shifts is not None:
                columns[time] = pc.add(columns[time], shifts.cast(pa.duration("us")))
            reasons = _first(timed.reasons, self._wrong_clock(time, columns[time], latest))
            style = replace(style, date_order=self._memory.known(time).order)
            if hints.names_from is NamesFrom.HEADER:
                self._memory.note_header(time, header)
        series = tuple(find_column(named.name_for(name), list(columns)) for name in self._settings.series)
        must_exist = is_first and bool(data.num_rows)
        declared = _by_column(self._settings.types, named, must_exist, list(columns))
        if not hints.typed:
            # As numbers, the sensors 1.1 and 1.10 would be one.
            declared = {name: Type.TEXT for name in series if not self._memory.known(name).type} | declared
        timeless = None if reasons is None else pc.is_valid(reasons)
        # A row of a wrong clock keeps its series, so that its time can be shifted.
        nameless = pc.is_valid(timed.reasons) if timed and timed.reasons is not None else None
        for name, values in columns.items():
            if name != time:
                # A remark or a line of units has no time, and must have no say in the types.
                blanks = nameless if name in series else timeless
                values = values if blanks is None else _blanked(values, blanks)
                column = self._column(name, values, declared.get(name), style, hints, is_first)
                columns[name], reasons = column.values, _first(reasons, _why(name, values, column))
                if name in named.units and name in self._memory.names and not self._memory.unit(name):
                    self._memory.note(name, unit=named.units[name])
        fill_values = self._fill_values(columns, named, missing_in, hints)
        for name, found in fill_values.items():
            reasons = _first(reasons, _why_no_reading(name, columns[name], found))
        for name in series:
            if columns[name].null_count:
                reasons = _first(reasons, pc.if_else(pc.is_null(columns[name]), f"it has no {name}", None))
        if not hints.typed:
            columns = self._with_absent_columns(columns, data.num_rows)
        return Converted(pa.table(columns), reasons, _shape(time, series), named.data, timed, fill_values)

    def empty(self) -> Converted:
        """No rows, under the columns that are known."""
        columns = self._with_absent_columns({}, 0)
        wanted = self._settings.time if len(self._settings.time) < 2 else [JOINED_TIME]
        time = next((name for name in columns if wanted and bare(name) == bare(wanted[0])), None)
        series = tuple(filter(None, (match_column(name, list(columns)) for name in self._settings.series)))
        return Converted(pa.table(columns), None, _shape(time, series), pa.table({}))

    def _named(self, data: pa.Table, hints: Hints) -> NamedColumns:
        if hints.typed:
            return NamedColumns(data)
        named = name_columns(data, hints, self._settings, self._reader.split_units, self._memory)
        if not data.num_rows:
            return named
        for name in self._reader.carry:
            column, known = name.replace(".", "_"), [*named.data.column_names, *self._memory.names]
            if not match_column(column, known):
                raise PipedeckError(
                    f"There is no {name} to carry.", "Check `carry`; `pipedeck peek` shows a file's labels."
                )
        return named

    def _style(self, data: pa.Table, hints: Hints) -> ValueStyle:
        shown = None
        texts = [column for column in data.columns if column.type == pa.string()]
        if texts and (self._settings.types or not hints.typed):
            sample = [chunk for column in texts for chunk in column[: _SAMPLE_CELLS // len(texts)].chunks]
            cells = pa.chunked_array(sample, pa.string())
            cells = cells.filter(pc.less_equal(pc.binary_length(cells), _LONGEST_NUMBER))
            shown = numbers.evident_mark(cells) if hints.decimal != "." or may_hold(cells, b",") else None
        zones = replace(self._zones, stated=hints.zone)
        return ValueStyle(zones, self._reader.decimal, shown, hints.decimal, None, bool(self._settings.time))

    def _with_time(
        self, named: NamedColumns, hints: Hints, sequencing: Sequencing | None
    ) -> tuple[str, dict[str, Values], Timed]:
        data, settings = named.data, self._settings
        parts = time_columns(settings.time, data.column_names)
        name = self._time_name(parts, data.column_names)
        known_order = self._memory.known(name).order
        zones = replace(self._zones, stated=hints.zone)
        for part in reversed(parts):
            zones = zones.under(part)
        series = [find_column(named.name_for(each), data.column_names) for each in settings.series]
        try:
            times = wall_times(data, parts, settings.time_format, known_order, named.units, hints.start)
            times = times if hints.typed else with_zone_column(times, data, parts)
            self._check_unix(name, times)
            order = order_of(data, series, sequencing) if sequencing else None
            timed = place_in_time(times, [data[part] for part in parts], zones, order, settings.time_format)
            self._check_zone(name, timed)
        except PipedeckError as error:
            raise PipedeckError(f"In {' and '.join(parts)}, {error.message}", error.hint) from error
        self._memory.remember(name, Known(Type.TIME, order=times.order or known_order))
        columns = {(name if column in parts else column): data[column] for column in data.column_names}
        return name, columns | {name: timed.instants}, timed

    def _time_name(self, parts: list[str], columns: list[str]) -> str:
        """The name that the time had in earlier files, whose headings may have stated another zone."""
        name = parts[0] if len(parts) == 1 else JOINED_TIME
        others = [column for column in columns if column not in parts]
        if clash := match_column(name, others):
            raise PipedeckError(
                f"The column {clash} has the name that the joined time gets.", "Add it to `time`."
            )
        if name in self._memory.names:
            return name
        return next((k for k in self._memory.names if k not in others and bare(k) == bare(name)), name)

    def _check_unix(self, name: str, times: Times) -> None:
        """Some loggers count their own clock's seconds as Unix time. A `timezone` suggests one of those."""
        zone, is_new = self._settings.timezone, not self._memory.fact(name, "year")
        if not (times.is_unix and is_new) or zone in (None, "UTC") or self._settings.asks_in_timezone:
            return
        if self._settings.time_format or name in self._memory.names:
            self._announce(
                f"`timezone` does not apply to {name}: Unix times are in UTC, unlike unix_local ones"
            )
        else:
            raise PipedeckError(
                f"the values are Unix times, which are in UTC, but `timezone` is {zone}.",
                "Set `time_format` to unix if they are, or to unix_local (unix_ms_local for milliseconds) if "
                "the logger counts by its own clock.",
            )

    def _check_zone(self, name: str, timed: Timed) -> None:
        """In another zone, new readings would take the times of old ones, and old ones would come twice."""
        if timed.zone_source != WORKSPACE or not len(timed.instants):
            return
        if (before := self._memory.fact(name, "zone") or timed.zone) != timed.zone:
            raise PipedeckError(
                f"the times state no zone and were read as {before}, but the workspace's is now {timed.zone}.",
                f"Give the step `timezone: {before}`. If that was wrong, give it the right one and use "
                "`pipedeck reread NAME`.",
            )
        self._memory.note(name, zone=timed.zone)

    def _wrong_clock(self, time: str, instants: Values, latest: datetime | None) -> Values | None:
        if latest is None:
            return None
        settings, year = self._settings, self._memory.fact(time, "year")
        ahead = f"{WRONG_CLOCK} more than {format_duration(settings.max_future)} ahead (`max_future`)"
        faults = {ahead: pc.greater(instants, latest)}
        if settings.earliest:
            earliest = datetime.combine(settings.earliest, datetime.min.time(), UTC)
            faults[f"{WRONG_CLOCK} before {settings.earliest} (`earliest`)"] = pc.less(instants, earliest)
        elif (unset := unset_clock(instants, year)) is not None:
            faults[f"{WRONG_CLOCK} that of a clock that was never set; if it is right, set `earliest`"] = (
                unset
            )
        reasons = None
        for why, is_faulty in faults.items():
            if numbers.count(is_faulty):
                reasons = _first(reasons, pc.if_else(is_faulty, why, None))
        sound = instants if reasons is None else instants.filter(pc.is_null(reasons))
        if last := pc.year(pc.max(sound).cast(pa.timestamp("us"))).as_py():
            self._memory.note(time, year=max(last, year or 0))
        return reasons

    def _fill_values(
        self,
        columns: Mapping[str, Values],
        named: NamedColumns,
        missing_in: Mapping[str, list[str]],
        hints: Hints,
    ) -> dict[str, list[float]]:
        """Only a source that has the setting `missing` is asked about them."""
        if not isinstance(self._settings, ReaderSettings):
            return {}
        exempt = {match_column(named.name_for(name), list(columns)) for name in self._settings.unmeasured}
        exempt |= {name for name, marks in missing_in.items() if not marks}
        # In a list of things by name, 9999 is as likely a price or an id.
        is_list = not self._settings.time and pa.string() in [each.type for each in columns.values()][:2]
        by_column = {}
        for name, values in columns.items():
            if (pa.types.is_integer(values.type) or values.type in (pa.float32(), pa.float64())) and len(
                values
            ):
                earlier = self._memory.fact(name, "range")
                found, readings = find_fill_values(values, earlier)
                if readings != earlier:
                    self._memory.note(name, range=readings)
                found = [number for number in found if number < 0 or not is_list]
                if name not in exempt:
                    _ask_about_markers(name, values, found, hints)
                    by_column |= {name: found} if found else {}
        return by_column

    def _column(
        self,
        name: str,
        values: Values,
        declared: Type | None,
        style: ValueStyle,
        hints: Hints,
        is_first: bool,
    ) -> TypedColumn:
        is_typed = hints.typed and not hints.may_vary
        if is_typed:
            values = _in_usual_type(values)
            if len(values) and name not in self._memory.names:
                # So that a run with nothing new has the column too.
                self._memory.remember(name, Known(declared or type_of(values.type)))
            if not (declared or pa.types.is_timestamp(values.type)):
                return TypedColumn(values, Known())
        known = Known() if is_typed else self._memory.known(name)
        if hints.may_vary and not known.type and values.type == pa.string():
            known = replace(known, type=Type.TEXT)
        if known.type not in (Type.INTEGER, Type.NUMBER, Type.TEXT):
            style = replace(style, zones=style.zones.under(name))
        try:
            column = convert(values, replace(known, type=declared or known.type), bool(declared), style)
        except PipedeckError as error:
            raise PipedeckError(f"In {name}, {error.message}", error.hint) from error
        if len(values) and not is_typed:
            if name not in self._memory.names and not is_first:
                self._announce(f"new column {name} ({column.known.type or 'no values yet'})")
                self._memory.note(name, sparse=True)  # The files before this one lack it.
            elif (known.type, column.known.type) == (Type.INTEGER, Type.NUMBER):
                self._announce(f"{name} now holds decimals as well as whole numbers")
            self._memory.remember(name, column.known)
        return column

    def _with_absent_columns(self, columns: dict[str, Values], rows: int) -> dict[str, Values]:
        """Later steps may name any column that the source has had."""
        absent = [name for name in self._memory.names if not match_column(name, list(columns))]
        if rows and (new := [name for name in absent if not self._memory.fact(name, "sparse")]):
            self._announce(f"some rows lack {', '.join(new)}, which earlier rows had")
            for name in new:
                self._memory.note(name, sparse=True)
        kinds = {name: self._memory.known(name).type for name in absent}
        # An edit to `types` must not wait for a row, or a join would go on meeting the key's former type.
        times = set(map(bare, self._settings.time))
        for wanted, declared in self._settings.types.items():
            if (found := match_column(wanted, absent)) and bare(found) not in times:
                kinds[found] = declared
        return columns | {
            name: pa.nulls(rows, ARROW_TYPES[kind] if kind else pa.null()) for name, kind in kinds.items()
        }


def _by_column(
    setting: Mapping[str, _Entry], named: NamedColumns, must_exist: bool, columns: list[str] | None = None
) -> dict[str, _Entry]:
    """A setting's entries under the names that their columns have."""
    find, columns = find_column if must_exist else match_column, columns or named.data.column_names
    return {found: entry for name, entry in setting.items() if (found := find(named.name_for(name), columns))}


def _ask_about_markers(name: str, values: Values, fill_values: list[float], hints: Hints) -> None:
    noted = [number for number in hints.perhaps_missing if number not in USUAL]
    doubtful = [number for number in noted if numbers.count(is_among(values, [number]))]
    for number in (*doubtful, *RARE.intersection(fill_values)):
        why = "a note in the file seems to call missing" if number in noted else "may mean no reading"
        raise PipedeckError(
            f"{name} holds {number:.10g}, which {why}.",
            f"If it is no reading, set `missing: {number:.10g}`. If it is one, set `missing_in: {{{name}: []}}`.",
        )


def _without_missing(data: pa.Table, marks: list[str], by_column: Mapping[str, list[str]]) -> pa.Table:
    if not (marks or by_column):
        return data
    columns = dict(zip(data.column_names, data.columns, strict=True))
    for name, values in columns.items():
        if own := [*marks, *by_column.get(name, [])]:
            columns[name] = numbers.without_marks(values, own)
    return pa.table(columns)


def _shape(time: str | None, series: tuple[str, ...]) -> Shape:
    return Shape((*series, time) if time else (), time, series)


def _in_usual_type(values: Values) -> Values:
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    is_text = pa.types.is_large_string(values.type) or pa.types.is_string_view(values.type)
    return values.cast(pa.string()) if is_text else values


def _blanked(values: Values, mask: Values) -> Values:
    return pc.if_else(mask, None, values) if values.type == pa.string() else values


def _why(name: str, values: Values, column: TypedColumn) -> Values | None:
    if column.misfits is None or (kind := column.known.type) is None:
        return None
    faulty = pc.utf8_slice_codeunits(pc.if_else(column.misfits, as_text(values), None), 0, 60)
    return pc.binary_join_element_wise(
        f"{name} is ", faulty, f", which is not {_NOUNS.get(kind, f'a {kind}')}", ""
    )


def _why_no_reading(name: str, values: Values, fill_values: list[float]) -> Values:
    found = pc.if_else(is_among(values, fill_values), values, None).cast(pa.string())
    advice = f"if so, add it to `missing`, or else set `missing_in: {{{name}: []}}`"
    return pc.binary_join_element_wise(f"{name} is ", found, f", which may mean no reading; {advice}", "")


def _first(earlier: Values | None, later: Values | None) -> Values | None:
    given = [reasons for reasons in (earlier, later) if reasons is not None]
    return pc.coalesce(*given) if given else None
