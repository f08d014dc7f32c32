"""The values that a cursor has passed, in stretches that double in size with their distance from it."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa

from core.progress.witnesses import Witness


class Stretch(NamedTuple):
    """The values above those of the stretch before. They are numbers, text, or times in microseconds."""

    last: Any
    rows: int
    read_at: int
    witness: Witness
    """Of the row at `last`."""


@dataclass
class Trail:
    floor: Any = None
    """The value before the first stretch, as after a rewind. None stands for the beginning."""
    stretches: list[Stretch] = field(default_factory=list)
    is_time: bool = False
    has_ties: bool = False
    """Whether two rows have ever shared a value."""

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> Self:
        floor = stored.get("floor", stored.get("time", stored.get("value")))
        stretches = list(map(Stretch._make, stored.get("stretches", ())))
        return cls(floor, stretches, "time" in stored, stored.get("has_ties", False))

    def dump(self, more: Iterable[Stretch]) -> dict[str, Any]:
        stretches = merged([*self.stretches, *more])
        return {
            "time" if self.is_time else "value": stretches[-1].last if stretches else self.floor,
            "floor": self.floor,
            "stretches": list(map(list, stretches)),
            "has_ties": self.has_ties,
        }

    def __len__(self) -> int:
        return len(self.stretches)

    @property
    def last(self) -> Any:
        return self.before(len(self))

    def before(self, index: int) -> Any:
        return self.stretches[index - 1].last if index > 0 else self.floor

    def follow_each_other(self, first: Any, last: Any, rows: int) -> bool:
        """Whether so many rows leave no room for another after `first`, as ids with no gaps."""
        return type(last) is int and not (self.has_ties or self.is_time) and last - (first or 0) == rows

    def first_open(self, most_rows: float, read_since: int = 0) -> int:
        """The index of the first stretch with room for a late row, among so many of the latest rows."""
        first, rows = len(self), 0
        for index, stretch in reversed(list(enumerate(self.stretches))):
            rows += stretch.rows
            if rows > most_rows or stretch.read_at < read_since:
                break
            if not self.follow_each_other(self.before(index), stretch.last, stretch.rows):
                first = index
        return first

    def shorten(self, count: int) -> None:
        del self.stretches[-count:]
        if not self.stretches:
            self.floor = None


def up_to(values: pa.Array, last: Any) -> int:
    """How many of the sorted values are not above `last`."""
    return 0 if last is None else bisect_right(values, last, key=lambda value: value.as_py())


def last_two(values: pa.Array) -> list[Any]:
    """The highest two distinct ones of some sorted values."""
    return list(values.unique()[-2:].to_pylist())


def cut(values: pa.Array) -> dict[Any, int]:
    """The rows of each stretch of some sorted values, by its last value. The highest is a stretch by itself."""
    backs = (2**power for power in range(len(values).bit_length()))
    lasts = sorted({*last_two(values), *(values[-back].as_py() for back in backs)})
    ends = [up_to(values, last) for last in lasts]
    return {last: end - start for last, start, end in zip(lasts, [0, *ends], ends, strict=False)}


def merged(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Neighbours become one where they have no more rows than all that follow them."""
    kept: list[Stretch] = []
    following = 0
    for each in sorted(stretches, key=lambda each: each.last, reverse=True):
        if kept and (each.last == kept[-1].last or max(1, each.rows + kept[-1].rows) <= following):
            later = kept.pop()
            each = later._replace(rows=later.rows + each.rows, read_at=max(later.read_at, each.read_at))
        elif kept:
            following += max(1, kept[-1].rows)
        kept.append(each)
    return kept[::-1]
