"""A sample of the rows that a target was last given, to tell whether new rows would overwrite its values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.secrets.scrubber import Scrubber
from core.tables.census import Census, has_value
from core.tables.matching import fingerprints
from core.tables.sealing import scrubbed
from core.tables.table import Table, match_column

_MOST = 64
_MOST_KEYS = 100_000
Sample = Mapping[str, Sequence[str]]
"""The columns that each row left empty, by the row's key in hexadecimal."""


class Witnesses:
    def __init__(self, own_key: Sequence[str], scrubber: Scrubber) -> None:
        self._own_key, self._scrubber = own_key, scrubber
        self._drawn: list[tuple[str, list[str]]] = []

    def draw_from(self, table: Table) -> None:
        if self._key_of(table):
            self._drawn += self._described(table.take(_spread(len(table))))

    def sample(self) -> Sample:
        return dict(self._drawn[at] for at in _spread(len(self._drawn)))

    def met_again(self, sample: Sample, tables: Iterable[Table]) -> Iterator[set[str]]:
        """For each row of the sample that comes again: the columns in which it would lose its value."""
        wanted = pa.array(map(bytes.fromhex, sample), pa.binary())
        for table in filter(self._key_of, tables):
            for key, empty in self._described(table.filter(pc.is_in(self._keys(table), wanted))):
                yield set(empty) - set(sample[key])

    def _key_of(self, table: Table) -> list[str]:
        named = [match_column(name, table.columns) for name in self._own_key]
        return list(filter(None, named)) or list(table.shape.key)

    def _keys(self, table: Table) -> pa.Array:
        keys = scrubbed(table.select({name: name for name in self._key_of(table)}), self._scrubber)
        return fingerprints(keys.data, keys.columns)

    def _described(self, few: Table) -> list[tuple[str, list[str]]]:
        filled = {name: has_value(few.data[name]).to_pylist() for name in few.columns}
        return [
            (key.hex(), [name for name in filled if not filled[name][row]])
            for row, key in enumerate(self._keys(few).to_pylist())
        ]


class DistinctKeys:
    """Rows that repeat a key become one row in a target, so the usual number of rows can still be too few."""

    def __init__(self, key: Sequence[str]) -> None:
        self._key, self._rows = key, 0
        self._seen: list[pa.Array] = []

    def add(self, table: Table) -> None:
        columns = list(filter(None, (match_column(name, table.columns) for name in self._key)))
        if columns and len(table) and self._rows < _MOST_KEYS:
            self._seen.append(fingerprints(table.data.slice(0, _MOST_KEYS - self._rows), columns))
            self._rows += len(self._seen[-1])

    def counted_in(self, census: Census) -> Census:
        """The share of distinct keys is learned and judged as a column's share of values is."""
        if not self._rows:
            return census
        share = len(pa.chunked_array(self._seen).unique()) / self._rows
        filled = census.filled.copy()
        filled[f"a distinct {' and '.join(self._key)}"] = round(share * census.rows)
        return Census(census.rows, filled)


def _spread(count: int) -> list[int]:
    """Places from the first to the last, evenly apart."""
    return sorted({(count - 1) * at // (_MOST - 1) for at in range(_MOST)}) if count else []
