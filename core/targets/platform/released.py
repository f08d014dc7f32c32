"""Reads what version 0.1 recorded as sent: hashed keys with no time, spans of older readings, and its last request."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.sensors.readings import series_names
from core.targets.platform.cells import Cells, hashed, joined, levelled, sorted_json
from core.targets.platform.rows import DESTINATION, SERIES, RequestRows

SCHEME = "0.1"
_HALF = 2**32 - 1


def keys(rows: RequestRows, channel: str, key: tuple[str, ...]) -> list[pa.Array]:
    place = _json(rows.destination) if rows.destination else "null"
    items = [f'"{channel}"', place, *(_json(rows.column(name)).fill_null("null") for name in key)]
    return hashed(joined(["[", joined(items, rows.size, ", "), "]"], rows.size), 2)


def is_unchanged(rows: RequestRows, digests: pa.Array, shared: list[str], own: list[str] | None) -> pa.Array:
    """One half of a digest stands for the request's values, and the other for the whole row. Either will do."""
    columns = {name: rows.column(name) for name in rows.table.columns}
    place = _object({name: rows.field(name) for name in shared}, rows.size)
    whole = _object(columns, rows.size)
    body = whole if own is None else _object({name: rows.field(name) for name in own}, rows.size)
    [of_request] = hashed(joined(["[", place, ", ", body, "]"], rows.size), 1)
    [of_row] = hashed(whole, 1)
    same_request = pc.equal(pc.bit_wise_and(pc.bit_wise_xor(digests, of_request), _HALF), 0)
    same_row = pc.equal(pc.bit_wise_and(pc.bit_wise_xor(digests, of_row), ~_HALF), 0)
    return pc.or_(same_request, same_row)


def in_spans(rows: RequestRows, spans: dict[str, list[int]]) -> pa.Array:
    """Which rows lie between the first and the last time at which their series was sent."""
    time = rows.table.shape.time
    if not (time and rows.is_time(time)):
        return pa.repeat(False, rows.size)
    series = rows.extras[SERIES].text if SERIES in rows.extras else series_names(rows.table).combine_chunks()
    prefix = [_json(rows.extras[DESTINATION]), " "] if rows.destination else []
    names = pa.array(list(spans))
    places = pc.index_in(joined([*prefix, series], rows.size), names)
    # The series has been named since.
    places = pc.coalesce(places, pc.index_in(joined(prefix, rows.size), names))
    first, last = (pa.array(ends, pa.int64()).take(places) for ends in zip(*spans.values(), strict=True))
    times = rows.times(time)
    return pc.and_(pc.less_equal(first, times), pc.less_equal(times, last)).fill_null(False)


def entries_of(batch: dict[str, Any]) -> bytes:
    """As the migration packs them: the key, and half each of the digests of the request and of the row."""
    pairs = [(bytes.fromhex(key), bytes.fromhex(digest)) for key, digest in batch["entries"]]
    return b"".join(key + digest[2:6] + digest[14:18] for key, digest in pairs)


def _json(cells: Cells) -> pa.Array:
    return cells.spelled_by(lambda value: sorted_json(levelled(value))).take(cells.codes)


def _object(fields: dict[str, Cells], size: int) -> pa.Array:
    members = [
        pc.binary_join_element_wise(f", {sorted_json(name)}: ", _json(fields[name]), "")
        for name in sorted(fields)
    ]
    return joined(["{", pc.binary_replace_slice(joined(members, size), 0, 2, ""), "}"], size)
