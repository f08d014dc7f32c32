"""Version 0.1.0 kept no history. It knew the rows at its cursor by their digests."""

import hashlib
from collections import Counter

import pyarrow as pa

from core.tables.spelling import as_text


def take_known(rows: pa.Table, digests: Counter[str]) -> pa.Array:
    """Whether each row has one of the digests. Two rows may be alike, so each digest counts once."""
    known = []
    for cells in zip(*map(_spelled, rows.columns), strict=True):
        digest = hashlib.sha256(repr(cells).encode()).hexdigest()[:16]
        known.append(digests[digest] > 0)
        digests[digest] -= 1
    return pa.array(known, pa.bool_())


def _spelled(values: pa.ChunkedArray) -> list[str | None]:
    """The same whether the rest of its batch made 20 a whole number, a decimal or text."""
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())
    return list(as_text(values).to_pylist())
