"""How rows become entries in the log of what was sent.

An edit to a key or a body starts a new scheme. Old entries stay as they are, and a row is looked for under
each scheme that its channel has used, so an edit sends nothing again.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import pyarrow as pa

from core.targets.platform.cells import Cells, digest, hashed, summed_hashes
from core.targets.platform.rows import DESTINATION, RequestRows

_NO_TIME = -(2**63)


@dataclass(frozen=True)
class Scheme:
    channel: str
    columns: tuple[str, ...]
    """The key."""
    time: str | None
    """The one of them that is a time."""
    values: tuple[str, ...] | None
    """The other names that the request uses. None is every column."""

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        values = stored["values"]
        return cls(
            stored["channel"],
            tuple(stored["columns"]),
            stored["time"],
            None if values is None else tuple(values),
        )

    def dump(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def name(self) -> str:
        return digest(self.dump(), 8)

    @property
    def key(self) -> tuple[str, ...]:
        """Without the time."""
        return tuple(name for name in self.columns if name != self.time)

    def following(self, rows: RequestRows, present: "Scheme") -> "Scheme | None":
        """With today's names for the columns that were renamed. None if the rows cannot give its key."""
        time = self.time and (self.time if rows.is_time(self.time) else present.time)
        key = self.key if all(map(rows.has_column, self.key)) else present.key
        if len(key) != len(self.key) or bool(time) != bool(self.time):
            return None
        return replace(self, columns=key, time=time)

    def keys(self, rows: RequestRows) -> tuple[pa.Array, pa.Array]:
        """Each row's `at` and `key`."""
        fields = _numbered(map(rows.column, self.key))
        if rows.destination:
            fields[DESTINATION] = rows.destination
        if self.time:
            return rows.times(self.time).fill_null(_NO_TIME), summed_hashes(fields, rows.size)[0]
        at, key = summed_hashes(fields, rows.size, 2)
        return at, key

    def digests(self, rows: RequestRows) -> pa.Array | None:
        """None if the rows lack one of its values."""
        if self.values is None:
            fields = {name: rows.column(name) for name in rows.table.columns if name != self.time}
        elif all(map(rows.has, self.values)):
            fields = _numbered(map(rows.field, self.values))
        else:
            return None
        return summed_hashes(fields, rows.size)[0]


class Attempt:
    """Rows with no key are known by their content, and their count among equal rows, for as long as one token lasts."""

    def __init__(self, channel: str, pipeline_id: int, token: str) -> None:
        self.token, self.prefix = token, f"attempt {digest([channel, pipeline_id], 8)} "
        self.name = self.prefix + digest(token, 8)
        self._seen: Counter[int] = Counter()

    def keys(self, contents: pa.Array) -> tuple[pa.Array, pa.Array]:
        [at] = hashed(contents, 1)
        counts = []
        for content in at.to_pylist():
            self._seen[content] += 1
            counts.append(self._seen[content])
        return at, pa.array(counts, pa.int64())


def _numbered(fields: Iterable[Cells]) -> dict[str, Cells]:
    """By their places, so that renaming a column changes no hash."""
    return {str(place): cells for place, cells in enumerate(fields)}
