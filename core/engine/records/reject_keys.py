"""Finds the stored rejects whose key has come again, without reading those of other times."""

from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.records.recording import SavedTable
from core.tables.table import Table

DIGEST, KEY, KEY_TIME = "__digest", "__key", "__key_time"


def key_columns(table: Table) -> dict[str, pa.ChunkedArray]:
    """Each row's key as one text and, if the time is part of it, that time."""
    columns = [table.data[name] for name in table.shape.key]
    if not columns or any(pa.types.is_nested(each.type) or pa.types.is_binary(each.type) for each in columns):
        return {}
    quick = (column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column for column in columns)
    keys = {KEY: pc.binary_join_element_wise(*(column.cast(pa.string()) for column in quick), "\x1f")}
    times = _key_times(table)
    return keys if times is None else keys | {KEY_TIME: times}


def _key_times(table: Table) -> pa.ChunkedArray | None:
    time = table.shape.time
    timed = time in table.shape.key and pa.types.is_timestamp(table.data[time].type)
    return table.data[time].cast(pa.int64()) if timed else None


def _span(times: pa.ChunkedArray | None) -> tuple[int, int] | None:
    if times is None or times.null_count == len(times):
        return None
    ends = pc.min_max(times).as_py()
    return ends["min"], ends["max"]


class StoredKeys:
    """One file of rejects, as it was when the run first looked."""

    def __init__(self, saved: SavedTable) -> None:
        self._saved = saved
        timed = KEY_TIME in self._saved.names
        self._span = _span(self._saved.columns(KEY_TIME)[KEY_TIME] if timed else None)

    def may_lie_in(self, span: tuple[int, int] | None) -> bool:
        if self._span and span:
            return self._span[0] <= span[1] and span[0] <= self._span[1]
        return KEY in self._saved.names

    @cached_property
    def keys(self) -> pa.Table:
        return self._saved.columns(KEY, DIGEST).select([KEY, DIGEST])


def met_again(stored: Sequence[StoredKeys], rows: Table) -> list[pa.Array]:
    """The digests of the stored rejects that have the key of one of these rows."""
    span = _span(_key_times(rows)) if stored else None
    near = [each.keys for each in stored if each.may_lie_in(span)]
    if not near or not (given := key_columns(rows)):
        return []
    candidates = pa.concat_tables(near)
    return list(candidates[DIGEST].filter(among(candidates[KEY], given[KEY])).chunks)


def among(values: pa.ChunkedArray, others: pa.ChunkedArray) -> pa.ChunkedArray:
    """Hashing takes longer than looking up, so only the shorter side is hashed whole."""
    if len(others) > len(values):
        others = others.filter(pc.is_in(others, values))
    return pc.is_in(values, others, skip_nulls=True)
