"""Gives each row of a source its instant, from one column or several."""

import json
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.table import find_column, fold, match_column
from core.errors import PipedeckError
from core.formats.columns import as_text, instants
from core.formats.raw import Values
from core.formats.times import read_times
from core.formats.zones import ZONE_IN_NAME, Order, stated_offset
from core.steps.sources.settings import TypeSettings

JOINED_TIME = "time"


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
    zone: str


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
    written = data[names[0]] if len(names) == 1 else _joined([data[name] for name in names])
    zone = next(filter(None, map(stated_offset, names)), zone)
    try:
        times = read_times(written, settings.time_format, order)
    except PipedeckError as error:
        raise PipedeckError(f"In {' and '.join(names)}, {error.message}", error.hint) from error
    found = instants(times, zone, sequencing and _order(data, settings.series, sequencing))
    if not found.null_count:
        return Timed(found, None, times.order, zone)
    text = pc.fill_null(as_text(written), "")
    why = pc.if_else(
        pc.is_null(times.wall),
        f" is not a time{f' like {settings.time_format}' if settings.time_format else '; `time_format` may help'}",
        f" has no single instant in {zone}, whose clocks changed then; if the logger's did not, give `timezone` "
        "as an offset",
    )
    reasons = pc.if_else(pc.equal(text, ""), "it has no time", pc.binary_join_element_wise(text, why, ""))
    return Timed(found, pc.if_else(pc.is_null(found), reasons, None), times.order, zone)


def _joined(parts: Sequence[Values]) -> Values:
    """Loggers drop leading zeros, so that a column of hhmm holds 30 for 00:30."""
    texts = [as_text(part) for part in parts]
    if len(texts) == 2:  # A sheet may keep a date as a time at midnight.
        texts[0] = pc.replace_substring_regex(texts[0], r"[T ]00:00:00(\.0+)?Z?$", "")
    for index, text in enumerate(texts[1:], 1):
        if pc.all(pc.utf8_is_digit(text)).as_py():
            longest = pc.max(pc.binary_length(text)).as_py()
            is_clock = index == len(texts) - 1 and longest > 2
            texts[index] = pc.utf8_lpad(text, longest + longest % 2 if is_clock else 2, "0")
    return pc.binary_join_element_wise(*texts, " ")


def _order(data: pa.Table, series: Sequence[str], sequencing: Sequencing) -> Order:
    def series_of(rows: Values) -> list[str]:
        columns = [
            as_text(data[find_column(name, data.column_names)].take(rows)).to_pylist() for name in series
        ]
        return [json.dumps([column[row] for column in columns]) for row in range(len(rows))]

    start = sequencing.not_before
    return Order(series_of, sequencing.reached, int(start.timestamp()) * 10**6 if start else None)
