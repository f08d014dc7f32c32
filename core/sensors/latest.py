"""What a step's state holds of each of its sensors. Reading it needs no pyarrow."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from core.sensors.names import channel_name

LATEST_READINGS, ABOUT, MARK = "latest", "about", "mark"
"""The entries: the sensors, and how far and under which settings they were last looked at.

The first two are JSON within a text, so that a run which needs neither does not parse them.
"""
NEWEST_ROWS = "newest rows"
"""The entry with a source's units by column, and the newest row of each series. It goes before `latest`."""
ROW_UNITS = "row units"
"""The entry with the units that a source's rows have stated for each series."""


class Condition(StrEnum):
    """Worst first. The first two come from alarms, and `late` from the logger. They are not stored here."""

    CRITICAL = "critical"
    WARNING = "warning"
    FAILING = "failing"
    STUCK = "stuck"
    SILENT = "silent"
    LATE = "late"
    NO_RESULT = "no result"
    OK = "ok"
    RETIRED = "retired"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {condition: rank for rank, condition in enumerate(Condition)}

ALARM, NO_VALUES = "alarm", "no values"
IS_AWAITED = "is_awaited"
"""Marks the problem of a sensor that had no values when the state was cleared."""
PASSED = " passed"
"""Ends the variant of an alarm that was over when it was found."""
PROBLEM_OF = {
    Condition.SILENT: NO_VALUES,
    Condition.STUCK: "stuck",
    Condition.FAILING: "out of range",
    Condition.NO_RESULT: "no result",
}
"""The name of the problem that each condition is."""


class Latest(NamedTuple):
    """Times are those of readings, in microseconds."""

    series: str
    unit: str | None
    first: int
    seen: int
    """The last row, with a reading or without."""
    heard: int | None
    """The last raw reading."""
    time: int | None
    """The last value."""
    value: float | None
    flag: int | None
    note: str | None
    rhythm: tuple[int, int] | None = None
    """Since when it has been quiet, and its usual gap. Measured only once it is quiet."""
    condition: str = Condition.OK


class NewestRow(NamedTuple):
    """Of some rows of one series."""

    first: int
    time: int
    values: list[float | None]
    """The latest of each column."""
    earlier: Sequence[Any] = ()
    """The place and the time of each value that comes from before the newest row."""


class About(NamedTuple):
    """What changes only with the settings."""

    channel: str | None = None
    """What a register's sensor is read from now. None for a source's own channel."""
    since: int | None = None
    until: int | None = None
    """When the register has it in use."""
    is_registered: bool = False
    """For a source's channel: whether a register makes a sensor of it."""
    rules: int = 0
    """A checksum of the alarms that it was last judged by."""
    limits: Sequence[tuple[str, float]] = ()
    """The level and the value of each of its present limits."""
    units: Sequence[tuple[int, str | None]] = ()
    """If the register gives it several: each unit, with the time from which it holds."""


class SensorProblem(NamedTuple):
    """A sensor's problem."""

    name: str
    sensor: str
    message: str
    hint: str
    since: datetime
    series: str = ""
    variant: str = ""
    """Tells it from the sensor's other problems of this name."""
    rule: int | None = None
    is_over: bool = False


def alarm_variant(side: str, worst: str, is_over: bool) -> str:
    return f"{side} {worst}{PASSED if is_over else ''}"


def packed(sensors: Mapping[str, Latest] | Mapping[str, About]) -> str:
    return json.dumps(sensors, separators=(",", ":"))


def load_about(entries: Mapping[str, Any]) -> dict[str, About]:
    """A sensor of which there is nothing to say is left out."""
    return {name: About(*fields) for name, fields in json.loads(entries.get(ABOUT, "{}")).items()}


def load_latest(entries: Mapping[str, Any]) -> dict[str, Latest]:
    stored = json.loads(entries.get(LATEST_READINGS, "{}"))
    units, rows = entries.get(NEWEST_ROWS, ((), {}))
    found = {}
    for series, row in rows.items():
        if row is None:
            continue
        first, seen, values, earlier = row
        times = dict(earlier)
        for place, ((column, unit), value) in enumerate(zip(units, values, strict=True)):
            name = channel_name(series, column)
            fields = stored.pop(name, None)
            if value is not None:
                own_unit, own_first = fields[1:3] if fields else (unit, first)
                time = times.get(place, seen)
                found[name] = Latest(series, own_unit, own_first, seen, time, time, value, None, None)
            elif fields:
                found[name] = Latest(*fields)._replace(seen=seen)
    return found | {name: Latest(*fields) for name, fields in stored.items()}
