"""Reads a column of times, however they are spelled."""

import re
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.raw import Values
from core.formats.values.date_order import Clues, in_best_order
from core.formats.values.numbers import cast_count, without_missing_words
from core.formats.values.time_parts import Times, assemble, parts_of
from core.formats.values.time_patterns import (
    COMPACT,
    EPOCHS,
    ORDERS,
    RESPELLINGS,
    SPELLED,
    WALL_EPOCHS,
    pattern_of,
)
from core.formats.values.zone_names import UnclearTimes
from core.formats.values.zones import WALL
from core.tables.arrays import contiguous
from core.tables.spelling import INSTANT

_SAMPLE = 10_000
_EXCEL_1970 = 25_569
_UNIX_DIGITS = {9: "unix", 10: "unix", 13: "unix_ms", 16: "unix_us", 19: "unix_ns"}
_DATE_AND_CLOCK = re.compile(r"(\d\d\D\d\d\D\d{4}|\d{4}\D\d\d\D\d\d) \d\d:")


def read_times(values: Values, time_format: str | None, known_order: str | None) -> Times:
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        is_absolute = bool(getattr(values.type, "tz", None))
        return Times(values.cast(INSTANT if is_absolute else WALL, safe=False).cast(WALL), is_absolute)
    if pa.types.is_nested(values.type):
        return Times(pa.nulls(len(values), WALL))
    if pa.types.is_floating(values.type):
        values = values.cast(pa.decimal128(38, 9), safe=False)  # As text, a large float has an exponent.
        values = pc.replace_substring_regex(values.cast(pa.string()), r"\.0+$", "")
    text = values.cast(pa.string())
    if time_format in (None, "iso", "ymd") and (times := _iso(text)):
        return times
    if time_format in (None, *ORDERS) and (clocks := _clocks(text)):
        dates = _each_once(pc.utf8_slice_codeunits(text, 0, 10), text, time_format, known_order)
        wall = pc.add(dates.wall.cast(pa.int64()), clocks.wall.cast(pa.int64()))
        return Times(wall.cast(WALL), clocks.absolute, dates.order)
    return _each_once(text, text, time_format, known_order)


def _clocks(text: Values) -> Times | None:
    """The times of day, if each follows a date of ten characters. Arrow reads them many times faster than a pattern."""
    if not (len(text) and _DATE_AND_CLOCK.match(text[0].as_py() or "")):
        return None
    is_bare = pc.any(pc.less(pc.binary_length(text), 16)).as_py()
    return None if is_bare else _iso(pc.binary_replace_slice(text, 0, 10, "1970-01-01"))


def _each_once(text: Values, whole: Values, time_format: str | None, known_order: str | None) -> Times:
    """Rows share their times or their dates, so there is often far less to parse than there are rows."""
    coded = pc.dictionary_encode(contiguous(text))
    distinct = without_missing_words(pc.utf8_trim_whitespace(coded.dictionary))
    clues = Clues.of(whole[:_SAMPLE], known_order)
    times = _parse(pc.replace_substring(distinct, "\u202f", " "), time_format, clues)
    zones = None if times.zones is None else times.zones.take(coded.indices)
    absolute = times.absolute if isinstance(times.absolute, bool) else times.absolute.take(coded.indices)
    return replace(times, wall=times.wall.take(coded.indices), absolute=absolute, zones=zones)


def _iso(text: Values) -> Times | None:
    for kind in (INSTANT, WALL):
        with suppress(pa.ArrowInvalid):
            text[:20].cast(kind)
            return Times(text.cast(kind).cast(WALL), kind == INSTANT)
    return None


def _parse(text: Values, time_format: str | None, clues: Clues) -> Times:
    if time_format in EPOCHS | WALL_EPOCHS:
        return _counted(text, time_format)
    if time_format and "%" in time_format:
        return assemble(parts_of(text, pattern_of(time_format)))
    for pattern, replacement in RESPELLINGS.items():
        if any(re.match(pattern, value or "") for value in text[:5].to_pylist()):
            text = pc.utf8_rtrim_whitespace(pc.replace_substring_regex(text, pattern, replacement))
    spelled = parts_of(text, SPELLED)
    found = len(text) - spelled["first"].null_count
    if found * 2 >= len(text) - text.null_count:
        return in_best_order(text, spelled, time_format, clues)
    compact = assemble(parts_of(text, COMPACT))
    if (len(text) - compact.wall.null_count) * 2 > len(text) - text.null_count:
        return compact
    digits = pc.binary_length(parts_of(text, r"^(?P<whole>[1-9]\d+)(?:[.,]\d*)?$")["whole"])
    usual = pc.mode(digits)
    if len(usual) and usual[0]["mode"].as_py() == 5:
        raise UnclearTimes(
            f"{pc.drop_null(text)[0]} is a number, which may count a spreadsheet's days.",
            "If so, set `time_format` to excel.",
        )
    if len(usual) and (unit := _UNIX_DIGITS.get(usual[0]["mode"].as_py())):
        near = pc.less_equal(pc.abs(pc.subtract(digits, usual[0]["mode"])), 1)
        return _counted(pc.if_else(near, text, None), unit)
    return in_best_order(text, spelled, time_format, clues)


def _counted(text: Values, unit: str) -> Times:
    numbers = cast_count(text)
    size = float((EPOCHS | WALL_EPOCHS)[unit])
    if unit == "excel":  # A day's fraction is only good to the millisecond.
        micros = pc.round(pc.multiply(pc.subtract(numbers, _EXCEL_1970), size), -3)
    else:
        micros = pc.round(pc.multiply(numbers, size))
    in_range = pc.less(pc.abs(micros), 3e16)
    wall = pc.if_else(in_range, micros, None).cast(pa.int64(), safe=False).cast(WALL)
    return Times(wall, unit in EPOCHS, is_unix=unit in EPOCHS)
