"""How long a series or a sensor may bring nothing."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from core.sensors.names import matcher, station_of

USUAL_GAPS = 3
SOONEST = timedelta(hours=1)
"""By its own rhythm, no sensor is silent sooner."""


class SilenceLimits(NamedTuple):
    """A limit of None is off. The first pattern that matches counts."""

    patterns: Sequence[tuple[str, float | None]] = ()
    """Each with its seconds."""
    general: timedelta | None = None
    """The pipeline's own `silent_after`."""
    adapts: bool = True
    """Whether it has none, so that each sensor is judged by its rhythm."""

    def of_series(self, series: str, otherwise: timedelta | None) -> timedelta | None:
        """BH07/* stands for the logger too, and BH07 for its table BH07/Hourly."""
        return self._first_match((series, f"{series}/", station_of(series) or series), otherwise)

    def of_sensor(self, sensor: str, series: str, usual_gap: timedelta) -> timedelta | None:
        by_rhythm = max(SOONEST, USUAL_GAPS * usual_gap)
        limit = by_rhythm if self.adapts else self.general and max(self.general, USUAL_GAPS * usual_gap)
        return self._first_match((sensor,), self.of_series(series, limit) and limit)

    def own_limit(self, sensor: str, series: str) -> timedelta | None:
        """One that is set for the sensor, and not for its whole logger."""
        limit = self._first_match((sensor,), None)
        return None if limit == self.of_series(series, None) else limit

    def _first_match(self, names: Sequence[str], otherwise: timedelta | None) -> timedelta | None:
        for pattern, seconds in self.patterns:
            if any(map(matcher(pattern), names)):
                return None if seconds is None else timedelta(seconds=seconds)
        return otherwise
