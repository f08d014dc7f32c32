"""Copies what a file says of all its rows, such as its station, into columns."""

from collections.abc import Iterable

import pyarrow as pa

from core.formats.raw import RawRows
from core.tables.table import match_column


def labelled(rows: RawRows, wanted: Iterable[str]) -> pa.Table:
    """The rows, with each of the file's labels that is `wanted` and is not a column already."""
    data = rows.data
    for name in wanted:
        label = match_column(name, list(rows.labels))
        if label and not match_column(name, data.column_names):
            data = data.append_column(name, pa.repeat(pa.scalar(rows.labels[label]), data.num_rows))
    return data
