"""Joins a time that is spread over several columns, or counted from a start."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY
from core.formats.raw import Values
from core.formats.values.columns import as_text
from core.formats.values.numbers import cast_count
from core.formats.values.time_patterns import COUNT_SINCE, microseconds_in
from core.formats.values.zone_names import UnclearTimes, zone_in


class TimePart(Enum):
    YEAR = auto()
    MONTH = auto()
    DAY = auto()
    DAY_OF_YEAR = auto()
    HOUR = auto()
    MINUTE = auto()
    SECOND = auto()
    FRACTION = auto()
    ZONE = auto()


_NAMES = {
    TimePart.YEAR: "y+|year|yr|jahr|jaar|ann[ée]e|a[nñ]n?o|år|vuosi|rok",
    TimePart.MONTH: "mm?|mo|mon|month|monat|maand|mois|m[eê]se?|må(nad|ned)|kuukausi|miesiąc",
    TimePart.DAY: "dd?|dy|day|tag|dag|jour|d[ií]a|giorno|päivä|dzień",
    TimePart.DAY_OF_YEAR: "doy|ddd|jday|yday|day ?of ?(the )?year|julian ?day",
    TimePart.HOUR: r"hh?|hr|hours?( (end|begin|start)\w*)?|stunde|uur|heure|h?ora",
    TimePart.MINUTE: "mn|mi|min|minutes?|minuto|minute of (the )?day",
    TimePart.SECOND: "ss?|secs?|seconds?|sekunde|second of (the )?day",
    TimePart.FRACTION: "(10+ ?)?(ms|msecs?|millis(ec(ond)?s?)?|[uµμ]s|microsec(ond)?s?|ns|nanosec(ond)?s?)",
    TimePart.ZONE: "tz( cd| code)?|time ?zone( code| name| offset)?|zeitzone|(utc|gmt) ?offset",
}
_CLOCK_PARTS = {TimePart.HOUR: (3600, 24), TimePart.MINUTE: (60, 60), TimePart.SECOND: (1, 60)}
"""The seconds in one of each, and how many there are at most."""
_HOUR_AND_MINUTE = re.compile(r"hh.?mm|hrmn|hour.?min", re.I)
_DURATION = re.compile(r"\b(ms|milliseconds?|s|secs?|seconds?|min|minutes?|h|hrs?|hours?|days?)\b", re.I)
_MOST_DATE_PARTS = 3
_LEAST_UNIX_TIME = 10**8


@dataclass(frozen=True)
class Joined:
    text: Values
    time_format: str | None
    added: Values | None = None
    """Microseconds to add to the time on the wall. Null where a part is not a usable number."""
    elapsed: Values | None = None
    """Microseconds to add to the instant."""
    zones: Values | None = None


def parts_named(names: Sequence[str]) -> list[TimePart | None]:
    """What each heading calls its column. `mm` is the minute once a month or an hour has gone before."""
    parts: list[TimePart | None] = []
    for name in names:
        word = re.sub(r"\(.*\)|\[.*\]|_\d$", "", name).replace("_", " ").strip("# ").lower()
        words = [word, word.replace((zone_in(name) or "").lower(), "").strip()]
        fitting = (part for part, pattern in _NAMES.items() for each in words if re.fullmatch(pattern, each))
        part = next(fitting, None)
        if is_share_of_second(name):
            part = TimePart.FRACTION
        if word in ("m", "mm") and {TimePart.MONTH, TimePart.HOUR} & set(parts):
            part = TimePart.MINUTE
        parts.append(part)
    return parts


def is_share_of_second(name: str) -> bool:
    """Whether a heading such as `Fract. Sec` stands over values from 0 to 1."""
    return bool(re.search(r"frac\w*\W+(of (a )?)?sec", name, re.I))


def join_time(columns: Mapping[str, Values], time_format: str | None) -> Joined:
    if len(columns) == 1:
        return Joined(next(iter(columns.values())), time_format)
    texts = {name: as_text(values) for name, values in columns.items()}
    named = {part: name for name, part in zip(texts, parts_named(list(texts)), strict=True) if part}
    pattern = time_format if time_format and "%" in time_format else ""
    zones = (
        texts.pop(named[TimePart.ZONE]) if TimePart.ZONE in named and "%z" not in pattern.lower() else None
    )
    if pattern:
        if fraction := named.get(TimePart.FRACTION):
            texts[fraction] = pc.utf8_lpad(texts[fraction], _fraction_digits(fraction), "0")
        return Joined(_side_by_side(texts, pattern), pattern, zones=zones)
    added = []
    if fraction := named.get(TimePart.FRACTION):
        scale = 10 ** _fraction_digits(fraction)
        added.append(_micros(texts.pop(fraction), 10**6 / scale, 0, scale * (1 - 1e-9)))
    if not time_format and TimePart.YEAR in named and named.keys() & {TimePart.MONTH, TimePart.DAY_OF_YEAR}:
        date, days = _named_date(texts, named)
        texts, time_format = {"date": date} | texts, "ymd"
        added += days
    added += _named_clock(texts, named)
    total = reduce(pc.add, added) if added else None
    return Joined(_side_by_side(texts, ""), time_format, total, zones=zones)


def _named_date(texts: dict[str, Values], named: Mapping[TimePart, str]) -> tuple[Values, list[Values]]:
    """Take the date's columns out of `texts`. A day of the year is given as time to add to 1 January."""
    year, month, day, day_of_year = (
        texts.pop(named[part]) if part in named else None
        for part in (TimePart.YEAR, TimePart.MONTH, TimePart.DAY, TimePart.DAY_OF_YEAR)
    )
    if day is None and day_of_year is not None:
        days = pc.subtract(_micros(day_of_year, DAY, 1, 367), DAY)
        return pc.binary_join_element_wise(year, "01-01", "-"), [days]
    padded = ("01" if part is None else pc.utf8_lpad(part, 2, "0") for part in (year, month, day))
    return pc.binary_join_element_wise(*padded, "-"), []


def _named_clock(texts: dict[str, Values], named: Mapping[TimePart, str]) -> list[Values]:
    """Take hours, minutes and seconds out of `texts`. The first of them counts from midnight."""
    clock = {part: named[part] for part in _CLOCK_PARTS if named.get(part) in texts}
    if len(clock) != len(texts) - 1 or any(_has_colon(texts[name]) for name in clock.values()):
        return []
    if TimePart.HOUR in clock and not 0 <= _median(texts[clock[TimePart.HOUR]]) <= 24:
        return []  # A column called Hour often holds hhmm, or 1000 UTC.
    added: list[Values] = []
    for part, name in clock.items():
        seconds, most = _CLOCK_PARTS[part]
        added.append(_micros(texts.pop(name), seconds * 10**6, 0, most if added else 86_400 / seconds))
    return added


def _side_by_side(texts: Mapping[str, Values], pattern: str) -> Values:
    names, parts = list(texts), list(texts.values())
    if len(parts) > 1:  # A sheet may keep a date as a time at midnight.
        parts[0] = pc.replace_substring_regex(parts[0], r"[T ]00:00:00(\.0+)?Z?$", "")
    for index, text in enumerate(parts[1:], 1):
        if pc.all(pc.utf8_is_digit(text)).as_py() and not pattern.endswith("%f"):
            is_clock = index == len(parts) - 1 and len(parts) <= _MOST_DATE_PARTS + 1
            parts[index] = pc.utf8_lpad(text, _clock_width(text, names, pattern) if is_clock else 2, "0")
    return pc.binary_join_element_wise(*parts, " ")


def _clock_width(text: Values, names: Sequence[str], pattern: str) -> int:
    """Loggers drop leading zeros, so that a column of hhmm holds 10 for 00:10."""
    if pattern:
        return next((width for digits, width in (("%H%M%S", 6), ("%H%M", 4)) if digits in pattern), 2)
    longest = int(pc.max(pc.binary_length(text)).as_py())
    if longest > 4 or "ss" in names[-1].lower():
        return 6
    if longest > 2 or _HOUR_AND_MINUTE.search(names[-1]):
        return 4
    if len(names) == _MOST_DATE_PARTS or parts_named(names)[-1] is TimePart.HOUR:
        return 2
    raise UnclearTimes(
        f"{text[0]} could be an hour, or the minutes after midnight.",
        "Set `time_format` to a pattern that ends in %H or in %H%M, such as '%Y-%m-%d %H%M'.",
    )


def counted_time(values: Values, description: str, start: str | None) -> Joined | None:
    """A column of counts, if its description says `seconds since 2026-05-14` or the file gives a start."""
    since, duration = COUNT_SINCE.search(description), _DURATION.search(description.replace("_", " "))
    if since:
        unit, start = since["unit"], since["start"].strip()
    elif start and duration and 0 <= _median(as_text(values)) < _LEAST_UNIX_TIME:
        unit, start = duration[1], re.sub(r" \[.*", "", start).replace("\t", " ")
    else:
        return None
    if re.fullmatch(r"1970-0?1-0?1([ T][0:.]+)?", start):
        start = "1970-01-01T00:00:00Z"
    elapsed = _micros(as_text(values), microseconds_in(unit), -1e17, 1e17)
    return Joined(pa.repeat(start, len(values)), None, elapsed=elapsed)


def _fraction_digits(name: str) -> int:
    """3 for `ms`, and 1 for `100 ms`."""
    if is_share_of_second(name):
        return 0
    word = name.lower().lstrip("10 ")
    digits = 3
    if word.startswith("n"):
        digits = 9
    elif word.startswith(("u", "µ", "μ", "micro")):
        digits = 6
    return digits - name.count("0")


def _median(text: Values) -> float:
    """-1 if the column holds no numbers."""
    median = pc.approximate_median(cast_count(text[:1000])).as_py()
    return -1 if median is None else float(median)


def _has_colon(text: Values) -> bool:
    return bool(pc.any(pc.match_substring(text[:1000], ":")).as_py())


def _micros(text: Values, unit: float, least: float, most: float) -> Values:
    numbers = cast_count(text)
    micros = pc.round(pc.multiply(numbers, float(unit)))
    fits = pc.and_(pc.greater_equal(numbers, least), pc.less_equal(numbers, most))
    return pc.if_else(pc.and_(fits, pc.less(pc.abs(micros), 1e17)), micros, None).cast(pa.int64(), safe=False)
