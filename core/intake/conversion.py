"""Turns raw rows into typed ones, by the types that were declared or that earlier rows settled."""

from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.durations import format_duration
from core.errors import PipedeckError
from core.formats.raw import Hints, Values, may_hold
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
from core.formats.values.zones import prevailing_zone, stated_offset
from core.intake.settings import TypeSettings
from core.intake.timing import JOINED_TIME, Sequencing, Timed, bare, read_instants, time_columns
from core.tables.table import Shape, find_column, fold, match_column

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
    zone: str | None = None
    """In which the times were read, if they state none."""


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
        self._settings, self._reader, self._memory = settings, reader, memory
        self._zone, self._announce = zone, announce
        self._absent: set[str] = set()

    def convert(
        self, data: pa.Table, hints: Hints, latest: datetime | None, sequencing: Sequencing | None
    ) -> Converted:
        """Rows dated after `latest` are faulty."""
        if not data.num_columns:
            return self.empty()
        is_first = not self._memory
        data = self._without_missing(data if hints.typed else self._under_known_names(data))
        style = self._style(data, hints)
        columns: dict[str, Values] = dict(zip(data.column_names, data.columns, strict=True))
        time, reasons, zone = None, None, None
        if self._settings.time:
            time, columns, timed = self._with_time(data, style.zone, latest, sequencing)
            reasons, zone = timed.reasons, timed.zone
            style = replace(style, date_order=self._known(time).order)
        series = tuple(find_column(name, list(columns)) for name in self._settings.series)
        declared = self._declared(list(columns), is_first and bool(data.num_rows))
        timeless = None if reasons is None else pc.is_valid(reasons)
        for name, values in columns.items():
            if name != time:
                # A remark or a line of units has no time, and must have no say in the types.
                values = values if timeless is None else _blanked(values, timeless)
                column = self._column(name, values, declared.get(name), style, hints.typed, is_first)
                columns[name], reasons = column.values, _first(reasons, _why(name, values, column))
        for name in series:
            if columns[name].null_count:
                reasons = _first(reasons, pc.if_else(pc.is_null(columns[name]), f"it has no {name}", None))
        if not hints.typed:
            columns = self._with_absent_columns(columns, data.num_rows)
        return Converted(pa.table(columns), reasons, _shape(time, series), zone)

    def empty(self) -> Converted:
        """No rows, under the columns that are known."""
        columns = self._with_absent_columns({}, 0)
        wanted = self._settings.time if len(self._settings.time) < 2 else [JOINED_TIME]
        time = next((name for name in columns if wanted and bare(name) == bare(wanted[0])), None)
        series = tuple(filter(None, (match_column(name, list(columns)) for name in self._settings.series)))
        return Converted(pa.table(columns), None, _shape(time, series))

    def _known(self, name: str) -> Known:
        entry = self._memory.get(name, {})
        return Known(**entry | {"type": entry.get("type") and Type(entry["type"])})

    def _remember(self, name: str, known: Known) -> None:
        self._memory[name] = {key: str(value) for key, value in vars(known).items() if value}

    def _under_known_names(self, data: pa.Table) -> pa.Table:
        names = data.column_names
        if all(name in self._memory for name in names):
            return data
        spellings = {fold(name): name for name in self._memory.keys() - set(names)}
        return data.rename_columns(
            [name if name in self._memory else spellings.get(fold(name), name) for name in names]
        )

    def _without_missing(self, data: pa.Table) -> pa.Table:
        if not (marks := self._reader.missing):
            return data
        return pa.table([numbers.without_marks(column, marks) for column in data.columns], data.column_names)

    def _style(self, data: pa.Table, hints: Hints) -> ValueStyle:
        shown = None
        texts = [column for column in data.columns if column.type == pa.string()]
        if texts and (self._settings.types or not hints.typed):
            sample = [chunk for column in texts for chunk in column[: _SAMPLE_CELLS // len(texts)].chunks]
            cells = pa.chunked_array(sample, pa.string())
            cells = cells.filter(pc.less_equal(pc.binary_length(cells), _LONGEST_NUMBER))
            shown = numbers.evident_mark(cells) if hints.decimal != "." or may_hold(cells, b",") else None
        zone = prevailing_zone(hints.offset, self._settings.timezone, self._zone)
        return ValueStyle(zone, self._reader.decimal, shown, hints.decimal, None, bool(self._settings.time))

    def _with_time(
        self, data: pa.Table, zone: str, latest: datetime | None, sequencing: Sequencing | None
    ) -> tuple[str, dict[str, Values], Timed]:
        parts = time_columns(self._settings.time, data.column_names)
        name = parts[0] if len(parts) == 1 else JOINED_TIME
        others = [column for column in data.column_names if column not in parts]
        if clash := match_column(name, others):
            raise PipedeckError(
                f"The column {clash} has the name that the joined time gets.", "Add it to `time`."
            )
        same = (known for known in self._memory if bare(known) == bare(name) and known not in others)
        name = next(same, name)
        order = self._known(name).order
        timed = read_instants(data, self._settings, zone, order, sequencing)
        self._remember(name, Known(Type.TIME, order=timed.date_order or order))
        reasons = timed.reasons
        if latest and numbers.count(ahead := pc.greater(timed.instants, latest)):
            why = f"its time is more than {format_duration(self._settings.max_future)} ahead (`max_future`)"
            reasons = _first(reasons, pc.if_else(ahead, why, None))
        columns = {(name if column in parts else column): data[column] for column in data.column_names}
        return name, columns | {name: timed.instants}, replace(timed, reasons=reasons)

    def _declared(self, columns: list[str], must_exist: bool) -> dict[str, Type]:
        find = find_column if must_exist else match_column
        return {found: kind for name, kind in self._settings.types.items() if (found := find(name, columns))}

    def _column(
        self,
        name: str,
        values: Values,
        declared: Type | None,
        style: ValueStyle,
        is_typed: bool,
        is_first: bool,
    ) -> TypedColumn:
        if is_typed:
            values = _in_usual_type(values)
            if len(values) and name not in self._memory:  # So that a run with nothing new has the column too.
                self._remember(name, Known(declared or type_of(values.type)))
            if not (declared or pa.types.is_timestamp(values.type)):
                return TypedColumn(values, Known())
        known = Known() if is_typed else self._known(name)
        if offset := stated_offset(name):
            style = replace(style, zone=prevailing_zone(offset, self._settings.timezone, style.zone))
        try:
            column = convert(values, replace(known, type=declared or known.type), bool(declared), style)
        except PipedeckError as error:
            raise PipedeckError(f"In {name}, {error.message}", error.hint) from error
        if len(values) and not is_typed:
            if name not in self._memory and not is_first:
                self._announce(f"new column {name} ({column.known.type or 'no values yet'})")
            elif (known.type, column.known.type) == (Type.INTEGER, Type.NUMBER):
                self._announce(f"{name} now holds decimals as well as whole numbers")
            self._remember(name, column.known)
        return column

    def _with_absent_columns(self, columns: dict[str, Values], rows: int) -> dict[str, Values]:
        """Later steps may name any column that the source has had."""
        absent = [
            name for name in self._memory if name not in columns and not match_column(name, list(columns))
        ]
        if rows and (new := [name for name in absent if name not in self._absent]):
            self._absent.update(new)
            self._announce(f"some rows lack {', '.join(new)}, which earlier rows had")
        kinds = {name: self._known(name).type for name in absent}
        return columns | {
            name: pa.nulls(rows, ARROW_TYPES[kind] if kind else pa.null()) for name, kind in kinds.items()
        }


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


def _first(earlier: Values | None, later: Values | None) -> Values | None:
    given = [reasons for reasons in (earlier, later) if reasons is not None]
    return pc.coalesce(*given) if given else None
