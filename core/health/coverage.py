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
_RECOVERED = 1 << 60
"""The bit after the minutes."""


class Hour(NamedTuple):
    minutes: int = 0
    readings: int = 0
    recovered: bool = False
    """Whether a resync found late readings in it."""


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

    def hours(self, series: str) -> list[Hour]:
        if series not in self._slots:
            return [Hour()] * 24
        start = self._slots[series] * _SERIES_BYTES
        hours = _HOUR.iter_unpack(self._hours[start : start + _SERIES_BYTES])
        return [Hour(bits & ~_RECOVERED, readings, bits >= _RECOVERED) for bits, readings, _ in hours]

    def add(self, tallies: Iterable[Tally], late: bool = False) -> int:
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
                    hours,
                    place,
                    minutes | tally.minutes | _RECOVERED * late,
                    readings + added,
                    max(last, tally.last % HOUR),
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
