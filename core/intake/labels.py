"""Copies what a file says of all its rows, such as its station, into columns."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from core.formats.raw import RawRows
from core.tables.table import match_column


def label_columns(rows: RawRows, wanted: Iterable[str], columns: Sequence[str]) -> dict[str, str]:
    """By the name of its column, each of the file's labels that is `wanted` and is not a column already."""
    found: dict[str, str] = {}
    for name in wanted:
        label = match_column(name, list(rows.labels))
        if label and not match_column(name, [*columns, *found]):
            found[name] = label
    return found


def labelled(rows: RawRows, wanted: Iterable[str]) -> pa.Table:
    data = rows.data
    for name, label in label_columns(rows, wanted, data.column_names).items():
        data = data.append_column(name, pa.repeat(pa.scalar(rows.labels[label]), data.num_rows))
    return data
