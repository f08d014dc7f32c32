"""Gives each row of a source its instant, from one column or several."""

import json
import re
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.raw import Values
from core.formats.values.columns import as_text, instants
from core.formats.values.numbers import all_match
from core.formats.values.time_columns import TimePart, counted_time, join_time, parts_named
from core.formats.values.time_parts import Times
from core.formats.values.time_patterns import COUNT_SINCE
from core.formats.values.times import read_times
from core.formats.values.zone_names import ZoneChoice, zone_in
from core.formats.values.zones import WALL, Order
from core.tables.spelling import INSTANT
from core.tables.table import find_column, fold, match_column

JOINED_TIME = "time"
_HALF_OF_DAY = re.compile(r"a\.?m[\W_]*(or )?p\.?m|meridi|^column_\d+$", re.I)
_ORDER_IN_NAME = re.compile(r"(?<![a-z])(dd?|mm?|y{2,4})[-/.:](dd?|mm?)[-/.:](dd?|yy)", re.I)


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
    zone: str | None
    """None if the times state their own."""
    zone_source: str


def bare(name: str) -> str:
    """A time column's name without what changes between a logger's files, such as GMT-04:00."""
    return fold(name.replace(zone_in(name) or "", "").strip("#,()[]_ "))


def time_columns(wanted: Sequence[str], columns: Sequence[str]) -> list[str]:
    def find(name: str) -> str:
        # Beside a column MM, one headed mm is called mm_2.
        if name not in columns and match_column(name, columns) and f"{name}_2" in columns:
            return f"{name}_2"
        same = (column for column in columns if bare(column) == bare(name))
        return match_column(name, columns) or next(same, None) or find_column(name, columns)

    return list(map(find, wanted))


def wall_times(
    data: pa.Table,
    names: Sequence[str],
    time_format: str | None,
    order: str | None,
    units: Mapping[str, str],
    start: str | None,
) -> Times:
    """`order` is the order of dates that is known, and `start` the time from which the file may count."""
    if stated := _ORDER_IN_NAME.search(f"{names[0]} {units.get(names[0])}"):
        order = "".join(letters[0] for letters in stated.groups()).lower()
    joined = None
    if len(names) == 1 and (not time_format or COUNT_SINCE.fullmatch(time_format)):
        joined = counted_time(data[names[0]], time_format or f"{names[0]} {units.get(names[0], '')}", start)
    if "%" not in (time_format or ""):
        names = [*names, *_half_of_day(data, names)]
    joined = joined or join_time({name: data[name] for name in names}, time_format)
    times = read_times(joined.text, joined.time_format, order)
    if joined.added is not None:
        times = replace(times, wall=pc.add(times.wall.cast(pa.int64()), joined.added).cast(WALL))
    return replace(times, elapsed=joined.elapsed, zones=times.zones if joined.zones is None else joined.zones)


def _half_of_day(data: pa.Table, names: Sequence[str]) -> list[str]:
    """A column of AM and PM after the clock belongs to it, whether or not it is named in `time`."""
    last = max(map(data.column_names.index, names))
    following = [name for name in data.column_names[last + 1 : last + 2] if _HALF_OF_DAY.search(name)]
    if not following or not all_match(as_text(data[following[0]]), r"(?i)^[ap]\.?m\.?$"):
        return []
    is_bare_clock = all_match(as_text(data[names[-1]]), r"\d:\d\d$")
    return (
        following
        if is_bare_clock or parts_named(names)[-1] in (TimePart.HOUR, TimePart.MINUTE, TimePart.SECOND)
        else []
    )


def with_zone_column(times: Times, data: pa.Table, names: Sequence[str]) -> Times:
    """A column such as `tz_cd` gives each row's zone, whether or not it is named in `time`."""
    if times.zones is not None or times.absolute is True:
        return times
    likely = [name for name in data.column_names if re.search("tz|zone|offset", name, re.I)]
    found = [name for name in likely if parts_named([name]) == [TimePart.ZONE]]
    if len(found) != 1:
        return times
    # Beside dates with no time of day, it is more likely a fact about a place or a person.
    longest = pc.max(pc.utf8_length(as_text(data[names[0]]))).as_py() or 0
    are_dates = len(names) == 1 and longest <= len("2026-05-14")
    return times if are_dates else replace(times, zones=as_text(data[found[0]]))


def place_in_time(
    times: Times, written: Sequence[Values], zones: ZoneChoice, order: Order | None, time_format: str | None
) -> Timed:
    """`written` has the time's columns as the source gave them, for the reasons."""
    found = instants(times, zones, order)
    if times.elapsed is not None:
        found = pc.add(found.cast(pa.int64()), times.elapsed).cast(INSTANT)
    zone, source = None, "the rows"
    if _has_local_times(times):
        zone, source = zones.settle()
    if not found.null_count:
        return Timed(found, None, zone, source)
    text = pc.utf8_trim_whitespace(
        pc.binary_join_element_wise(*(as_text(w).fill_null("") for w in written), " ")
    )
    advice = f" like {time_format}" if time_format else "; `time_format` may help"
    unplaced = " has no single instant in the zone that it names"
    if zone:
        unplaced = (
            f" has no single instant in {zone}, whose clocks changed then; if the logger's did not, give "
            "`timezone` as an offset"
        )
    is_unread = pc.is_null(times.wall if times.elapsed is None else times.elapsed)
    why = pc.if_else(is_unread, f" is not a time{advice}", unplaced)
    reasons = pc.if_else(pc.equal(text, ""), "it has no time", pc.binary_join_element_wise(text, why, ""))
    return Timed(found, pc.if_else(pc.is_null(found), reasons, None), zone, source)


def _has_local_times(times: Times) -> bool:
    """Whether any time has neither an offset nor a zone of its own."""
    if times.absolute is True:
        return False
    local = pc.and_not(pc.is_valid(times.wall), times.absolute)
    return bool(pc.any(local if times.zones is None else pc.and_(local, pc.is_null(times.zones))).as_py())


def order_of(data: pa.Table, series: Sequence[str], sequencing: Sequencing) -> Order:
    def series_of(rows: Values) -> list[str]:
        columns = [as_text(data[name].take(rows)).to_pylist() for name in series]
        return [json.dumps([column[row] for column in columns]) for row in range(len(rows))]

    start = sequencing.not_before
    return Order(series_of, sequencing.reached, int(start.timestamp()) * 10**6 if start else None)
