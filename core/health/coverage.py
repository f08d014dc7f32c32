"""Readings per series and hour, a day at a time.

Each hour remembers which of its minutes held a reading, so a reading that is read again is not counted again.
"""

import json
import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from core.health.series import HOUR

KEPT_DAYS = 400
"""Counted back from a step's newest reading."""
_HOUR = struct.Struct("<QII")
"""One bit for each minute that has a reading, the number of readings, and the last one's time in the hour."""
_SERIES_BYTES = 24 * _HOUR.size


class Tally(NamedTuple):
    """The readings of one series in one hour, as one table holds them."""

    series: str
    hour: int
    """Counted from 1970."""
    minutes: int
    readings: int
    first: int
    last: int


class Day:
    def __init__(self, packed: bytes | None = None) -> None:
        names, _, hours = zlib.decompress(packed).partition(b"\n") if packed else (b"[]", b"", b"")
        self._slots: dict[str, int] = {name: slot for slot, name in enumerate(json.loads(names))}
        self._hours = bytearray(hours)

    @property
    def series(self) -> list[str]:
        return list(self._slots)

    def pack(self) -> bytes:
        return zlib.compress(json.dumps(self.series).encode() + b"\n" + self._hours, 1)

    def hours(self, series: str) -> list[tuple[int, int]]:
        """The minutes and the number of readings of each of the 24 hours."""
        if series not in self._slots:
            return [(0, 0)] * 24
        start = self._slots[series] * _SERIES_BYTES
        return [hour[:2] for hour in _HOUR.iter_unpack(self._hours[start : start + _SERIES_BYTES])]

    def add(self, tallies: Iterable[Tally]) -> int:
        """Give the number of readings that had not been seen before."""
        unseen, slots, hours = 0, self._slots, self._hours
        for tally in tallies:
            if (slot := slots.get(tally.series)) is None:
                slot = slots[tally.series] = len(slots)
                hours.extend(bytes(_SERIES_BYTES))
            place = slot * _SERIES_BYTES + tally.hour % 24 * _HOUR.size
            minutes, readings, last = _HOUR.unpack_from(hours, place)
            if added := _unseen(tally, minutes, readings, tally.hour * HOUR + last):
                _HOUR.pack_into(
                    hours, place, minutes | tally.minutes, readings + added, max(last, tally.last % HOUR)
                )
                unseen += added
        return unseen


def _unseen(tally: Tally, minutes: int, readings: int, last: int) -> int:
    if not tally.minutes & minutes or tally.first > last:
        return tally.readings
    in_new_minutes = (tally.minutes & ~minutes).bit_count()
    if tally.readings == tally.minutes.bit_count():
        return in_new_minutes
    # Readings that share a minute cannot be told apart, so take them to be evenly spaced.
    past_last = (tally.last - last) / (tally.last - tally.first) if tally.last > last else 0
    return max(in_new_minutes, round((tally.readings - 1) * past_last), tally.readings - readings)
