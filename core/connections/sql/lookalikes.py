"""Finds the keys that differ, but that a table's collation takes for one, such as Mühle and muhle."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from core.connections.sql.database import Database, SqlColumn
from core.connections.sql.merging import NUMBER, Merge
from core.connections.sql.row_fitter import Fitted
from core.tables.matching import among_rows


def loose_columns(fitted: Fitted) -> list[SqlColumn]:
    """Those of a unique key. A table that pipedeck has made has none."""
    key = fitted.key
    return [
        column for column in fitted.columns if column.is_loose and key.unique and column.name in key.columns
    ]


def has_lookalikes(database: Database, rows: pa.Table, columns: list[SqlColumn]) -> bool:
    """Whether any column has two values that it takes for one. A few series make this a small question."""
    for column in columns:
        if len(values := pc.unique(rows[column.name])) > 1:
            staged = database.stage([column], pa.table({column.name: values}))
            [(count,)] = database.execute(
                f"SELECT count(DISTINCT {database.collated('s', column)}) FROM {staged} AS s"
            )
            if count < len(values):
                return True
    return False


def without_lookalikes(
    database: Database, table: str, fitted: Fitted, earlier: pa.Table | None = None
) -> Fitted:
    """Give a fault to each row whose key is taken by a stored row in another spelling, or by an earlier row.

    A replacement gives the keys of its `earlier` rounds, which then count in place of the stored ones.
    """
    key = fitted.key
    keys = every = database.spelled_for(table, fitted.rows.select(key.columns), key)
    if earlier is not None:
        every = pa.concat_tables([earlier, keys], promote_options="permissive")
    columns = [column for column in fitted.columns if column.name in key.columns]
    staged = database.stage(
        [*columns, SqlColumn(NUMBER, str(database.declare(pa.int64(), 0)))],
        every.append_column(NUMBER, pa.arange(0, len(every))),
    )
    owners = Merge(database, staged, table, columns, key).owners(keeps_stored=earlier is None)
    is_kept = pa.chunked_array([among_rows(keys, every.take(pa.array(owners, pa.int64())))]).combine_chunks()
    if not is_kept.false_count:
        return fitted
    names = " or ".join(column.name for column in loose_columns(fitted))
    reason = (
        f"another row has the same key but for case, accents or spaces in {names}, which the table's collation "
        "ignores; give the column an exact collation, or spell the two alike if they are one"
    )
    faults = pc.if_else(is_kept, None, reason)
    if fitted.faults is not None:
        known = fitted.faults.combine_chunks()
        faults = pc.replace_with_mask(known, known.is_null(), faults)
    return replace(fitted, rows=fitted.rows.filter(is_kept), faults=pa.chunked_array([faults]))
