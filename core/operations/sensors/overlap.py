"""A logger that several pipelines read is still one logger."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from datetime import datetime

from core.operations.monitoring.sensors import Series
from core.operations.sensors.listing import Condition, Fleet, Sensor
from core.steps.catalog import place_of
from core.workspace import Workspace
from store import pipelines


def each_once(workspace: Workspace, fleet: Fleet) -> Fleet:
    """Series of one name from one place are one. Each logger and sensor is told by the pipeline that knows most."""
    copies: defaultdict[Hashable, list[Series]] = defaultdict(list)
    for series, place in zip(fleet.series, _places(workspace, fleet.series), strict=True):
        copies[series.series, place].append(series)
    if len(copies) == len(fleet.series):
        return fleet
    best = {id(each): max(alike, key=_standing) for alike in copies.values() for each in alike}
    kept: dict[Hashable, tuple[Sensor, Series | None]] = {}
    for sensor in sorted(fleet.sensors, key=_telling):
        own = fleet.loggers.get(sensor.key)
        logger = best[id(own)] if own else None
        # A later one of the same name takes the place of an earlier one.
        kept[(id(logger), sensor.sensor) if logger else sensor.key] = sensor, logger
    chosen = {id(sensor) for sensor, _ in kept.values()}
    return Fleet(
        [each for each in fleet.series if best[id(each)] is each],
        [each for each in fleet.sensors if id(each) in chosen],
        {sensor.key: logger for sensor, logger in kept.values() if logger},
    )


def _standing(series: Series) -> tuple[bool, datetime, bool, bool]:
    return not series.retired, series.last_reading, series.silent, series.late


def _telling(sensor: Sensor) -> tuple[int, float, int, int]:
    """An alarm goes first, then the latest value, then the worst state."""
    alarm = min(sensor.state.rank, Condition.WARNING.rank + 1)
    return -alarm, sensor.time.timestamp() if sensor.time else 0, -sensor.state.rank, -sensor.pipeline_id


def _places(workspace: Workspace, series: list[Series]) -> list[Hashable]:
    """Two sites may each have a BH01, so a name alone does not show that two series are one."""
    counts = Counter(each.series for each in series)
    sharing = {each.pipeline_id for each in series if counts[each.series] > 1}
    with workspace.store.read() as db:
        rows = (row for row in pipelines.every(db) if row.id in sharing)
        documents = {row.id: pipelines.document(db, row.id, row.version) for row in rows}
    steps = {(number, step.get("id")): step for number, each in documents.items() for step in each["steps"]}
    places: list[Hashable] = []
    for each in series:
        if step := steps.get((each.pipeline_id, each.step)):
            places.append(place_of(each.series, step, documents[each.pipeline_id].get("folder", "")))
        else:
            places.append((each.pipeline_id, each.step))
    return places
