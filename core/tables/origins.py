"""Where rows came from. A row carries one number: its place's index in the high bits, its line in the low."""

import json
import threading
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from core.system.privacy import private_opener
from core.tables.spelling import INSTANT

LINE_BITS = 36
NO_LINE = 0
_FILE = "places.jsonl"


class Origins:
    """The places (files and URLs) of one run, kept in its folder."""

    def __init__(self, folder: Path, scrub: Callable[[str], str] = str) -> None:
        self._path = folder / _FILE
        self._scrub = scrub
        self._lock = threading.Lock()
        self._places: list[str] = []
        self._indexes: dict[tuple[str, int | None], int] = {}
        self._read_at: dict[int, int] = {}

    @classmethod
    def recorded(cls, folder: Path) -> "Origins":
        origins = cls(folder)
        if origins._path.exists():
            whole_lines = origins._path.read_text().split("\n")[:-1]
            origins._places = [json.loads(line) for line in whole_lines]
        return origins

    def number(self, place: str, line: int = NO_LINE) -> int:
        return self.numbers([place])[0] | line

    def numbers(self, places: Sequence[str], read_at: Sequence[int | None] = ()) -> list[int]:
        """A place has a number of its own for each earlier time, in microseconds, at which it was read."""
        keys = list(zip_longest(places, read_at))
        with self._lock:
            if new := [key for key in dict.fromkeys(keys) if key not in self._indexes]:
                first = len(self._places)
                self._places += (self._scrub(place) for place, _ in new)
                self._indexes |= {key: index for index, key in enumerate(new, first)}
                self._read_at |= {index: at for index, (_, at) in enumerate(new, first) if at is not None}
                with open(self._path, "a", opener=private_opener) as file:
                    file.writelines(json.dumps(place) + "\n" for place in self._places[first:])
            return [self._indexes[key] << LINE_BITS for key in keys]

    def joined(
        self, places: pa.ChunkedArray, lines: pa.ChunkedArray, read_at: pa.ChunkedArray | int | None = None
    ) -> pa.Array | pa.ChunkedArray:
        """The origins that `split` took apart."""
        if read_at is None or isinstance(read_at, int):
            keys, distinct = places, pc.unique(places).drop_null()
            numbers = self.numbers(distinct.to_pylist(), [read_at] * len(distinct))
        else:
            keys = pc.binary_join_element_wise(read_at.cast(pa.string()), places, " ")
            distinct = pc.unique(keys).drop_null()
            pairs = [key.split(" ", 1) for key in distinct.to_pylist()]
            numbers = self.numbers([place for _, place in pairs], [int(time) for time, _ in pairs])
        return pc.add(pa.array(numbers, pa.int64()).take(pc.index_in(keys, distinct)), lines)

    def read_times(self, origins: pa.Array | pa.ChunkedArray, now: int) -> pa.Array | pa.ChunkedArray:
        """When each row was first read. `now` is for those that this run has read."""
        indexes = pc.shift_right(origins, LINE_BITS)
        used = pc.unique(indexes)
        times = pa.array([self._read_at.get(index, now) for index in used.to_pylist()], pa.int64())
        return times.take(pc.index_in(indexes, used)).cast(INSTANT)

    def of_lines(self, place: str, lines: pa.Array | pa.ChunkedArray | int) -> pa.Array | pa.ChunkedArray:
        """For rows from one file or URL: at these lines, or this many records counted from 1."""
        numbers = pa.arange(1, lines + 1) if isinstance(lines, int) else lines.cast(pa.int64())
        return pc.add(numbers, self.number(place))

    def split(self, origins: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, pa.Array]:
        """The place and the line of each origin."""
        indexes = pc.shift_right(origins, LINE_BITS)
        used = pc.drop_null(pc.unique(indexes))
        places = pa.array([self._places[index] for index in used.to_pylist()], pa.string())
        return places.take(pc.index_in(indexes, used)), pc.bit_wise_and(origins, (1 << LINE_BITS) - 1)

    def describe(self, origin: int | None) -> str | None:
        if origin is None:
            return None
        return describe(self._places[origin >> LINE_BITS], origin & (1 << LINE_BITS) - 1)


def describe(place: str | None, line: int | None) -> str | None:
    if not place or not line:
        return place
    return f"{place}, record {line}" if place.startswith(("http://", "https://")) else f"{place}:{line}"
