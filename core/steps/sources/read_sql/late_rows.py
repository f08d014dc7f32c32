"""Finds the rows that were committed behind a cursor, after one with a higher value had been read.

The last values that were read are remembered one by one, and looked up again on every run. Of those before them
only a digest is kept, which is checked once, when every transaction of their time should have ended.
"""

import hashlib
import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple

import pyarrow as pa

from core.connections.sql.fitting import without_end_zeros
from core.errors import PipedeckError
from core.steps.sources.read_sql.selection import Selection
from core.tables.spelling import is_moment, is_number, spell_times

LONGEST_COMMIT = timedelta(hours=1)
RECENT_ROWS = 5_000
_VALUES_PER_QUERY = 500


class _Stretch(NamedTuple):
    after: Any
    last: Any
    digest: str
    read_at: int


class LateRows:
    """Holds every value above `_floor` and below the cursor, each with its number of rows and when it was read."""

    def __init__(self, selection: Selection, name: str, stored: str | None, cursor: Any, now: int) -> None:
        self._selection, self._name, self._now = selection, name, now
        self._column = selection.database.quote(name)
        fields = json.loads(zlib.decompress(b64decode(stored))) if stored else [cursor, [], [], [], []]
        self._floor, self._values, self._counts, self._read_at, stretches = fields
        self._stretches = list(map(_Stretch._make, stretches))

    def packed(self) -> str:
        fields = [self._floor, self._values, self._counts, self._read_at, self._stretches]
        return b64encode(zlib.compress(json.dumps(fields).encode(), 1)).decode()

    def has_restarted(self, cursor: Any) -> bool:
        """Whether so many of the last values are gone that the column must have begun again."""
        middle = self._values[len(self._values) // 2] if self._values else cursor
        return not self._selection.has(f"{self._column} >= pipedeck_middle", {"pipedeck_middle": middle})

    def missed(self, cursor: Any) -> Iterator[pa.Table]:
        """Give the rows below the cursor that may not have been read."""
        due = self._now - LONGEST_COMMIT.total_seconds()
        for stretch in [stretch for stretch in self._stretches if stretch.read_at <= due]:
            between = self._between(stretch.after, "<=", stretch.last)
            if _digest(*self._counted(*between)) != stretch.digest:
                yield from self._selection.rows(*between, [self._name])
            self._stretches.remove(stretch)
        values, counts = self._counted(*self._between(self._floor, "<", cursor))
        known = dict(zip(self._values, zip(self._counts, self._read_at, strict=True), strict=True))
        before = [known.get(value, (0, self._now)) for value in values]
        yield from self._rows_at(
            [v for v, n, (had, _) in zip(values, counts, before, strict=True) if n > had]
        )
        self._values, self._counts, self._read_at = values, counts, [read_at for _, read_at in before]
        self._shorten()

    def add(self, values: list[Any], counts: list[int]) -> None:
        """Note the next values, all of whose rows were read."""
        self._values += values
        self._counts += counts
        self._read_at += [self._now] * len(values)
        self._shorten()

    def _shorten(self) -> None:
        cut, rows = len(self._values), 0
        while cut and (rows := rows + self._counts[cut - 1]) <= RECENT_ROWS:
            cut -= 1
        if not cut:
            return
        last, read_at = self._values[cut - 1], max(self._read_at[:cut])
        if self._now - read_at < LONGEST_COMMIT.total_seconds():
            digest = _digest(self._values[:cut], self._counts[:cut])
            self._stretches.append(_Stretch(self._floor, last, digest, read_at))
        self._floor = last
        del self._values[:cut], self._counts[:cut], self._read_at[:cut]

    def _between(self, after: Any, up_to: str, last: Any) -> tuple[str, dict[str, Any]]:
        lower = "" if after is None else f"{self._column} > pipedeck_after AND "
        return f"{lower}{self._column} {up_to} pipedeck_last", {
            "pipedeck_after": after,
            "pipedeck_last": last,
        }

    def _counted(self, condition: str, bounds: dict[str, Any]) -> tuple[list[Any], list[int]]:
        values, counts = [], []
        for rows in self._selection.counts(self._name, condition, bounds):
            values += storable(rows[0])
            counts += rows[1].to_pylist()
        return values, counts

    def _rows_at(self, values: list[Any]) -> Iterator[pa.Table]:
        for start in range(0, len(values), _VALUES_PER_QUERY):
            some = values[start : start + _VALUES_PER_QUERY]
            bound = {f"pipedeck_{number:03}": value for number, value in enumerate(some)}
            yield from self._selection.rows(f"{self._column} IN ({', '.join(bound)})", bound, [self._name])


def storable(values: pa.Array | pa.ChunkedArray) -> list[Any]:
    """As JSON can hold them. A server reads a time or an exact decimal back from its text."""
    kind = values.type
    if pa.types.is_timestamp(kind):
        values = spell_times(values, separator=" ", zone="")
    elif is_moment(kind) or pa.types.is_decimal(kind):
        values = without_end_zeros(values.cast(pa.string()))
    elif len(values) and not (is_number(kind) or pa.types.is_string(kind)):
        raise PipedeckError("The `cursor` column holds no numbers, times or text.", "Name another column.")
    return list(values.to_pylist())


def _digest(values: list[Any], counts: list[int]) -> str:
    return hashlib.sha256(json.dumps([values, counts]).encode()).hexdigest()[:16]
