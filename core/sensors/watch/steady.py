"""Most polls only move each series on by some rows. That is noted by series, with no look at single sensors.

A series is steady while each of its sensors has had a value lately or is known to be silent, and none has an
alarm's limit.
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
            rows[latest.series] = NewestRow(latest.first, latest.seen, [None] * len(places), [])
        if (row := rows[latest.series]) is None:
            continue
        place = places.get(column_of(name, latest.series))
        if place is None or latest.seen != row.time or (name in about and about[name].rules):
            rows[latest.series] = None
        elif latest.condition == Condition.OK and latest.time == latest.heard and not latest.rhythm:
            row.values[place] = latest.value
            if latest.time != row.time:
                row.earlier.append([place, latest.time])
        elif latest.condition != Condition.SILENT:
            rows[latest.series] = None
    return rows


def moved_on(
    rows: Rows,
    arrivals: Iterable[Mapping[str, NewestRow] | None],
    admits_new: bool,
    patience: int | None,
    most: int,
) -> Rows | None:
    """None if the sensors need a look: a row is late or corrected, or a channel may have stopped or has started.

    `patience` is how many microseconds a channel may lag before it could be silent; None if it never is. Once the rows
    hold more than `most` values, they are given as they are.
    """
    rows, known = dict(rows), len(rows)
    moved: set[str] = set()
    for arrived in arrivals:
        if arrived is None:
            return None
        for series, new in arrived.items():
            if series not in rows and admits_new:
                rows[series] = new
            elif (old := rows.get(series)) and (joined := _joined(NewestRow(*old), new)):
                rows[series] = joined
            else:
                return None
        if len(rows) > known and count_values(rows) > most:
            return rows
        moved |= arrived.keys()
    lags = (rows[series].time - time for series in moved for _, time in rows[series].earlier)
    return rows if patience is None or all(lag < patience for lag in lags) else None


def count_values(rows: Rows) -> int:
    return sum(len(values) - values.count(None) for _, _, values, _ in filter(None, rows.values()))


def _joined(old: NewestRow, new: NewestRow) -> NewestRow | None:
    """None if the new rows do not follow on, or have a value where the old had none."""
    holes = _holes(new)
    if new.first <= old.time or not set(_holes(old)) <= set(holes):
        return None
    times, earlier = dict(old.earlier), list(new.earlier)
    for place in holes:
        if old.values[place] is not None:
            new.values[place] = old.values[place]
            earlier.append([place, times.get(place, old.time)])
    return NewestRow(old.first, new.time, new.values, earlier)


def _holes(row: NewestRow) -> list[int]:
    if None not in row.values:
        return []
    return [place for place, value in enumerate(row.values) if value is None]
