"""The rows of small files that were parsed as one text, and mostly go on as one table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from core.formats.raw import BadLine, Hints, RawRows, Values


class Share(NamedTuple):
    """As `RawRows`, within a table that holds others too. Cutting it out takes half as long as parsing 24 rows."""

    table: pa.Table
    start: int
    lines: Values
    hints: Hints
    bad_lines: Sequence[BadLine]
    layout: Mapping[str, Any]
    labels: Mapping[str, str]

    @classmethod
    def of(cls, rows: RawRows) -> "Share":
        return cls(rows.data, 0, rows.lines, rows.hints, rows.bad_lines, rows.layout, rows.labels)

    def alone(self) -> RawRows:
        data = self.table.slice(self.start, len(self.lines))
        return RawRows(data, self.lines, self.hints, self.bad_lines, self.layout, self.labels)


def joined(shares: Sequence[Share]) -> pa.Table:
    """Their rows in this order. Neighbours are cut out together."""
    runs: list[tuple[pa.Table, int, int]] = []
    for share in shares:
        start = share.start
        if runs and runs[-1][0] is share.table and runs[-1][2] == start:
            start = runs.pop()[1]
        runs.append((share.table, start, share.start + len(share.lines)))
    return pa.concat_tables([table.slice(start, end - start) for table, start, end in runs]).combine_chunks()
