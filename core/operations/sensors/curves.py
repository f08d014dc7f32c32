"""What a chart draws. Importing this needs no pyarrow."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from core.operations.sensors.listing import Sensor


@dataclass(frozen=True, slots=True)
class Stroke:
    """The readings of one column of a chart."""

    place: int
    first_time: datetime
    last_time: datetime
    count: int
    low: float
    high: float
    first: float
    last: float
    flag: int | None
    """The worst, if any is suspect or failed."""
    note: str | None
    is_joined: bool
    """Whether it follows the stroke before it without a gap."""
    unit: str | None = None
    """A column in which the unit changes has a stroke for each."""


@dataclass(frozen=True)
class Curve:
    sensor: Sensor
    since: datetime
    until: datetime
    width: int
    is_raw: bool
    strokes: list[Stroke]

    @property
    def units_in_words(self) -> str:
        """Such as `kPa`, or `kPa, then m`."""
        if self.is_raw:
            return "raw"
        units = [unit for unit, _ in groupby(stroke.unit for stroke in self.strokes)]
        return ", then ".join(unit or "no unit" for unit in units or [self.sensor.unit])
