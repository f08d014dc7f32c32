"""What version 0.1.0 remembered of a cursor, as it had no history: the last values, and digests of the rows at it."""

import hashlib
import json
import zlib
from base64 import b64decode
from collections import Counter
from collections.abc import MutableMapping
from typing import Any

import pyarrow as pa

from core.tables.spelling import as_text


class ReleasedCursor:
    def __init__(self, entries: MutableMapping[str, Any], name: str) -> None:
        self._entries, self._keys = entries, (f"column {name}", f"behind {name}")
        mark, packed = entries.get(self._keys[0], {}), entries.get(self._keys[1])
        self.value, self._digests = mark.get("value"), Counter(mark.get("digests", ()))
        fields = json.loads(zlib.decompress(b64decode(packed))) if packed else [self.value, [], []]
        self.floor, values, counts = fields[:3]
        self.middle = values[len(values) // 2] if values else self.value
        self._rows = Counter(dict(zip(map(str, values), counts, strict=True)))
        if not self._digests:
            self._rows[str(self.value)] = mark.get("ties", 0)

    def was_delivered(self, rows: pa.Table, values: list[Any]) -> list[bool]:
        """Of the rows that share a value, the first ones count as those that were read."""
        delivered = []
        for index, value in enumerate(map(str, values)):
            is_digested = value == str(self.value) and value not in self._rows
            counts, name = (
                (self._digests, _digest(rows.slice(index, 1))) if is_digested else (self._rows, value)
            )
            delivered.append(counts[name] > 0)
            if delivered[-1]:
                counts[name] -= 1
        return delivered

    def forget(self) -> None:
        self.value = None
        for key in self._keys:
            self._entries.pop(key, None)


def _digest(row: pa.Table) -> str:
    return hashlib.sha256(repr(tuple(map(_spelled, row.columns))).encode()).hexdigest()[:16]


def _spelled(cell: pa.ChunkedArray) -> Any:
    """The same whether the rest of its batch made 20 a whole number, a decimal or text."""
    if pa.types.is_decimal(cell.type):
        cell = cell.cast(pa.string()).cast(pa.float64())
    return as_text(cell)[0].as_py()
