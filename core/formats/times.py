"""Reads a column of times. The order of day, month and year is decided from the whole column, never guessed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.formats.numbers import cast_any, count, without_missing_words
from core.formats.raw import Values
from core.formats.time_patterns import COMPACT, EPOCHS, ORDERS, SPELLED, pattern_of
from core.formats.zones import INSTANT, WALL

_MINUTE = 60 * 10**6
_DAY = 1440 * _MINUTE
_MONTHS = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_EXCEL_1970 = 25_569
_UNIX_DIGITS = {9: "unix", 10: "unix", 13: "unix_ms", 16: "unix_us"}

Parts = Mapping[str, Values]


class UnclearTimes(PipedeckError):
    """The column can be read in two ways."""


@dataclass(frozen=True)
class Times:
    wall: Values
    """Without a zone; null where the value is not a time."""
    absolute: Values | bool = False
    """Which of them had an offset of their own, and are now in UTC."""
    order: str | None = None
    """The order of day, month and year, if the column proved it."""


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
    # Sensors share their times, so there is often far less to parse than there are rows.
    coded = pc.dictionary_encode(text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text)
    distinct = without_missing_words(pc.utf8_trim_whitespace(coded.dictionary))
    times = _parse(pc.replace_substring(distinct, "\u202f", " "), time_format, known_order)
    absolute = times.absolute if isinstance(times.absolute, bool) else times.absolute.take(coded.indices)
    return Times(times.wall.take(coded.indices), absolute, times.order)


def _iso(text: Values) -> Times | None:
    for kind in (INSTANT, WALL):
        with suppress(pa.ArrowInvalid):
            text[:20].cast(kind)
            return Times(text.cast(kind).cast(WALL), kind == INSTANT)
    return None


def _parse(text: Values, time_format: str | None, known_order: str | None) -> Times:
    if time_format in EPOCHS:
        return _counted(text, time_format)
    if time_format and "%" in time_format:
        return _assemble(_parts(text, pattern_of(time_format)))
    spelled = _parts(text, SPELLED)
    found = len(text) - spelled["first"].null_count
    if found * 2 >= len(text) - text.null_count:
        return _in_best_order(text, spelled, time_format, known_order)
    compact = _assemble(_parts(text, COMPACT))
    if (len(text) - compact.wall.null_count) * 2 > len(text) - text.null_count:
        return compact
    digits = pc.binary_length(_parts(text, r"^(?P<whole>[1-9]\d+)(?:[.,]\d*)?$")["whole"])
    usual = pc.mode(digits)
    if len(usual) and (unit := _UNIX_DIGITS.get(usual[0]["mode"].as_py())):
        near = pc.less_equal(pc.abs(pc.subtract(digits, usual[0]["mode"])), 1)
        return _counted(pc.if_else(near, text, None), unit)
    return _in_best_order(text, spelled, time_format, known_order)


def _counted(text: Values, unit: str) -> Times:
    numbers = cast_any(pc.replace_substring(text, ",", "."), ".", whole_first=False)
    if unit == "excel":  # A day's fraction is only good to the millisecond.
        micros = pc.round(pc.multiply(pc.subtract(numbers, _EXCEL_1970), float(EPOCHS[unit])), -3)
    else:
        micros = pc.round(pc.multiply(numbers, float(EPOCHS[unit])))
    in_range = pc.less(pc.abs(micros), 3e16)
    return Times(pc.if_else(in_range, micros, None).cast(pa.int64(), safe=False).cast(WALL), unit != "excel")


def _parts(text: Values, pattern: str) -> dict[str, Values]:
    found = pc.extract_regex(text, pattern)
    return {field.name: pc.struct_field(found, field.name) for field in found.type}


def _in_best_order(text: Values, parts: Parts, time_format: str | None, known_order: str | None) -> Times:
    orders = ["ymd"] if time_format == "iso" else [time_format] if time_format else ORDERS
    readings = {order: _assemble(_ordered(parts, order)) for order in orders}
    fewest = min(times.wall.null_count for times in readings.values())
    best = {order: times for order, times in readings.items() if times.wall.null_count == fewest}
    if len(readings) > 1:
        _refuse_mixed_orders(text, readings, known_order)
    first = next(iter(best.values()))
    if all(times.wall.equals(first.wall) for times in best.values()):
        is_proof = len(best) == 1 and not time_format and fewest < len(text)
        return replace(first, order=next(iter(best)) if is_proof else None)
    order = known_order if known_order in best else _likeliest(best, parts)
    if order is None:
        raise _two_readings(text, best)
    return replace(best[order], order=order)


def _ordered(parts: Parts, order: str) -> Parts:
    """A date that starts with four digits, or has its month's name, is the same in any order."""
    first, second, third = parts["first"], parts["second"], parts["third"]
    year_first = pc.match_substring_regex(first, r"^\d{4}")
    month_first = pc.utf8_is_alpha(first)
    if order == "ymd":
        is_short = pc.and_(pc.equal(pc.binary_length(first), 2), pc.equal(pc.binary_length(third), 2))
        year_first = pc.or_(year_first, is_short)
        third = pc.if_else(pc.or_(pc.or_(year_first, month_first), pc.utf8_is_alpha(second)), third, None)
    elif order == "mdy":
        month_first = pc.and_not(pc.invert(pc.utf8_is_alpha(second)), year_first)
    date = {
        "Y": pc.if_else(year_first, first, third),
        "m": pc.if_else(month_first, first, second),
        "d": pc.if_else(year_first, third, pc.if_else(month_first, second, first)),
    }
    return {**parts, **date}


def _refuse_mixed_orders(text: Values, readings: Mapping[str, Times], known_order: str | None) -> None:
    """One odd date is a reject. Several mean that the dates which fit both orders cannot be trusted."""
    valid = {order: pc.is_valid(readings[order].wall) for order in ("dmy", "mdy")}
    only = {"dmy": pc.and_not(valid["dmy"], valid["mdy"]), "mdy": pc.and_not(valid["mdy"], valid["dmy"])}
    counts = {order: count(mask) for order, mask in only.items()}
    if readings["ymd"].wall.null_count < min(readings[order].wall.null_count for order in valid):
        return
    contradicts = any(counts[order] for order in counts if known_order in counts and order != known_order)
    if (
        min(counts.values()) > 1
        or counts["dmy"] == counts["mdy"] > 0
        or (contradicts and not counts[known_order or ""])
    ):
        day, month = (
            text.filter(only[order])[0].as_py() if counts[order] else "earlier ones" for order in only
        )
        raise UnclearTimes(
            f"Some dates have the day first ({day}) and some the month ({month}).",
            "Read each kind of file in a step of its own, with `time_format` set to dmy or mdy.",
        )


def _likeliest(readings: Mapping[str, Times], parts: Parts) -> str | None:
    """Only strong signs count: the way that dates with points are written, and a log that runs through midnight."""
    days = {order: sorted(set(_days(times.wall))) for order, times in readings.items()}
    spans = {order: found[-1] - found[0] for order, found in days.items()}
    if spans.get("ymd", 0) > 20 * min(spans.values()):
        del days["ymd"]
    if "dmy" in days and (
        pc.all(pc.equal(parts["gap"], ".")).as_py() or pc.all(pc.utf8_is_alpha(parts["second"])).as_py()
    ):
        return "dmy"
    if len(days) == 1:
        return next(iter(days))
    daily = [
        order
        for order, found in days.items()
        if len(found) > 1 and all(b - a < 27 for a, b in pairwise(found))
    ]
    wall = next(iter(readings.values())).wall
    is_log = len(wall) - wall.null_count >= 2 * len(next(iter(days.values())))
    return daily[0] if len(daily) == 1 and is_log else None


def _days(wall: Values) -> list[int]:
    return list(pc.unique(pc.divide(pc.drop_null(wall).cast(pa.int64()), _DAY)).to_pylist())


def _two_readings(text: Values, readings: Mapping[str, Times]) -> UnclearTimes:
    first, *others = (times.wall for times in readings.values())
    row = max(pc.index(pc.not_equal(first, other), True).as_py() for other in others)
    dates = {order: times.wall[row].as_py() for order, times in readings.items()}
    shown = {order: f"{date.day} {date:%B %Y}" for order, date in dates.items() if date}
    return UnclearTimes(
        f"{text[row].as_py()} could be {' or '.join(shown.values())}.",
        "Set `time_format` to " + " or ".join(f"{order} for {date}" for order, date in shown.items()) + ".",
    )


def _assemble(parts: Parts) -> Times:
    hours, minutes, seconds = (_number(parts, name) for name in "HMS")
    if "p" in parts:
        noon = pc.add(
            pc.if_else(pc.equal(hours, 12), 0, hours),
            pc.if_else(pc.equal(pc.utf8_lower(parts["p"]), "p"), 12, 0),
        )
        hours = pc.if_else(pc.or_(pc.equal(parts["p"], ""), pc.greater(hours, 12)), hours, noon)
    clock = pc.add(pc.multiply(pc.add(pc.multiply(hours, 60), minutes), _MINUTE), pc.multiply(seconds, 10**6))
    # Loggers write the end of a day as 24:00.
    is_valid = pc.and_(pc.less_equal(clock, _DAY), pc.and_(pc.less(minutes, 60), pc.less_equal(seconds, 60)))
    if "f" in parts:
        clock = pc.add(
            clock, pc.utf8_slice_codeunits(pc.utf8_rpad(parts["f"], 6, "0"), 0, 6).cast(pa.int64())
        )
    micros = pc.if_else(is_valid, pc.add(_midnight(parts), clock), None)
    if "z" not in parts or not count(has_offset := pc.not_equal(parts["z"], "")):
        return Times(micros.cast(WALL))
    offset = _parts(parts["z"], r"(?:(?P<sign>[+-])(?P<H>\d\d??):?(?P<M>\d\d)?)?$")
    shift = pc.multiply(pc.add(pc.multiply(_number(offset, "H"), 60), _number(offset, "M")), _MINUTE)
    shift = pc.if_else(pc.equal(offset["sign"], "-"), pc.negate(shift), shift)
    return Times(pc.subtract(micros, shift).cast(WALL), has_offset)


def _number(parts: Parts, name: str) -> Values:
    return pc.utf8_lpad(parts[name], 1, "0").cast(pa.int64()) if name in parts else pa.scalar(0)


def _midnight(parts: Parts) -> Values:
    lengths = pc.binary_length(parts["Y"])
    is_year = pc.and_(pc.utf8_is_digit(parts["Y"]), pc.or_(pc.equal(lengths, 2), pc.equal(lengths, 4)))
    century = pc.if_else(pc.equal(lengths, 4), "", pc.if_else(pc.less(parts["Y"], "69"), "20", "19"))
    year = pc.if_else(is_year, pc.binary_join_element_wise(century, parts["Y"], ""), None)
    month = parts.get("m", "1")
    if "m" in parts and count(is_named := pc.utf8_is_alpha(month)):
        named = pc.add(pc.index_in(pc.utf8_lower(pc.utf8_slice_codeunits(month, 0, 3)), _MONTHS), 1)
        month = pc.if_else(is_named, named.cast(pa.string()), month)
    dates = pc.dictionary_encode(pc.binary_join_element_wise(year, month, parts.get("d", "1"), "-"))
    midnights = pc.strptime(dates.dictionary, "%Y-%m-%d", "us", error_is_null=True).cast(pa.int64())
    midnight = midnights.take(dates.indices)
    if "j" in parts:
        day = _number(parts, "j")
        in_year = pc.and_(pc.greater(day, 0), pc.less(day, 367))
        return pc.if_else(in_year, pc.add(midnight, pc.multiply(pc.subtract(day, 1), _DAY)), None)
    return midnight
