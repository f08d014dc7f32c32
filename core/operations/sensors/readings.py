"""A sensor's readings: one by one, or reduced for a chart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros, moment
from core.engine.sensor_logs import with_log
from core.errors import RequestError
from core.operations.moments import require_order
from core.operations.sensors.curves import Curve, Stroke
from core.operations.sensors.listing import Sensor
from core.sensors.curves import columns_of
from core.sensors.logs.log import Log, each_sensor, read_all
from core.sensors.timeline import EARLIEST, LATEST
from core.workspace import Workspace

MOST_READINGS = 1_000_000


@dataclass(frozen=True, slots=True)
class Reading:
    time: datetime
    value: float | None
    raw: float | None
    flag: int
    note: str | None
    unit: str | None


def list_readings(
    workspace: Workspace, sensor: Sensor, since: datetime | None, until: datetime | None = None
) -> list[Reading]:
    """`until` is left out of the range."""
    require_order(since, until)
    first, last = micros(since) if since else EARLIEST, micros(until) - 1 if until else LATEST
    rows = with_log(workspace, sensor.pipeline_id, sensor.step, partial(_read, [sensor], first, last))
    if rows.num_rows > MOST_READINGS:
        raise RequestError(
            f"{sensor.sensor} has {rows.num_rows:,} readings in that time, and at most {MOST_READINGS:,} are listed.",
            "Ask for a shorter time.",
        )
    _, times, *rest = rows.to_pydict().values()
    moments = list(map(moment, times))
    return list(map(Reading, moments, *rest, map(sensor.unit_at, moments)))


def read_curves(
    workspace: Workspace,
    sensors: Sequence[Sensor],
    since: datetime,
    until: datetime,
    width: int,
    is_raw: bool = False,
) -> list[Curve]:
    """One for each sensor, with `width` columns from `since` to `until`."""
    require_order(since, until)
    first, last = micros(since), micros(until)
    places = defaultdict(list)
    for place, sensor in enumerate(sensors):
        places[sensor.pipeline_id, sensor.step].append(place)
    strokes: dict[int, list[Stroke]] = {}
    for (pipeline_id, step), own in places.items():
        rows = with_log(
            workspace, pipeline_id, step, partial(_read, [sensors[at] for at in own], first, last)
        )
        for number, readings in each_sensor([rows]):
            sensor = sensors[own[number]]
            parts = [(None, readings)] if is_raw and sensor.is_calibrated else _by_unit(sensor, readings)
            strokes[own[number]] = [
                _stroke(column, unit)
                for unit, part in parts
                for column in columns_of(part, "raw" if is_raw else "value", first, last, width)
            ]
    return [
        Curve(sensor, since, until, width, is_raw and sensor.is_calibrated, strokes.get(place, []))
        for place, sensor in enumerate(sensors)
    ]


def _read(sensors: Sequence[Sensor], first: int, last: int, log: Log) -> pa.Table:
    return read_all(log, [(each.sensor, each.series) for each in sensors], first, last)


def _by_unit(sensor: Sensor, readings: pa.Table) -> Iterator[tuple[str | None, pa.Table]]:
    for unit, end in sensor.earlier_units:
        is_earlier = pc.less(readings["time"], micros(end))
        yield unit, readings.filter(is_earlier)
        readings = readings.filter(pc.invert(is_earlier))
    yield sensor.unit, readings


def _stroke(fields: dict[str, Any], unit: str | None) -> Stroke:
    fields |= {name: moment(fields[name]) for name in ("first_time", "last_time")}
    return Stroke(**fields, unit=unit)
