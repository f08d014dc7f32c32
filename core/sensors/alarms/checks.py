"""Which limits hold for a sensor."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from core.sensors.alarms.episodes import AlarmTrigger, Limits
from core.sensors.alarms.rules import AlarmRule
from core.sensors.names import matcher
from core.sensors.timeline import EARLIEST
from core.sensors.units import in_unit

if TYPE_CHECKING:
    from core.sensors.calibration.register import Register


class LimitCheck(NamedTuple):
    side: str
    """above or below, with a number after it from a sensor's second such limit on."""
    rule: int
    trigger: AlarmTrigger
    limits: Limits
    lowest: float
    """The innermost limit at any time, times the trigger's sign."""


class Checks:
    def __init__(
        self, rules: Sequence[AlarmRule], register: "Register | None", later_units: Mapping[str, str]
    ) -> None:
        """`later_units` are those of the sensors that came of a change of unit."""
        self._later_units = later_units
        self._rules, self._register = [(rule, matcher(*rule.sensors), rule.sides) for rule in rules], register
        self._known: dict[str, list[LimitCheck]] = {}

    def of(self, sensor: str) -> list[LimitCheck]:
        if sensor not in self._known:
            self._known[sensor] = list(self._find(sensor))
        return self._known[sensor]

    def checksum(self, sensor: str) -> int:
        """The same for as long as the sensor's readings would give the same alarms. Zero if it has no check."""
        return zlib.crc32("".join(repr((c.side, c.trigger, c.limits)) for c in self.of(sensor)).encode())

    def present_limits(self, sensor: str) -> list[tuple[str, float]]:
        pairs = (zip(("warning", "critical"), check.limits[-1][1:], strict=True) for check in self.of(sensor))
        return [(level, limit) for pair in pairs for level, limit in pair if limit is not None]

    def _find(self, sensor: str) -> Iterator[LimitCheck]:
        counts: Counter[str] = Counter()
        for number, (rule, matches, sides) in enumerate(self._rules):
            if not matches(sensor) or not _suits(rule, self._later_units.get(sensor)):
                continue
            for side, levels in sides.items():
                trigger, limits = AlarmTrigger(side, rule.delay, rule.deadband), self._limits(sensor, levels)
                counts[side] += 1
                numbers = [trigger.sign * limit for _, *pair in limits for limit in pair if limit is not None]
                if numbers:
                    name = side if counts[side] == 1 else f"{side} {counts[side]}"
                    yield LimitCheck(name, number, trigger, limits, min(numbers))

    def _limits(self, sensor: str, levels: tuple[float | str | None, float | str | None]) -> Limits:
        periods = self._register.sensors.get(sensor) if self._register else None
        if not (periods and any(isinstance(level, str) for level in levels)):
            warning, critical = (None if isinstance(level, str) else level for level in levels)
            return [(EARLIEST, warning, critical)]
        found = []
        for period in periods:
            warning, critical = (
                period.number(level) if isinstance(level, str) else level for level in levels
            )
            found.append((period.since, warning, critical))
        return found


def _suits(rule: AlarmRule, later_unit: str | None) -> bool:
    """A limit was meant for the unit that its sensors began in, unless its pattern names another."""
    ending = in_unit("", later_unit or "").strip().casefold()
    return later_unit is None or any(each.strip().casefold().endswith(ending) for each in rule.sensors)
