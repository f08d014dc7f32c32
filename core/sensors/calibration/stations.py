"""A register may name a station alone, as BH01, where its rows are those of a table, as BH01/Hourly."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from core.sensors.names import station_of
from core.words import listed


class Stations:
    """The tables of each station, among some series."""

    def __init__(self, series: Iterable[str], has_values: Callable[[str, str], bool]) -> None:
        """`has_values` is asked with a series and a folded channel."""
        self._has_values = has_values
        self.tables: defaultdict[str, list[str]] = defaultdict(list)
        for name in sorted(series):
            if station := station_of(name):
                self.tables[station].append(name)

    def tables_with(self, station: str, channel: str) -> list[str]:
        """Its only table, or else those in which the channel has had a value."""
        tables = self.tables.get(station, [])
        return tables if len(tables) < 2 else [name for name in tables if self._has_values(name, channel)]


def which_table(channel: str, tables: Iterable[str]) -> str:
    return f"{channel} is in {listed(list(tables))}; write the one that is meant as the series"
