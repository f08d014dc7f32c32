"""What every reader gives: rows as the source spells them, before any type is settled."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from enum import Enum, auto
from itertools import chain, repeat
from typing import Any, TypeAlias

import pyarrow as pa

from core.tables.spelling import to_json

Values: TypeAlias = pa.Array | pa.ChunkedArray

BATCH_ROWS = 100_000
BATCH_BYTES = 24 * 2**20


@dataclass(frozen=True)
class StatedZone:
    text: str
    """As the source writes it: -05:00, PDT or Europe/Berlin."""
    place: str
    is_firm: bool = True
    """A statement that is not firm yields to `timezone`, and is passed over if it is unclear."""


class NamesFrom(Enum):
    """Where the columns' names came from, in the cases in which that matters later."""

    HEADER = auto()
    """The header of a text file."""
    LOST_HEADER = auto()
    """None: the file was emptied while its writer went on."""
    LONE_ELEMENT = auto()
    """An XML document in which nothing repeats, as in a feed with one item."""


@dataclass(frozen=True)
class Hints:
    """What the source says about its values, beyond the values themselves."""

    decimal: str | None = None
    """The decimal mark that this kind of file suggests, for numbers such as 1,234 that fit both."""
    zone: StatedZone | None = None
    typed: bool = False
    """Whether the source has types of its own, so that its text stays text."""
    may_vary: bool = False
    """Whether those types belong to each value, as in JSON, so that a column must keep to its first."""
    start: str | None = None
    """When the recording began, for a column of elapsed time."""
    titles: Mapping[str, str] = field(default_factory=dict)
    """Better headings by column, such as `AirT` from a list of fields for `v2`."""
    units: Mapping[str, str] = field(default_factory=dict)
    """By column, where they are not in its heading."""
    missing: tuple[str, ...] = ()
    """The values that the source says mean no reading."""
    missing_in: Mapping[str, list[str]] = field(default_factory=dict)
    """The same by column."""
    perhaps_missing: tuple[float, ...] = ()
    """The numbers that a sentence in the source seems to call so."""
    names_from: NamesFrom | None = None
    namesakes: Mapping[str, int] | None = None
    """For each column of a text file that only its position tells from others: how many of them there are."""
    lone_fields: tuple[str, ...] = ()
    """The columns of a lone element, as against those that are added to it, such as its file's name."""
    uncalculated: Mapping[str, str] = field(default_factory=dict)
    """By column of a workbook, the first cell whose formula has no stored result."""


@dataclass(frozen=True)
class BadLine:
    line: int
    text: str
    reason: str


@dataclass(frozen=True)
class RawRows:
    data: pa.Table
    lines: Values
    """Each row's line in its file, or its number among the records."""
    hints: Hints = Hints()
    bad_lines: Sequence[BadLine] = ()
    layout: Mapping[str, Any] = field(default_factory=dict)
    """How the table was found, for people to read."""
    labels: Mapping[str, str] = field(default_factory=dict, compare=False)
    """What the file says of all its rows, such as `station` and `serial_number`."""


def numbered(
    data: pa.Table, hints: Hints, layout: Mapping[str, Any], labels: Mapping[str, str] = {}
) -> Iterable[RawRows]:
    """Cut records into batches. No rows still make one batch, which names the columns."""
    for start in range(0, max(data.num_rows, 1), BATCH_ROWS):
        part = data.slice(start, min(BATCH_ROWS, data.num_rows - start))
        yield RawRows(part, pa.arange(start + 1, start + 1 + part.num_rows), hints, (), layout, labels)


def unique_names(names: Iterable[str]) -> list[str]:
    """Name every column, and apart from the others even where letter case is ignored, as it is in SQL."""
    taken: dict[str, str] = {}
    for position, name in enumerate(names, 1):
        wanted = candidate = name.strip() or f"column_{position}"
        repeat = 1
        while candidate.casefold() in taken:
            repeat += 1
            candidate = f"{wanted}_{repeat}"
        taken[candidate.casefold()] = candidate
    return list(taken.values())


def column_of(values: Sequence[Any]) -> pa.Array:
    """Values of one type keep it. A mixture becomes text, to be sorted out when types are settled."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} or (len(kinds) == 1 and not issubclass(next(iter(kinds)), date | time)):
        with suppress(pa.ArrowException, OverflowError, UnicodeEncodeError):
            column = pa.array(values)
            if not (pa.types.is_nested(column.type) and _hides_booleans(values, column.type)):
                return column
    return pa.array(map(spelled, values), pa.string())


def _hides_booleans(values: Iterable[Any], kind: pa.DataType) -> bool:
    """Beside decimals, Arrow takes true for 1.0."""
    if "double" not in str(kind):
        return False
    if pa.types.is_list(kind):
        return _hides_booleans(chain.from_iterable(filter(None, values)), kind.value_type)
    if pa.types.is_struct(kind):
        objects = list(filter(None, values))
        return any(_hides_booleans(map(dict.get, objects, repeat(each.name)), each.type) for each in kind)
    return pa.types.is_floating(kind) and bool in set(map(type, values))


def spelled(value: Any) -> str | None:
    match value:
        case None:
            return None
        case str():
            return value.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair.
        case date() | time():
            return value.isoformat()
        case timedelta():  # A sheet keeps 24:00 as a duration.
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            sign = "-" if value.days < 0 else ""
            return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        case float():
            # With exactly three decimals, it could pass for a thousands separator beside numbers typed as text.
            text = repr(value)
            return f"{text}0" if text[-4:-3] == "." else text
        case int():
            return json.dumps(value)
        case list() | dict():
            return spelled(to_json(value))
    return str(value)


def may_hold(text: Values, *needles: bytes) -> bool:
    """A look at the raw bytes, far faster than any kernel. False is certain; true is only possible."""
    chunks = text.chunks if isinstance(text, pa.ChunkedArray) else [text]
    step, overlap = 2**16, max(map(len, needles))  # Python searches only copies, and small ones stay cached.
    for buffer in filter(None, (chunk.buffers()[2] for chunk in chunks)):
        content = memoryview(buffer)
        for start in range(0, len(content), step):
            if any(map(bytes(content[start : start + step + overlap]).__contains__, needles)):
                return True
    return False
