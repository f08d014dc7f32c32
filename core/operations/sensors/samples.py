"""The raw readings on which a register's rows are tried."""

from functools import cache

from core.clock import micros, moment
from core.operations.sensors.listing import Sensor
from core.operations.sensors.readings import list_readings
from core.sensors.calibration.parsing import Period
from core.sensors.calibration.register import spellings
from core.sensors.calibration.trial import RawReading
from core.tables.table import fold
from core.workspace import Workspace


class ChannelSamples:
    def __init__(self, workspace: Workspace, channels: list[Sensor]) -> None:
        self._workspace, self._by_key = workspace, {each.key: each for each in channels}
        self._wide = {(fold(each.series), fold(each.channel)): each for each in channels}
        self._long = {
            fold(each.series): each
            for each in sorted(channels, key=lambda each: fold(each.channel) == "value")
        }
        self._around = cache(self._read_around)  # All of a logger's sensors ask for the same barometer.

    def channel_of(self, period: Period) -> Sensor | None:
        logger, *both = spellings(period)
        return self._wide.get((logger, fold(period.channel))) or next(
            filter(None, map(self._long.get, both)), None
        )

    def latest(self, period: Period) -> RawReading:
        channel = self.channel_of(period)
        return RawReading(micros(channel.time), channel.value) if channel and channel.time else RawReading()

    def nearest(self, period: Period, time: int, reach: int) -> RawReading:
        channel, latest = self.channel_of(period), self.latest(period)
        if channel is None or latest.time is None or latest.time < time - reach:
            return RawReading()
        return latest if latest.time <= time else self._around(channel.key, time, reach)

    def _read_around(self, key: tuple[int, str, str], time: int, reach: int) -> RawReading:
        """Of two readings that are as near, the earlier is taken."""
        span = moment(time - reach), moment(time + reach + 1)
        found = list_readings(self._workspace, self._by_key[key], *span)
        real = [each for each in found if each.value is not None]
        if not real:
            return RawReading()
        nearest = min(real, key=lambda each: abs(micros(each.time) - time))
        return RawReading(micros(nearest.time), nearest.value)
