"""Gives each row of a source its instant, from one column or several."""

import json
import re
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError
from core.formats.raw import Values
from core.formats.values.columns import as_text, instants
from core.formats.values.times import read_times
from core.formats.values.zones import ZONE_IN_NAME, Order, prevailing_zone, stated_offset
from core.intake.settings import TypeSettings
from core.tables.table import find_column, fold, match_column

JOINED_TIME = "time"
_MOST_DATE_PARTS = 3
_ORDER_IN_NAME = re.compile(r"\b(dd?|mm?|yy)[-/.](dd?|mm?)[-/.](dd?|yy)", re.I)
_HOUR = re.compile(r"(hh?|hr|hours?|hora|heure|stunde|uur|ora)\b", re.I)
_HOUR_AND_MINUTE = re.compile(r"hh.?mm|hrmn|hour.?min", re.I)


@dataclass(frozen=True)
class Sequencing:
    """What is known of the rows before these, for the hour that occurs twice."""

    reached: MutableMapping[str, int]
    not_before: datetime | None = None


@dataclass(frozen=True)
class Timed:
    instants: Values
    reasons: Values | None
    """Why a row has no usable time; null for the others."""
    date_order: str | None
    zone: str | None
    """None if every time states its own offset."""


def bare(name: str) -> str:
    """A time column's name without what changes between a logger's files, such as GMT-04:00."""
    return fold(ZONE_IN_NAME.sub("", name).strip("#,()[]_ "))


def time_columns(wanted: Sequence[str], columns: Sequence[str]) -> list[str]:
    by_bare_name = {bare(column): column for column in reversed(columns)}
    return [
        match_column(name, columns) or by_bare_name.get(bare(name)) or find_column(name, columns)
        for name in wanted
    ]


def read_instants(
    data: pa.Table, settings: TypeSettings, zone: str, order: str | None, sequencing: Sequencing | None
) -> Timed:
    """`zone` is for times whose heading states no offset, and `order` is the order of dates that is known."""
    names = time_columns(settings.time, data.column_names)
    if offset := next(filter(None, map(stated_offset, names)), None):
        zone = prevailing_zone(offset, settings.timezone, zone)
    if stated := _ORDER_IN_NAME.search(names[0]):
        order = "".join(letters[0] for letters in stated.groups()).lower()
    try:
        written = data[names[0]] if len(names) == 1 else _joined(data, names, settings.time_format)
        times = read_times(written, settings.time_format, order)
        found = instants(times, zone, _order(data, settings.series, sequencing) if sequencing else None)
    except PipedeckError as error:
        raise PipedeckError(f"In {' and '.join(names)}, {error.message}", error.hint) from error
    used_zone = None if times.absolute is True else zone
    if not found.null_count:
        return Timed(found, None, times.order, used_zone)
    text = pc.fill_null(as_text(written), "")
    why = pc.if_else(
        pc.is_null(times.wall),
        f" is not a time{f' like {settings.time_format}' if settings.time_format else '; `time_format` may help'}",
        f" has no single instant in {zone}, whose clocks changed then; if the logger's did not, give `timezone` "
        "as an offset",
    )
    reasons = pc.if_else(pc.equal(text, ""), "it has no time", pc.binary_join_element_wise(text, why, ""))
    return Timed(found, pc.if_else(pc.is_null(found), reasons, None), times.order, used_zone)


def _joined(data: pa.Table, names: Sequence[str], time_format: str | None) -> Values:
    texts = [as_text(data[name]) for name in names]
    if len(texts) == 2:  # A sheet may keep a date as a time at midnight.
        texts[0] = pc.replace_substring_regex(texts[0], r"[T ]00:00:00(\.0+)?Z?$", "")
    for index, text in enumerate(texts[1:], 1):
        if pc.all(pc.utf8_is_digit(text)).as_py():
            is_clock = index == len(texts) - 1 and len(texts) <= _MOST_DATE_PARTS + 1
            width = _clock_width(text, names, time_format) if is_clock else 2
            texts[index] = pc.utf8_lpad(text, width, "0")
    return pc.binary_join_element_wise(*texts, " ")


def _clock_width(text: Values, names: Sequence[str], time_format: str | None) -> int:
    """Loggers drop leading zeros, so that a column of hhmm holds 10 for 00:10."""
    if time_format and "%" in time_format:
        return 6 if "%H%M%S" in time_format else 4 if "%H%M" in time_format else 2
    longest = int(pc.max(pc.binary_length(text)).as_py())
    if longest > 4 or "ss" in names[-1].lower():
        return 6
    if longest > 2 or _HOUR_AND_MINUTE.search(names[-1]):
        return 4
    if len(names) == _MOST_DATE_PARTS or _HOUR.match(names[-1]):
        return 2
    raise PipedeckError(
        f"{text[0]} could be an hour, or the minutes after midnight.",
        "Set `time_format` to a pattern that ends in %H or in %H%M, such as '%Y-%m-%d %H%M'.",
    )


def _order(data: pa.Table, series: Sequence[str], sequencing: Sequencing) -> Order:
    def series_of(rows: Values) -> list[str]:
        columns = [
            as_text(data[find_column(name, data.column_names)].take(rows)).to_pylist() for name in series
        ]
        return [json.dumps([column[row] for column in columns]) for row in range(len(rows))]

    start = sequencing.not_before
    return Order(series_of, sequencing.reached, int(start.timestamp()) * 10**6 if start else None)
