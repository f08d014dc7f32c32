"""What it means for rows to have a key, for every kind of target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

_FIRST_LOOK = 1000

Mode = Literal["upsert", "append", "replace"]


@dataclass(frozen=True)
class Key:
    """The columns that identify a row.

    A key that is not `unique` only says where to look: a row is known if an identical one is stored.
    """

    columns: tuple[str, ...] = ()
    unique: bool = False


def missing_key_faults(rows: pa.Table, key: Key) -> list[pa.ChunkedArray]:
    """For each column of a unique key that has gaps, a reason at each gap and nothing elsewhere."""
    gaps = {name: rows[name].is_null(nan_is_null=True) for name in key.columns if key.unique}
    return [
        pc.if_else(gap, f"{name} is missing, and it is part of the key", None)
        for name, gap in gaps.items()
        if pc.any(gap).as_py()
    ]


def latest_by_key(rows: pa.Table, columns: Sequence[str]) -> pa.Array:
    """Return the position of the last row of each key, in the order of the keys."""
    keys = [_sortable(rows[name]) for name in columns]
    # Each sort is stable, so the first column decides, and the last of a run of equal keys is the latest.
    order = pc.array_sort_indices(keys[-1])
    for values in reversed(keys[:-1]):
        order = order.take(pc.array_sort_indices(values.take(order)))
    if len(order) < 2:
        return order
    ordered = [values.take(order) for values in keys]
    ends_run = reduce(pc.or_, (pc.not_equal(values[:-1], values[1:]) for values in ordered))
    return order.filter(pa.concat_arrays([ends_run, pa.array([True])]))


def latest_rows(rows: pa.Table, columns: Sequence[str]) -> pa.Table:
    """The last row of each key, in the order of the keys."""
    return rows if are_rising(rows, columns) else rows.take(latest_by_key(rows, columns))


def are_rising(rows: pa.Table, columns: Sequence[str]) -> bool:
    """Readings mostly come in order, and this look takes a fifth of the time of sorting them."""
    if rows.num_rows < 2:
        return True
    if not all(map(_has_order, (rows.schema.field(name).type for name in columns))):
        return False
    if rows.num_rows > _FIRST_LOOK and not are_rising(rows.select(columns)[:_FIRST_LOOK], columns):
        return False
    rises = False
    for name in reversed(columns):
        earlier, later = rows[name][:-1], rows[name][1:]
        rises = pc.or_(pc.less(earlier, later), pc.and_(pc.equal(earlier, later), rises))
    return bool(pc.all(rises, skip_nulls=False).as_py())


def _has_order(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_integer(kind) or pa.types.is_timestamp(kind))


def _sortable(values: pa.ChunkedArray) -> pa.Array:
    whole = values.combine_chunks()
    if not pa.types.is_string(whole.type):
        return whole
    # A few names repeated many times sort much faster as their ranks.
    encoded = whole.dictionary_encode()
    return pc.rank(encoded.dictionary).take(encoded.indices)
