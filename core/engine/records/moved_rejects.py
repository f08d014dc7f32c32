"""Finds the stored rejects that have come again at another line, as in a file that rolls on."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.records.recording import SavedTable
from core.engine.records.reject_keys import DIGEST, KEY, among
from core.engine.records.reject_lines import PLACE
from core.tables.matching import fingerprints, surplus
from core.tables.schemas import stacked_comparably


def moved(
    stored: Sequence[SavedTable], rows: pa.Table, content: list[str], met: pa.Array
) -> tuple[pa.Array, pa.Array]:
    """Whether each row is such a reject, and the digests of those. `met` has the digests that stayed in place.

    A row with a key may also have moved to another file, as in exports that overlap.
    """
    names = [*content, PLACE, KEY, DIGEST]
    near = [found for saved in stored if (found := _near(saved, rows, names, met))]
    if not near:
        return pa.repeat(False, len(rows)), pa.array([], pa.uint64())
    both = stacked_comparably([rows.select([name for name in names if name in rows.column_names]), *near])
    places = pc.if_else(both[KEY].is_null(), both[PLACE], None) if KEY in both.column_names else both[PLACE]
    likenesses = fingerprints(both.select(content).append_column(PLACE, places), [*content, PLACE])
    new, old = likenesses[: len(rows)], likenesses[len(rows) :]
    return pc.invert(surplus(new, old)), both[DIGEST][len(rows) :].filter(
        pc.invert(surplus(old, new))
    ).combine_chunks()


def _near(saved: SavedTable, rows: pa.Table, names: list[str], met: pa.Array) -> pa.Table | None:
    found = saved.columns(PLACE, KEY, DIGEST)
    is_near = among(found[PLACE], rows[PLACE])
    if KEY in saved.names and KEY in rows.column_names:
        is_near = pc.or_(is_near, among(found[KEY], rows[KEY]))
    is_near = pc.and_not(is_near, among(found[DIGEST], met))
    return saved.columns(*names).filter(is_near) if pc.any(is_near).as_py() else None
