"""A log as alarms and latest values see it: each reading that was dated ahead stands in its place."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.sensors.clocks.order import Jumps, Place, Places
from core.sensors.logs.log import READINGS, Log, News
from core.sensors.quality.flags import is_by_hand
from core.sensors.quality.rules import SUSPECT
from core.sensors.timeline import EARLIEST, LATEST, column, last_of_each_time, whole_numbers
from core.tables.matching import fingerprints

STRAY = "dated ahead"
"""The note of a stray reading."""
_PLACES = "places"


def load_places(entries: Mapping[str, Any]) -> dict[str, Places]:
    stored = entries.get(_PLACES, {})
    return {name: {date: Place(*place) for date, *place in places} for name, places in stored.items()}


class PlacedLog:
    def __init__(
        self,
        log: Log,
        entries: Mapping[str, Any],
        places: Mapping[str, Places],
        leads: Mapping[str, int],
        jumps: Mapping[str, Jumps],
        logger_of: Callable[[str, str], str | None],
    ) -> None:
        """`places`, `leads` and `jumps` are by the source's series, which `logger_of` finds for a sensor.

        `entries` have the places as of the last look.
        """
        self.unplaced, self._places, self._leads, self._logger_of = log, places, leads, logger_of
        self._jumps, self._before = jumps, load_places(entries)
        self.has_changed = places != self._before

    @property
    def last_change(self) -> int:
        return self.unplaced.last_change

    def news(self, after: int) -> Iterator[Mapping[str, News]]:
        """By the readings' own dates. See `unsettled_from`."""
        return self.unplaced.news(after)

    def read(
        self, sensors: Sequence[tuple[str, str]], first: int = EARLIEST, last: int = LATEST
    ) -> Iterator[pa.Table]:
        """No reading is placed after its date, so only `last` may leave one out."""
        moves = [
            (number, date, *place)
            for number, sensor in enumerate(sensors if self._places else ())
            for date, place in self._of(self._places, *sensor).items()
            if date >= first
        ]
        for rows in self.unplaced.read(sensors, first, last):
            yield _moved(rows, moves, first) if moves and len(rows) else rows

    def lead(self, sensor: str, series: str) -> int:
        logger = self._logger_of(sensor, series) if self._leads else None
        return 0 if logger is None else self._leads.get(logger, 0)

    def jumps(self, sensor: str, series: str) -> Jumps:
        logger = self._logger_of(sensor, series) if self._jumps else None
        return () if logger is None else self._jumps.get(logger, ())

    def newly_placed(self, sensor: str, series: str) -> dict[int, int]:
        """The time that each date has got since the last look."""
        if not self.has_changed:
            return {}
        before, places = self._of(self._before, sensor, series), self._of(self._places, sensor, series)
        return {date: place.time for date, place in places.items() if before.get(date) != place}

    def unsettled_from(self, sensor: str, series: str, news: News | None) -> int | None:
        """The first time at which the sensor's readings differ from what its news tell. None if they do not."""
        if not (self.has_changed or (news and self._places)):
            return None
        before, places = self._of(self._before, sensor, series), self._of(self._places, sensor, series)
        times = [place.time for _, place in places.items() - before.items()]
        # A moved reading whose date a new one has taken over keeps the alarm that it raised.
        times += [date for date, place in before.items() - places.items() if place.time == date]
        if news:
            times += [place.time for date, place in places.items() if news.first <= date <= news.seen]
        return min(times, default=None)

    def save(self, entries: MutableMapping[str, Any]) -> None:
        if self._places:
            entries[_PLACES] = {
                name: [[date, *place] for date, place in places.items()]
                for name, places in self._places.items()
            }
        else:
            entries.pop(_PLACES, None)

    def _of(self, places: Mapping[str, Places], sensor: str, series: str) -> Places:
        logger = self._logger_of(sensor, series)
        return {} if logger is None else places.get(logger, {})


def _moved(rows: pa.Table, moves: Sequence[tuple[int, int, int, bool]], first: int) -> pa.Table:
    sensors, dates, times, strays = zip(*moves, strict=True)
    keys = pa.table({"sensor": whole_numbers(sensors), "time": whole_numbers(dates)})
    at = pc.index_in(*(fingerprints(each, keys.column_names) for each in (rows, keys)))
    is_stray = pc.and_not(pa.array(strays).take(at).fill_null(False), is_by_hand(column(rows, "note")))
    columns = dict(zip(rows.column_names, rows.columns, strict=True)) | {
        "time": pc.coalesce(whole_numbers(times).take(at), rows["time"]),
        "flag": pc.if_else(is_stray, SUSPECT, rows["flag"]),
        "note": pc.if_else(is_stray, STRAY, rows["note"]),
    }
    moved = pa.table(columns, schema=READINGS)
    return last_of_each_time(moved.filter(pc.greater_equal(moved["time"], first)), "sensor")
