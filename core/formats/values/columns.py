"""Gives a column its type: the one that was declared or remembered, or else the one that its values suggest."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.formats.raw import StatedZone, Values, may_hold, spelled
from core.formats.values import numbers
from core.formats.values.fill_values import Range
from core.formats.values.numbers import OTHER_MARK, count
from core.formats.values.time_parts import Times
from core.formats.values.time_patterns import SPELLED
from core.formats.values.times import read_times
from core.formats.values.zone_names import UnclearTimes, ZoneChoice, zones_meant
from core.formats.values.zones import Order, localise
from core.tables.json_lists import bracketed, holds_lists
from core.tables.spelling import INSTANT

_SPREADSHEET_ERRORS = pa.array(["#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"])
"""These errors have no say in a column's type."""
_MOST_MARKERS = 3
_MARKER = re.compile(r"#[-\w]{1,8}|[^\w<>]{1,8}|(?i:err(or)?|fail(ed)?|fault|bad|invalid|ovr|ovf|over\w*|x+)")
_MARKER_AMONG_DECIMALS = re.compile(rf"{_MARKER.pattern}|(?:[^\W\d]|[ .-]){{1,16}}|[A-Z]-?\d\d?")
_FLAGGED = r"^[+-]?0\d{2,},\d$"
"""In a file separated by commas, +0201,1 is two fields in one cell, such as a reading and its flag."""
_LIST = r"^\d\d?(,\d\d?){2,}$"
"""Beside 2,5,8, a value 2,5 is a list of codes too."""
_TRUE, _FALSE = ["true", "t", "yes", "y", "on", "1"], ["false", "f", "no", "n", "off", "0"]


class Type(StrEnum):
    INTEGER = "integer"
    NUMBER = "number"
    TEXT = "text"
    TIME = "time"
    DATE = "date"
    BOOLEAN = "boolean"


ARROW_TYPES = {
    Type.INTEGER: pa.int64(),
    Type.NUMBER: pa.float64(),
    Type.TEXT: pa.string(),
    Type.TIME: INSTANT,
    Type.DATE: pa.date32(),
    Type.BOOLEAN: pa.bool_(),
}


@dataclass(frozen=True)
class Known:
    """What is remembered of a column."""

    type: Type | None = None
    decimal: str | None = None
    order: str | None = None
    thousands: str | None = None
    """The point or comma that its numbers have had between their thousands."""
    range: Range | None = None
    has_lists: bool = False
    """Whether it began with lists, which have no `type`. Any other value then makes it text."""


@dataclass(frozen=True)
class ValueStyle:
    """How the table as a whole writes its values."""

    zones: ZoneChoice
    decimal: str | None
    """The decimal mark, if it is set."""
    shown_decimal: str | None
    """The mark that the table's numbers show."""
    usual_decimal: str | None
    """The mark that this kind of file suggests."""
    date_order: str | None
    has_time: bool


@dataclass(frozen=True)
class TypedColumn:
    values: Values
    known: Known
    misfits: Values | None = None
    """Which values do not fit the type."""


def type_of(kind: pa.DataType) -> Type | None:
    if pa.types.is_integer(kind):
        return Type.INTEGER
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return Type.NUMBER
    if pa.types.is_timestamp(kind):
        return Type.TIME
    return next((name for name, arrow in ARROW_TYPES.items() if arrow == kind), None)


def convert(values: Values, known: Known, is_declared: bool, style: ValueStyle) -> TypedColumn:
    if values.null_count == len(values):
        return TypedColumn(pa.nulls(len(values), ARROW_TYPES[known.type] if known.type else pa.null()), known)
    if known.has_lists and not (known.type or pa.types.is_nested(values.type)):
        known = Known(Type.TEXT)
    if values.type != pa.string():
        if column := _keep_native(values, known, is_declared, style):
            return column
        values, style = as_text(values), replace(style, decimal=".")
    match known.type:
        case None:
            return _settle(values, style)
        case Type.INTEGER | Type.NUMBER:
            return _numbers(values, known, is_declared, style)
        case Type.TIME | Type.DATE:
            return _times(values, known, style)
        case Type.BOOLEAN:
            return _booleans(values)
    return _text(values)


def as_text(values: Values) -> Values:
    """Values as their source would write them, to be parsed. A time with no zone does not gain one."""
    if pa.types.is_nested(values.type):
        return pa.array(map(spelled, values.to_pylist()), pa.string())
    return values.cast(pa.string())


def instants(times: Times, zones: ZoneChoice, order: Order | None) -> Values:
    """A time's own offset outranks the zone that it names, and that the zone of its table."""
    if times.absolute is True:
        return times.wall.cast(INSTANT)
    wall = times.wall if times.absolute is False else pc.if_else(times.absolute, None, times.wall)
    parts = [] if times.absolute is False else [pc.if_else(times.absolute, times.wall.cast(INSTANT), None)]
    if times.zones is not None:
        for zone, names in _zones_named(times.zones.filter(pc.is_valid(wall)), zones).items():
            parts.append(
                localise(pc.if_else(pc.is_in(times.zones, pa.array(names)), wall, None), zone, order)
            )
        wall = pc.if_else(pc.is_null(times.zones), wall, None)
    if wall.null_count < len(wall):
        parts.append(localise(wall, zones.settle()[0], order))
    return pc.coalesce(*parts) if parts else wall.cast(INSTANT)


def _zones_named(written: Values, zones: ZoneChoice) -> dict[str, list[str]]:
    """The names that stand for each zone. Beside names that are known, a rare unknown one is a faulty row."""
    by_zone: dict[str, list[str]] = {}
    for each in pc.value_counts(written.drop_null()).to_pylist():
        name, is_rare = each["values"], each["counts"] * 2 < len(written)
        if not is_rare or zones_meant(name, zones.usual):
            zone, _ = replace(zones, stated=StatedZone(name, "a row")).settle()
            by_zone.setdefault(zone, []).append(name)
    return by_zone


def _keep_native(values: Values, known: Known, is_declared: bool, style: ValueStyle) -> TypedColumn | None:
    """Values that came with a type keep it, if it agrees with the column's."""
    own = type_of(values.type)
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_finite(values), values, None)
    if own is Type.TIME and known.type in (None, own):
        return TypedColumn(
            instants(read_times(values, None, None), style.zones, _rows_in_order()), Known(own)
        )
    widens = (known.type, own) == (Type.INTEGER, Type.NUMBER) and not is_declared
    if known.type in (None, own) or widens:
        return TypedColumn(values, replace(known, type=own, has_lists=pa.types.is_nested(values.type)))
    return None


def _settle(text: Values, style: ValueStyle) -> TypedColumn:
    if may_hold(text, b"#") and count(is_error := pc.is_in(text, _SPREADSHEET_ERRORS)):
        known = _settle(pc.if_else(is_error, None, text), style).known
        return convert(text, known, False, style) if known.type else _text(text)
    present = pc.drop_null(numbers.without_missing_words(text))
    if may_hold(text, b"[") and holds_lists(text):
        # The first value decides, as it would if each came in a poll of its own.
        if holds_lists(present[:1]):
            return _text(text)
        known = _settle(pc.if_else(bracketed(text), None, text), style).known
        return convert(text, known, False, style) if known.type else _text(text)
    if not len(present):
        # Marks alone say nothing of the type. Outside a table of readings they may well be the values.
        is_text = not style.has_time or count(pc.equal(pc.utf8_lower(text), "none"))
        return _text(text) if is_text else TypedColumn(pa.nulls(len(text)), Known())
    if style.has_time and markers_in(present):
        return _numbers(text, Known(Type.INTEGER), False, style)
    if numbers.may_be_numbers(present[: numbers.SAMPLE]):
        return _settle_numbers(text, len(present), style) or _text(text)
    sample = numbers.tidy(present[: numbers.SAMPLE])
    if pc.all(
        pc.and_(pc.match_substring_regex(sample, SPELLED), pc.match_substring_regex(sample, r"\d{4}"))
    ).as_py():
        has_clock = count(pc.match_substring(present, ":"))
        with suppress(UnclearTimes):
            column = _times(text, Known(Type.TIME if has_clock else Type.DATE), style)
            if column.misfits is None:
                return column
    return _text(text)


def markers_in(text: Values) -> list[str]:
    """The few signs, such as #-1 or ERR, that stand for no reading in a column that otherwise holds numbers."""
    if numbers.cast_plain(text, ".", whole_first=False) is not None:
        return []
    distinct = numbers.tidy(pc.unique(numbers.without_missing_words(text)).drop_null())
    is_number = pc.or_(numbers.is_number(distinct, "."), numbers.is_number(distinct, ","))
    readings, others = distinct.filter(is_number), distinct.filter(pc.invert(is_number))
    if not len(readings) or not 0 < len(others) <= _MOST_MARKERS:
        return []
    markers = others.to_pylist()
    has_decimals = count(pc.match_substring_regex(readings, "[.,]"))
    if not has_decimals and numbers.is_code(readings) is not None:
        return []
    # Whole numbers beside words may be labels, as in a column of states: 1, 2, OK.
    pattern = _MARKER_AMONG_DECIMALS if has_decimals else _MARKER
    return markers if all(map(pattern.fullmatch, markers)) else []


def _settle_numbers(text: Values, present: int, style: ValueStyle) -> TypedColumn | None:
    """Among readings, a few words are faults. Among whole numbers with no time, they are more likely labels."""
    if not may_hold(text, b".", b",") and numbers.is_code(text) is not None:
        return None
    several_in_one = f"{_LIST}|{_FLAGGED}" if style.usual_decimal == "." else _LIST
    sample = text[: numbers.SAMPLE]
    if may_hold(sample, b",") and count(pc.match_substring_regex(sample, several_in_one)):
        return None
    column = _numbers(text, Known(Type.INTEGER), False, style)
    share = 1 - (0 if column.misfits is None else count(column.misfits)) / present
    are_readings = style.has_time or column.known.type is Type.NUMBER or present < len(text) - text.null_count
    too_long = column.misfits is not None and count(pc.ascii_is_decimal(text.filter(column.misfits)))
    return column if share >= (0.5 if are_readings else 0.8) and not too_long else None


def _numbers(text: Values, known: Known, is_declared: bool, style: ValueStyle) -> TypedColumn:
    whole_first = known.type is Type.INTEGER
    mark = style.decimal or style.shown_decimal or _remembered_mark(text, known)
    sure_mark = mark or ("." if style.usual_decimal == "." or not may_hold(text, b".", b",") else None)
    values = numbers.cast_plain(text, sure_mark, whole_first) if sure_mark else None
    if values is None:
        text = numbers.tidy(numbers.without_missing_words(text))
        values = numbers.cast_plain(text, sure_mark, whole_first) if sure_mark else None
    plain = values
    if values is None:
        mark = style.decimal or numbers.evident_mark(text) or mark or _customary_mark(text, known, style)
        values = numbers.cast_any(text, mark or ".", whole_first)
        if mark and count(pc.and_(pc.match_substring(text, OTHER_MARK[mark]), pc.is_valid(values))):
            known = replace(known, thousands=OTHER_MARK[mark])
    if whole_first and is_declared and values.type != pa.int64():
        values = pc.if_else(numbers.are_whole(values), values, None).cast(pa.int64())
    elif values.type == pa.int64() and not is_declared and (codes := numbers.is_code(text)) is not None:
        values = pc.if_else(codes, None, values)
    known = replace(known, type=type_of(values.type), decimal=mark or known.decimal)
    return TypedColumn(values, known, None if values is plain else _misfits(text, values))


def _remembered_mark(text: Values, known: Known) -> str | None:
    """After 1,5 a value 1.425 may come from a file that was saved otherwise, unless thousands had points before."""
    if known.decimal is None or known.thousands == (other := OTHER_MARK[known.decimal]):
        return known.decimal
    if not may_hold(text, other.encode()):
        return known.decimal
    marked = text.filter(pc.match_substring(text, other))
    return None if count(pc.match_substring_regex(marked, numbers.EITHER_MARK)) else known.decimal


def _customary_mark(text: Values, known: Known, style: ValueStyle) -> str | None:
    """For numbers such as 1,234, which fit both marks. Only a spelling that is usual in such a file is trusted."""
    doubtful = pc.unique(text.filter(pc.match_substring_regex(text, numbers.EITHER_MARK)))
    if not len(doubtful):
        return known.decimal
    usual = style.usual_decimal or "."
    unusual = doubtful.filter(pc.match_substring(doubtful, OTHER_MARK[usual]))
    value = (unusual or doubtful)[0].as_py()
    # Three decimals would be written in every row, or else sometimes fewer. 776 beside 6,718 suggests thousands.
    seems_grouped = count(pc.match_substring_regex(text, r"^-?[1-9]\d{0,2}$")) and (
        usual == "," or len(doubtful) > 4
    )
    if style.usual_decimal == ".":
        if not len(unusual) or seems_grouped or _has_shown_thousands(text, known):
            return usual
    elif usual in value and not seems_grouped and not known.decimal:
        return usual
    whole, fraction = value.replace(",", ".").split(".")
    raise PipedeckError(
        f"{value} could be {whole}{fraction} or about {round(float(f'{whole}.{fraction}'), 2)}.",
        "Set `decimal` to '.' or ',', whichever is the decimal mark.",
    )


def _has_shown_thousands(text: Values, known: Known) -> bool:
    """Whether the column has had decimal points, or whole numbers such as 998 or 1,000,000."""
    if known.type is Type.NUMBER and known.range and known.decimal != ",":
        return True
    had_hundreds = known.range and max(map(abs, known.range)) >= 100 and known.type is Type.INTEGER
    has_hundreds = count(pc.match_substring_regex(text, r"^-?([1-9]\d\d|\d+(,\d{3}){2,})$"))
    return known.decimal == "." or bool(had_hundreds or has_hundreds)


def _times(text: Values, known: Known, style: ValueStyle) -> TypedColumn:
    text = numbers.without_missing_words(text)
    table_order = style.date_order and style.date_order.split()[0]  # One file has one order in any spelling.
    times = read_times(text, None, known.order or table_order)
    if known.type is Type.DATE:
        is_midnight = pc.equal(pc.floor_temporal(times.wall, unit="day"), times.wall)
        values = pc.if_else(is_midnight, times.wall, None).cast(pa.date32())
    else:
        values = instants(times, style.zones, _rows_in_order())
    return TypedColumn(values, replace(known, order=times.order or known.order), _misfits(text, values))


def _rows_in_order() -> Order:
    return Order(lambda rows: [""] * len(rows), {})


def _booleans(text: Values) -> TypedColumn:
    words = pc.utf8_lower(numbers.without_missing_words(text))
    values = pc.if_else(pc.is_in(words, pa.array(_TRUE + _FALSE)), pc.is_in(words, pa.array(_TRUE)), None)
    return TypedColumn(values, Known(Type.BOOLEAN), _misfits(words, values))


def _text(text: Values) -> TypedColumn:
    # macOS writes ü as u and a combining mark, which would make one name two keys.
    return TypedColumn(pc.utf8_normalize(text, "NFC") if may_hold(text, b"\xcc") else text, Known(Type.TEXT))


def _misfits(text: Values, values: Values) -> Values | None:
    if values.null_count == text.null_count:
        return None
    is_unread = pc.and_(pc.is_valid(text), pc.is_null(values))
    if numbers.are_missing_words(text.filter(is_unread)):
        return None
    return pc.and_(is_unread, pc.is_valid(numbers.without_missing_words(text)))
