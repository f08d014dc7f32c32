"""How many rows there are, how full their columns are, and when a count has collapsed."""

from collections import Counter
from dataclasses import dataclass, field
from math import sqrt

import pyarrow as pa
import pyarrow.compute as pc

FEWEST_MISSED = 3
"""A count that is usually lower may well be zero."""
_SIGMAS = 2.5


@dataclass
class Census:
    rows: int = 0
    filled: Counter[str] = field(default_factory=Counter)
    """How many rows have a value, by column."""

    @classmethod
    def of(cls, rows: pa.Table) -> "Census":
        census = cls()
        census.add(rows)
        return census

    def add(self, rows: pa.Table) -> None:
        self.rows += rows.num_rows
        for name, values in zip(rows.column_names, rows.columns, strict=True):
            self.filled[name] += pc.sum(has_value(values), min_count=0).as_py()


def has_value(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_string(values.type):
        return pc.binary_length(values).cast(pa.bool_()).fill_null(False)
    return values.is_valid()


def has_collapsed(count: float, usual: float, fewest_missed: int = FEWEST_MISSED) -> bool:
    """Whether over half is missing, and more than chance explains: 3 in place of 8 is no collapse."""
    if not count:
        return usual >= fewest_missed
    return usual - count > max(usual / 2, _SIGMAS * sqrt(usual))
