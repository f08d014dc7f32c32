"""The columns that the history keeps beside a source's own."""

import pyarrow as pa

from core.history.parts import READ_AT as READ_AT

PREFIX = "_pipedeck_"
ID = f"{PREFIX}id"
"""Rises in the order of first reading. A correction keeps the id of the row that it replaces."""
CHANGE = f"{PREFIX}change"
PLACE, LINE = f"{PREFIX}place", f"{PREFIX}line"
FILE, HEADER = f"{PREFIX}file", f"{PREFIX}header"
"""The `Provenance` of the row."""
CLASHES = f"{PREFIX}clashes"
"""Whether another row has its key."""
GONE = f"{PREFIX}gone"
"""True in the revision that withdraws a row."""
COPY_OF, SEEN = f"{PREFIX}copy_of", f"{PREFIX}seen"
"""For a further sighting of a row: that row's id, and the change in which it was seen."""

BOOKKEEPING = pa.schema(
    {
        ID: pa.int64(),
        CHANGE: pa.int64(),
        READ_AT: pa.int64(),
        PLACE: pa.string(),
        LINE: pa.int64(),
        FILE: pa.int64(),
        HEADER: pa.int64(),
        CLASHES: pa.bool_(),
        GONE: pa.bool_(),
    }
)


def own_columns(rows: pa.Table) -> list[str]:
    return [name for name in rows.column_names if not name.startswith(PREFIX)]


def with_values(rows: pa.Table, values: dict[str, object]) -> pa.Table:
    """Set or add bookkeeping columns, each to an array or to one whole number or truth value."""
    for name, value in values.items():
        if isinstance(value, int):
            value = pa.repeat(
                pa.scalar(value, pa.bool_() if isinstance(value, bool) else pa.int64()), len(rows)
            )
        index = rows.schema.get_field_index(name)
        rows = rows.append_column(name, value) if index < 0 else rows.set_column(index, name, value)
    return rows
