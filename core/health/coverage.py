"""Readings per series and hour, a day at a time.

Each hour remembers which of its minutes held a reading, so a reading that is read again is not counted again.
"""

import json
import struct
import zlib
from collections.abc import Sequence
from itertools import accumulate, count, pairwise
from typing import NamedTuple

from core.health.series import HOUR

KEPT_DAYS = 400
"""Counted back from a step's newest reading."""
_HOUR = struct.Struct("<QII")
"""One bit for each minute that has a reading, the number of readings, and the last one's time in the hour."""
_SIZES = struct.Struct("<25I")
"""Of the series' names and of the 24 hours. Each is compressed apart, so that a poll opens only its own hour."""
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
        ends = accumulate(_SIZES.unpack_from(packed) if packed else [0] * 25, initial=_SIZES.size)
        names, *self._packed = ((packed or b"")[start:end] for start, end in pairwise(ends))
        self._slots: dict[str, int] = dict(zip(json.loads(_unpacked(names) or "[]"), count()))
        self._opened: dict[int, bytearray] = {}

    @property
    def series(self) -> list[str]:
        return list(self._slots)

    def pack(self) -> bytes:
        parts = [zlib.compress(json.dumps(self.series).encode(), 1), *self._packed]
        for hour, cells in self._opened.items():
            parts[1 + hour] = zlib.compress(cells, 1)
        return _SIZES.pack(*map(len, parts)) + b"".join(parts)

    def hours(self, series: str) -> list[Hour]:
        if series not in self._slots:
            return [Hour()] * 24
        cells = (_HOUR.unpack_from(self._cells(hour), self._slots[series] * _HOUR.size) for hour in range(24))
        return [Hour(bits & ~_RECOVERED, readings, bits >= _RECOVERED) for bits, readings, _ in cells]

    def add(self, tallies: Sequence[Tally], late: bool = False) -> int:
        """Give the number of readings that had not been seen before."""
        places = [self._slots.setdefault(tally.series, len(self._slots)) * _HOUR.size for tally in tallies]
        hours = {hour: self._cells(hour % 24) for hour in {tally.hour for tally in tallies}}
        unseen, mark = 0, _RECOVERED * late
        for tally, place in zip(tallies, places, strict=True):
            cells = hours[tally.hour]
            minutes, readings, last = _HOUR.unpack_from(cells, place)
            if added := _unseen(tally, minutes, readings, tally.hour * HOUR + last):
                minutes |= tally.minutes | mark
                _HOUR.pack_into(cells, place, minutes, readings + added, max(last, tally.last % HOUR))
                unseen += added
        return unseen

    def _cells(self, hour: int) -> bytearray:
        """One for each series, even if it first appeared after that hour was packed."""
        if hour not in self._opened:
            self._opened[hour] = bytearray(_unpacked(self._packed[hour]))
        cells = self._opened[hour]
        cells.extend(bytes(len(self._slots) * _HOUR.size - len(cells)))
        return cells


def _unpacked(part: bytes) -> bytes:
    return part and zlib.decompress(part)


def _unseen(tally: Tally, minutes: int, readings: int, last: int) -> int:
    if not tally.minutes & minutes or tally.first > last:
        return tally.readings
    in_new_minutes = (tally.minutes & ~minutes).bit_count()
    if tally.readings == tally.minutes.bit_count():
        return in_new_minutes
    # Readings that share a minute cannot be told apart, so take them to be evenly spaced.
    past_last = (tally.last - last) / (tally.last - tally.first) if tally.last > last else 0
    return max(in_new_minutes, round((tally.readings - 1) * past_last), tally.readings - readings)
