"""The base of a step whose rows are sensors' readings."""

from typing import TYPE_CHECKING

from core.engine.context import StepRun
from core.engine.looking_around import LooksAround

if TYPE_CHECKING:
    from core.sensors.calibration.register import Register


class Calibrator(LooksAround):
    """What it gives is kept for charts and alarms. Its reference is a snapshot of its register."""

    def register(self, run: StepRun) -> "Register":
        raise NotImplementedError
