"""A list that comes again in another spelling is no correction, so it takes the spelling that was kept.

A list that was kept under a type has the decimals and the fields of its neighbours, and in their order.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.history.row_log import RowLog
from core.history.scope import Scope
from core.tables.json_lists import holds_lists, meaning
from core.tables.matching import among_rows, fingerprints


def spelled_as_kept(
    rows: pa.Table, log: RowLog, identifying: Sequence[str], content: Sequence[str]
) -> pa.Table:
    if not (log.added and (listed := [name for name in content if holds_lists(rows[name])])):
        return rows
    others = [name for name in identifying if name not in listed]
    kept = log.find(rows.select(others)) if others else pa.concat_tables([log.nothing(), *log.read(Scope())])
    for name in listed if kept.num_rows else ():
        rows = rows.set_column(rows.schema.get_field_index(name), name, _respelled(rows, kept, name, others))
    return rows


def _respelled(rows: pa.Table, kept: pa.Table, name: str, others: list[str]) -> pa.Array | pa.ChunkedArray:
    differs = pc.invert(among_rows(rows, kept.select([*others, name])))
    if others:
        differs = pc.and_(differs, among_rows(rows, kept.select(others)))
    if not differs.true_count:
        return rows[name]
    doubtful = rows.filter(differs)
    twins = pc.index_in(_meanings(doubtful, name, others), _meanings(kept, name, others))
    spellings = pc.coalesce(kept[name].take(twins), doubtful[name])
    return pc.replace_with_mask(rows[name].combine_chunks(), differs, spellings.combine_chunks())


def _meanings(rows: pa.Table, name: str, others: list[str]) -> pa.Array:
    meanings = pa.array(map(meaning, rows[name].to_pylist()), pa.string())
    return fingerprints(rows.select(others).append_column(name, meanings), [*others, name])
