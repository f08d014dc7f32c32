"""Finds the series that brings a sensor's readings."""

from collections.abc import Mapping
from typing import Generic, TypeVar

from core.sensors.names import station_of

Logger = TypeVar("Logger")


class LoggerFinder(Generic[Logger]):
    def __init__(self, loggers: Mapping[tuple[str, str], Logger]) -> None:
        """One pipeline's, by step and series. Of several that fit a register's name, the last is taken."""
        self._exact = loggers
        self._folded = {series.casefold(): each for (_, series), each in loggers.items()}
        self._of_station = {station_of(series): each for (_, series), each in loggers.items()}

    def find(self, step: str, series: str, channel: str | None) -> Logger | None:
        """`channel` is given for a register's sensor."""
        if channel is None:
            return self._exact.get((step, series)) or self._exact.get((step, series.rpartition("/")[0]))
        for name in (f"{series}/{channel}", series, channel):
            if logger := self._folded.get(name.casefold()):
                return logger
        return self._of_station.get(series.casefold()) if series else None
