"""Most polls only move each series on by some rows. That is noted by series, with no look at single sensors.

A series is steady while each of its sensors has a value in the newest row or is known to be silent, and none has
an alarm's limit.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from core.sensors.latest import About, Condition, Latest, NewestRow
from core.sensors.names import column_of

Rows = dict[str, Any]
"""A `NewestRow` for each steady series, and None for each other one."""


def steady_rows(sensors: Mapping[str, Latest], about: Mapping[str, About], columns: Iterable[str]) -> Rows:
    places = {name: place for place, name in enumerate(columns)}
    rows: Rows = {}
    for name, latest in sensors.items():
        if latest.series not in rows:
            rows[latest.series] = NewestRow(latest.first, latest.seen, [None] * len(places))
        if (row := rows[latest.series]) is None:
            continue
        place = places.get(column_of(name, latest.series))
        if place is None or latest.seen != row.time or (name in about and about[name].rules):
            rows[latest.series] = None
        elif latest.time == row.time and latest.condition == Condition.OK:
            row.values[place] = latest.value
        elif latest.condition != Condition.SILENT:
            rows[latest.series] = None
    return rows


def moved_on(rows: Rows, arrivals: Iterable[Mapping[str, NewestRow] | None], admits_new: bool) -> Rows | None:
    """None if the sensors need a look: a row is late or corrected, or a channel has stopped or started."""
    rows = dict(rows)
    for arrived in arrivals:
        if arrived is None:
            return None
        for series, new in arrived.items():
            if series not in rows and admits_new:
                rows[series] = new
            elif (old := rows.get(series)) and _follows(new, NewestRow(*old)):
                rows[series] = new._replace(first=old[0])
            else:
                return None
    return rows


def count_values(rows: Rows) -> int:
    return sum(len(values) - values.count(None) for _, _, values in filter(None, rows.values()))


def _follows(new: NewestRow, old: NewestRow) -> bool:
    return new.first > old.time and _holes(new) == _holes(old)


def _holes(row: NewestRow) -> list[int]:
    if None not in row.values:
        return []
    return [place for place, value in enumerate(row.values) if value is None]
