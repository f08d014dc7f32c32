"""Finds the points that the server has in another version than the rows, as it may after a restore."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa

from core.connections.influx.measurement import Measurement
from core.steps.targets.write_influx.erasing import MOST_POINTS
from core.steps.targets.write_influx.lines import Points, spell_series, tags_of
from core.tables.spelling import INSTANT

_Versions = dict[str, dict[str, str | float]]
"""What one key has at one time: the values by series and field."""
_ENTRY = pa.schema({"time": INSTANT, "key": pa.string(), "series": pa.string(), "fields": pa.string()})


def other_versions(
    measurement: Measurement, name: str, points: Points, key: set[str], tags: set[str]
) -> pa.Table:
    """As entries of the ledger. Fields and tags that the rows have no column for are others', and do not count."""
    literals, series = points.literals(), points.series(tags).to_pylist()
    places = defaultdict[str, dict[int, int]](dict)
    times = points.times().cast(pa.int64()).to_pylist()
    for at, (spelt, time) in enumerate(zip(points.series(key).to_pylist(), times, strict=True)):
        places[spelt][time * 1000] = at
    entries = []
    for spelt, by_time in places.items():
        for held in _pages(measurement, name, spelt, by_time, tags - key, set(literals.column_names)):
            rows = literals.take(pa.array([by_time[time] for time in held], pa.int64())).to_pylist()
            for (time, versions), row in zip(held.items(), rows, strict=True):
                values = {field: _value(literal) for field, literal in row.items() if literal is not None}
                if versions != {series[by_time[time]]: values}:
                    entries += [_entry(time, spelt, each, fields) for each, fields in versions.items()]
    return pa.Table.from_pylist(entries, _ENTRY)


def _pages(
    measurement: Measurement, name: str, key: str, wanted: Collection[int], free: set[str], fields: set[str]
) -> Iterator[dict[int, _Versions]]:
    """What the server has under a key, by time."""
    tags, times, done = tags_of(key), sorted(wanted), 0
    while done < len(times):
        cells, reached = measurement.read(tags, times[done], times[-1], MOST_POINTS, free)
        held = defaultdict[int, _Versions](dict)
        for cell in cells:
            is_own = cell.policy == measurement.own_policy and cell.tags.keys() - free == tags.keys()
            if is_own and cell.time in wanted and cell.field in fields:
                values = held[cell.time].setdefault(spell_series(name, cell.tags), {})
                values[cell.field] = _value(cell.literal)
        yield held
        done = bisect_right(times, reached)


def _value(literal: str) -> str | float:
    """A number and a truth value each have several spellings."""
    if literal.startswith('"'):
        return literal
    return literal.lower() if literal.isalpha() else float(literal.rstrip("iu"))


def _entry(nanos: int, key: str, series: str, values: Mapping[str, object]) -> dict[str, object]:
    fields = "".join(f"{field}\n" for field in sorted(values))
    return {"time": nanos // 1000, "key": key, "series": series, "fields": fields}
