"""Where rows came from. A row carries one number: its place's index in the high bits, its line in the low."""

import json
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from core.system.privacy import private_opener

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
        self._indexes: dict[str, int] = {}

    @classmethod
    def recorded(cls, folder: Path) -> "Origins":
        origins = cls(folder)
        if origins._path.exists():
            whole_lines = origins._path.read_text().split("\n")[:-1]
            origins._places = [json.loads(line) for line in whole_lines]
        return origins

    def number(self, place: str, line: int = NO_LINE) -> int:
        return self.numbers([place])[0] | line

    def numbers(self, places: Sequence[str]) -> list[int]:
        with self._lock:
            if new := [place for place in dict.fromkeys(places) if place not in self._indexes]:
                first = len(self._places)
                self._places += map(self._scrub, new)
                self._indexes |= {place: index for index, place in enumerate(new, first)}
                with open(self._path, "a", opener=private_opener) as file:
                    file.writelines(json.dumps(place) + "\n" for place in self._places[first:])
            return [self._indexes[place] << LINE_BITS for place in places]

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
