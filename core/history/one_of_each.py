"""Makes one reading of those that several files of a source give, when it is read whole."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import LINE, PLACE
from core.history.provenance import Provenance
from core.history.scope import Scope
from core.history.source_history import History
from core.tables.matching import among_rows, digests
from core.tables.origins import LINE_BITS, Origins
from core.tables.schemas import stacked
from core.tables.spool import Spool
from core.tables.table import Table


def one_of_each(
    rows: Spool,
    history: History,
    origins: Origins,
    provenance: Callable[[int], Provenance],
    known: History | None,
) -> Iterator[Table]:
    """An empty `history` settles the rows that share a key, as in a first run. Each stays where it was read.

    The source's own history is `known`, if it has one. It can tell a correction from an old file that was saved again.
    """
    if not (rows.rows and (is_repeated := _are_repeated(rows)).true_count):
        yield from rows.tables()
        return
    repeated = [table.filter(mask) for table, mask in _with_masks(rows, is_repeated)]
    for table in _without_corrected(repeated, known) if known else repeated:
        list(history.take(table, origins, provenance, 0))
    kept = pa.concat_tables(history.rows.read(Scope()))
    settled = Table(kept.select(rows.columns), origins.joined(kept[PLACE], kept[LINE], None), rows.shape)
    for table, mask in _with_masks(rows, is_repeated):
        is_here = pc.is_in(settled.origins, table.origins.filter(mask))
        both = stacked([table.filter(pc.invert(mask)), settled.filter(is_here)])
        settled = settled.filter(pc.invert(is_here))
        yield both.take(pc.sort_indices(pc.index_in(both.origins, table.origins)))


def _without_corrected(tables: list[Table], known: History) -> Iterator[Table]:
    """Where the files still hold the version that stands, the others give way to it."""
    key, conformed = list(tables[0].shape.key), [known.conformed(table.data) for table in tables]
    shown = pa.concat_tables(conformed)
    kept = known.rows.find(shown.select(key)).select(shown.column_names)
    standing = kept.filter(among_rows(kept, shown))
    for table, rows in zip(tables, conformed, strict=True):
        yield table.filter(
            pc.or_(among_rows(rows, standing), pc.invert(among_rows(rows, standing.select(key))))
        )


def _are_repeated(rows: Spool) -> pa.Array:
    """Within one file or answer, only a row that is the same in every column repeats another."""
    places = {
        place
        for table in rows.tables()
        for place in pc.unique(pc.shift_right(table.origins, LINE_BITS)).to_pylist()
    }
    names = list(rows.shape.key) if len(places) > 1 else rows.columns
    keys = digests((table.data.select(names) for table in rows.tables()), shorten=rows.is_large)
    distinct, counts = pc.value_counts(keys).flatten()
    return pc.is_in(keys, distinct.filter(pc.greater(counts, 1)))


def _with_masks(rows: Spool, mask: pa.Array) -> Iterator[tuple[Table, pa.Array]]:
    start = 0
    for table in rows.tables():
        yield table, mask[start : start + len(table)]
        start += len(table)
