"""What a file's rows suggest for the settings that only its user can confirm."""

import re
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.values.columns import markers_in
from core.formats.values.numbers import SAMPLE, all_match, count, evident_mark

_IDENTITY = re.compile(
    r"(?:^|[\W_])(station|site|location|well|sensor|device|logger|serial|channel|param(eter)?|variable|series)s?"
    r"[\W_]?(id|no|number|name|code)?$",
    re.I,
)
_NINES = re.compile(r"-9{2,}(\.9+)?|9{4,}(\.9+)?")
"""Numbers that no instrument gives as a reading."""
_SUSPECT = re.compile(rf"{_NINES.pattern}|9{{2,}}(\.9+)?|-999\.25|-?[678]999|-8888|-?3276[78]|65535")


def likely_series(data: pa.Table, time: str) -> list[str] | None:
    """The columns that, with the time, tell the rows apart. None if no one or two columns of names do."""
    labels = [field.name for field in data.schema if field.type == pa.string()]
    labels += [field.name for field in data.schema if pa.types.is_integer(field.type)]
    labels.sort(key=lambda name: not _IDENTITY.search(name))
    few = [name for name in labels if name != time and _is_label(data[name])][:8]
    pairs = [[first, second] for index, first in enumerate(few) for second in few[index + 1 :]]
    for series in ([], *([name] for name in few), *pairs):
        if distinct_rows(data.select([*series, time])).num_rows == data.num_rows:
            return series
    return None


def distinct_rows(data: pa.Table) -> pa.Table:
    """Columns go by their numbers meanwhile, as Arrow takes a name such as .030 for a path."""
    numbers = [str(number) for number in range(data.num_columns)]
    distinct = data.rename_columns(numbers).group_by(numbers, use_threads=False).aggregate([])
    return distinct.rename_columns(data.column_names)


def are_rivals(one: pa.Table, other: pa.Table, time: str) -> bool:
    """Whether two tables have mostly different readings for the period that both cover, as two loggers have."""
    if not (len(one) and len(other)):
        return False
    shared = [field for field in one.schema if field in list(other.schema)]
    # Whole numbers may count the rows of each download.
    readings = [field.name for field in shared if pa.types.is_floating(field.type)]
    readings = readings or [field.name for field in shared if pa.types.is_integer(field.type)]
    spans = [pc.min_max(table[time].cast(pa.int64())).as_py() for table in (one, other)]
    start, end = max(span["min"] for span in spans), min(span["max"] for span in spans)
    parts = []
    for table in (one, other):
        micros = table[time].cast(pa.int64())
        is_covered = pc.and_(pc.greater_equal(micros, start), pc.less_equal(micros, end))
        parts.append(distinct_rows(table.select([time, *readings]).filter(is_covered)))
    same = sum(map(len, parts)) - len(distinct_rows(pa.concat_tables(parts)))
    fewer = min(map(len, parts))
    return fewer > 1 and same * 2 < fewer


def doubtful_comma(written: pa.Table) -> str | None:
    """A value such as 1,025, if its column has no other kind and no number shows a decimal point."""
    texts = [column for column in written.columns if column.type == pa.string()]
    if any(evident_mark(column[:SAMPLE]) for column in texts):
        return None
    doubtful = (column for column in texts if all_match(column, r"^-?[1-9]\d{0,2},\d{3}$"))
    return next((str(column.drop_null()[0]) for column in doubtful), None)


def _is_label(values: pa.ChunkedArray) -> bool:
    return not values.null_count and len(values.unique()) * 2 <= len(values)


def identity_columns(data: pa.Table) -> list[str]:
    """Columns such as `station` or `sensor_id`, which name a series even where the times do not repeat."""
    named = (field for field in data.schema if _IDENTITY.search(field.name))
    plain = (field.name for field in named if field.type in (pa.string(), pa.int64()))
    return [name for name in plain if _is_label(data[name]) or len(data) == 1 - data[name].null_count]


@dataclass
class MissingValues:
    """Gathers the values that seem to stand for no reading, each with the columns that hold it."""

    markers: dict[str, set[str]] = field(default_factory=dict)
    numbers: dict[float, set[str]] = field(default_factory=dict)
    plausible: set[float] = field(default_factory=set)
    """Those numbers that lie among the readings of some column."""

    def add(self, written: pa.Table, typed: pa.Table) -> None:
        """`written` has the rows with a time, as their file has them."""
        numeric = [
            f.name for f in typed.schema if pa.types.is_integer(f.type) or pa.types.is_floating(f.type)
        ]
        for name in numeric:
            if name in written.column_names and written[name].type == pa.string():
                for marker in markers_in(written[name]):
                    self.markers.setdefault(marker, set()).add(name)
            for end in set(pc.min_max(typed[name]).as_py().values()) - {None}:
                if _SUSPECT.fullmatch(f"{end:.10g}") and not _has_near(typed[name], end):
                    self.numbers.setdefault(float(end), set()).add(name)
        for number in self.numbers:
            if any(_holds(typed[name], number) and _has_near(typed[name], number) for name in numeric):
                self.plausible.add(number)

    @property
    def sure(self) -> list[str | float]:
        """`missing` holds for every column, so of the numbers only runs of nines that no column comes near."""
        numbers = (n for n in self.numbers if _NINES.fullmatch(f"{n:.10g}") and n not in self.plausible)
        return [
            *(int(number) if number.is_integer() else number for number in sorted(numbers)),
            *self.markers,
        ]


def _holds(values: pa.ChunkedArray, number: float) -> bool:
    return bool(count(pc.equal(values.cast(pa.float64(), safe=False), number)))


def _has_near(values: pa.ChunkedArray, number: float) -> bool:
    """Whether another value is within a fifth of the number, and not just another way to write nines."""
    gaps = pc.abs(pc.subtract(values.cast(pa.float64(), safe=False), float(number)))
    return bool(count(pc.and_(pc.greater_equal(gaps, 1), pc.less(gaps, abs(number) / 5))))
