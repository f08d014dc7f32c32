"""The lines of the Sensors screen: the sensors that need a look, and then the others, folded by logger."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from core.operations.monitoring.sensors import Series
from core.operations.sensors.listing import Condition, Fleet, Sensor

Fold = tuple[int, str, str]
"""A series, by its pipeline's id, its step and its name."""


class FleetLine(NamedTuple):
    """A sensor, a logger, or a logger that has only one sensor."""

    state: str
    sensor: Sensor | None
    logger: Series | None
    size: int = 0
    """For a logger's own line: how many sensors it has."""
    within: Fold | None = None
    """The logger under which it is folded away."""

    @property
    def key(self) -> Hashable:
        if self.sensor:
            return self.sensor.pipeline_id, self.sensor.step, self.sensor.sensor, None
        return self.logger and fold_of(self.logger)

    @property
    def stands_for_logger(self) -> bool:
        return self.sensor is None or self.size == 1


def fold_of(logger: Series) -> Fold:
    return logger.pipeline_id, logger.step, logger.series


def lines_of(fleet: Fleet) -> list[FleetLine]:
    """A channel that a register has made a sensor of is left out, unless it is in alarm itself."""
    members: defaultdict[int, list[Sensor]] = defaultdict(list)
    groups: list[list[FleetLine]] = []
    for sensor in fleet.sensors:
        if sensor.is_registered and sensor.state.rank > Condition.WARNING.rank:
            continue
        if logger := fleet.loggers.get(sensor.key):
            members[id(logger)].append(sensor)
        else:
            groups.append([FleetLine(sensor.state, sensor, None)])
    for logger in fleet.series:
        groups += _groups(logger, members[id(logger)])
    groups.sort(key=_worst_first)
    return [line for group in groups for line in group]


def _groups(logger: Series, sensors: list[Sensor]) -> list[list[FleetLine]]:
    if len(sensors) == 1:
        return [[FleetLine(sensors[0].state, sensors[0], logger, 1)]]
    state, fold = logger.state, fold_of(logger)
    calm = [FleetLine(each.state, each, logger, 0, fold) for each in sensors if each.state.rank >= state.rank]
    apart = [[FleetLine(each.state, each, logger)] for each in sensors if each.state.rank < state.rank]
    return [*apart, [FleetLine(state, None, logger, len(calm)), *calm]]


def _worst_first(group: list[FleetLine]) -> tuple[int, str, str]:
    state, sensor, logger, *_ = group[0]
    if sensor:
        return Condition(state).rank, sensor.pipeline, sensor.sensor.casefold()
    assert logger
    return Condition(state).rank, logger.pipeline, logger.series.casefold()
