"""What a file's rows suggest for the settings that only its user can confirm."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.grid.cells import MOMENT, TIME_WORD, kinds_of
from core.formats.values.columns import as_text
from core.formats.values.date_order import UnclearTimes
from core.formats.values.numbers import count
from core.formats.values.times import read_times

_SAMPLE = 200
_PARTS = (
    "y+|year|yr|jahr",
    "mm?|mo|mon|month|monat",
    "dd?|dy|day|tag",
    "hh?|hr|hour|hhmm|stunde",
    "mm|mn|mi|min|minute",
)
_SIDE_TIME = re.compile(r"modif|updat|creat|receiv|insert|download|elapsed", re.I)
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]\.?m\.?)?", re.I)
_SENTINELS = [
    sign * (10.0**digits - 1) for digits in range(3, 8) for sign in (-1, 1) if (sign, digits) != (1, 3)
]
_SENTINELS += [
    -99.0,
    -99.9,
    -99.99,
    -999.9,
    -999.99,
    -999.25,
    -9999.9,
    999.9,
    9999.9,
    -6999.0,
    -7999.0,
    -32768.0,
]


def likely_time(raw: pa.Table) -> list[str]:
    """The column that holds the time, or the columns that spell it. Empty if there seems to be none."""
    candidates = list(_time_candidates(raw.slice(0, _SAMPLE)))
    return max(candidates, key=lambda names: (not _SIDE_TIME.search(names[0]), len(names)), default=[])


def _time_candidates(raw: pa.Table) -> Iterator[list[str]]:
    names = [field.name for field in raw.schema if not pa.types.is_nested(field.type)]
    firsts = {name: "".join(as_text(pc.drop_null(raw[name])[:1]).to_pylist()) for name in names}
    clocks = [name for name in names if _CLOCK.fullmatch(firsts[name])]
    for index, name in enumerate(names):
        if len(parts := _named_parts(names[index:])) >= 3:
            yield parts
        elif (TIME_WORD.search(name) or kinds_of([firsts[name]]) == MOMENT) and _holds_times(raw[name]):
            is_date = ":" not in firsts[name].removesuffix("T00:00:00") and len(firsts[name]) in (
                *range(6, 13),
                19,
            )
            yield [name, *clocks[:1]] if is_date else [name]


def _named_parts(names: list[str]) -> list[str]:
    parts = []
    for pattern, name in zip(_PARTS, names, strict=False):
        if not re.fullmatch(pattern, name.strip("#"), re.I):
            break
        parts.append(name)
    return parts


def _holds_times(values: pa.ChunkedArray) -> bool:
    try:
        return bool(read_times(values, None, None).wall.null_count * 2 < len(values))
    except UnclearTimes:
        return True


def likely_series(data: pa.Table, time: str) -> list[str] | None:
    """The columns that, with the time, tell the rows apart. None if no one or two columns of names do."""
    labels = [field.name for field in data.schema if field.type == pa.string()]
    labels += [field.name for field in data.schema if pa.types.is_integer(field.type)]
    few = [
        name for name in labels if not data[name].null_count and len(data[name].unique()) * 2 <= len(data)
    ][:8]
    pairs = [[first, second] for index, first in enumerate(few) for second in few[index + 1 :]]
    for series in ([], *([name] for name in few), *pairs):
        if data.group_by([*series, time]).aggregate([]).num_rows == data.num_rows:
            return series
    return None


def likely_missing(data: pa.Table) -> dict[float, list[str]]:
    """Numbers that loggers write for no reading, with the columns in which each is the highest or lowest value."""
    found: dict[float, list[str]] = {}
    for field in data.schema:
        if pa.types.is_integer(field.type) or pa.types.is_floating(field.type):
            for end in set(pc.min_max(data[field.name]).as_py().values()) & set(_SENTINELS):
                is_neighboured = count(pc.equal(pc.abs(pc.subtract(data[field.name], end)), 1))
                if not is_neighboured:
                    found.setdefault(end, []).append(field.name)
    return found
