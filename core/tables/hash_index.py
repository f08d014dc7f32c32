"""Tells which files may hold some rows, in a time that depends on those rows and hardly on the files."""

from typing import Generic, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from core.tables.matching import fingerprints, hashes

File = TypeVar("File")


class _Run(NamedTuple):
    hashes: pa.Array
    """In rising order."""
    files: pa.Array
    """The number of the file that each came from."""


class HashIndex(Generic[File]):
    """Sorted runs of hashes, each over twice as long as the next, so that there are few to search."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._files: list[File] = []
        self._last: tuple[pa.Table, pa.Array] | None = None

    def add(self, file: File, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        run = _Run(self._hashes(rows), pa.repeat(pa.scalar(len(self._files), pa.int32()), rows.num_rows))
        self._files.append(file)
        while self._runs and len(self._runs[-1].hashes) <= 2 * len(run.hashes):
            run = _merged(self._runs.pop(), run)
        self._runs.append(run)

    def holders(self, rows: pa.Table) -> set[File]:
        """No other file holds any of the rows, if they have the types of those that were added."""
        wanted, numbers = self._hashes(rows), set()
        for run in self._runs:
            first = _places(run.hashes, wanted, "left")
            is_held = pc.equal(run.hashes.take(pc.min_element_wise(first, len(run.hashes) - 1)), wanted)
            first = first.filter(is_held)
            sizes = pc.subtract(_places(run.hashes, wanted.filter(is_held), "right"), first)
            files = pa.LargeListViewArray.from_arrays(first, sizes, run.files).flatten()
            numbers.update(files.unique().to_pylist())
        return {self._files[number] for number in numbers}

    def _hashes(self, rows: pa.Table) -> pa.Array:
        """The last are kept, since rows that were looked for in vain are added next."""
        if not (self._last and self._last[0].equals(rows)):
            self._last = rows, hashes(fingerprints(rows, rows.column_names)).sort()
        return self._last[1]


def _places(ordered: pa.Array, values: pa.Array, side: str) -> pa.Array:
    return pc.search_sorted(ordered, values, side=side).cast(pa.int64())


def _merged(old: _Run, new: _Run) -> _Run:
    """Sorting two sorted halves is quicker than weaving them together."""
    both, files = map(pa.concat_arrays, zip(old, new, strict=True))
    order = pc.array_sort_indices(both)
    return _Run(both.take(order), files.take(order))
