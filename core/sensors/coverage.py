"""Readings per series and hour, a day at a time.

Each hour remembers which of its minutes held a reading, so a reading that is read again is not counted again.
"""

import json
import struct
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, count, pairwise
from typing import NamedTuple

from core.clock import HOUR

KEPT_DAYS = 400
"""Counted back from a step's newest reading."""
_HOUR = struct.Struct("<QII")
"""One bit for each minute that has a reading, the number of readings, and the last one's time in the hour."""
_SIZES = struct.Struct("<25I")
"""Of the series' names and of the 24 hours. Each is compressed apart, so that a poll opens only its own hour."""
_RECOVERED = 1 << 60
"""The bit after the minutes."""
_FEW_BYTES = 512
_PLAIN = b"\0"
"""Starts a part that is not compressed. No zlib stream starts so."""


class Hour(NamedTuple):
    minutes: int = 0
    readings: int = 0
    recovered: bool = False
    """Whether a resync found late readings in it."""


class Tallies(NamedTuple):
    """What one table holds of each series and hour, as columns in the order of the hours."""

    names: Sequence[str]
    series: Sequence[int]
    """Indexes into the names."""
    hour: Sequence[int]
    """Counted from 1970."""
    minutes: Sequence[int]
    readings: Sequence[int]
    first: Sequence[int]
    last: Sequence[int]

    @property
    def columns(self) -> tuple[Sequence[int], ...]:
        return self[1:]

    def by_day(self) -> Iterator[tuple[int, "Tallies"]]:
        start = 0
        while start < len(self.hour):
            day = self.hour[start] // 24
            end = bisect_left(self.hour, (day + 1) * 24, start)
            yield day, Tallies(self.names, *(column[start:end] for column in self.columns))
            start = end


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
        names = json.dumps(self.series).encode()
        parts = [zlib.compress(names, 1) if len(names) > _FEW_BYTES else _PLAIN + names, *self._packed]
        for hour, cells in self._opened.items():
            # Rows in no order touch every hour in every round, and leave bits that do not compress.
            has_shrunk = len(self._packed[hour]) < 0.7 * len(cells)
            parts[1 + hour] = zlib.compress(cells, 1) if has_shrunk else _PLAIN + cells
        return _SIZES.pack(*map(len, parts)) + b"".join(parts)

    def hours(self, series: str) -> list[Hour]:
        return [self.hour(series, hour) for hour in range(24)]

    def hour(self, series: str, hour: int) -> Hour:
        if series not in self._slots:
            return Hour()
        bits, readings, _ = _HOUR.unpack_from(self._cells(hour), self._slots[series] * _HOUR.size)
        return Hour(bits & ~_RECOVERED, readings, bits >= _RECOVERED)

    def add(self, tallies: Tallies, late: bool = False) -> int:
        """Give the number of readings that had not been seen before."""
        slots, unseen = self._slots, 0
        mark = _RECOVERED if late else 0
        places = {
            at: slots.setdefault(tallies.names[at], len(slots)) * _HOUR.size for at in set(tallies.series)
        }
        hours = {hour: (self._cells(hour % 24), hour * HOUR) for hour in set(tallies.hour)}
        for series, hour, minutes, readings, first, last in zip(*tallies.columns, strict=True):
            (cells, start), place = hours[hour], places[series]
            had_minutes, had_readings, had_last = _HOUR.unpack_from(cells, place)
            if minutes & had_minutes and first - start <= had_last:
                past_last = max(last - start - had_last, 0) / (last - first or 1)
                readings = _unseen(minutes, readings, had_minutes, had_readings, past_last)
            if readings:
                latest = last - start if last - start > had_last else had_last
                _HOUR.pack_into(cells, place, had_minutes | minutes | mark, had_readings + readings, latest)
                unseen += readings
        return unseen

    def _cells(self, hour: int) -> bytearray:
        """One for each series, even if it first appeared after that hour was packed."""
        if hour not in self._opened:
            self._opened[hour] = bytearray(_unpacked(self._packed[hour]))
        cells = self._opened[hour]
        cells.extend(bytes(len(self._slots) * _HOUR.size - len(cells)))
        return cells


def _unpacked(part: bytes) -> bytes:
    return part[1:] if part[:1] in (b"", _PLAIN) else zlib.decompress(part)


def _unseen(minutes: int, readings: int, had_minutes: int, had_readings: int, past_last: float) -> int:
    """Of readings that overlap those of before. `past_last` is the share of their span that follows them all."""
    in_new_minutes = (minutes & ~had_minutes).bit_count()
    if readings == minutes.bit_count():
        return in_new_minutes
    # Readings that share a minute cannot be told apart, so take them to be evenly spaced.
    return max(in_new_minutes, round((readings - 1) * past_last), readings - had_readings)
