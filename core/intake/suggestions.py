"""What a file's rows suggest for the settings that only its user can confirm."""

import re
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.values.columns import markers_in
from core.formats.values.fill_values import is_among
from core.formats.values.numbers import count
from core.intake.conversion import Converted

_IDENTITY = re.compile(
    r"(?:^|[\W_])(station|site|location|well|sensor|device|logger|serial|channel|param(eter)?|variable|series)s?"
    r"[\W_]?(id|no|number|name|code)?$",
    re.I,
)
_SUSPECT = re.compile(r"9{2,}(\.9+)?|-?[678]999|-?3276[78]|65535")
"""Numbers that some loggers write for no reading, but that are too often true to reject their rows."""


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
    fill_values: dict[float, set[str]] = field(default_factory=dict)
    suspects: dict[float, set[str]] = field(default_factory=dict)
    plausible: set[float] = field(default_factory=set)
    """Those fill values that are readings in some other column."""

    def add(self, converted: Converted) -> None:
        typed, timed = converted.data, converted.timed
        written = converted.written.filter(pc.is_valid(timed.instants)) if timed else converted.written[:0]
        for name, found in converted.fill_values.items():
            for number in found:
                self.fill_values.setdefault(number, set()).add(name)
        for name in (f.name for f in typed.schema if f.type in (pa.int64(), pa.float64())):
            if name in written.column_names and written[name].type == pa.string():
                for marker in markers_in(written[name]):
                    self.markers.setdefault(marker, set()).add(name)
            for end in set(pc.min_max(typed[name]).as_py().values()) - {None}:
                is_known = end in converted.fill_values.get(name, [])
                if _SUSPECT.fullmatch(f"{end:.10g}") and not (is_known or _has_near(typed[name], end)):
                    self.suspects.setdefault(float(end), set()).add(name)
            for number, columns in self.fill_values.items():
                if name not in columns and count(is_among(typed[name], [number])):
                    self.plausible.add(number)

    @property
    def settings(self) -> dict[str, Any]:
        """`missing` holds for every column, and a counter reaches 9999 one day. So that goes by column."""
        everywhere: list[float] = []
        by_column: dict[str, list[float]] = {}
        for number, columns in sorted(self.fill_values.items()):
            plain = int(number) if number == int(number) else number
            if number < -100 and number not in self.plausible:
                everywhere.append(plain)
            else:
                for name in sorted(columns):
                    by_column.setdefault(name, []).append(plain)
        settings = {"missing": [*everywhere, *self.markers], "missing_in": by_column}
        return {key: value for key, value in settings.items() if value}


def _has_near(values: pa.ChunkedArray, number: float) -> bool:
    """Whether another value is within a fifth of the number, and not just another way to write nines."""
    gaps = pc.abs(pc.subtract(values.cast(pa.float64(), safe=False), float(number)))
    return bool(count(pc.and_(pc.greater_equal(gaps, 1), pc.less(gaps, abs(number) / 5))))
