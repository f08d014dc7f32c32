"""Finds the earlier rows that new ones displace, under a key that a target names."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import FILE, ID
from core.history.row_log import Increment
from core.history.source_history import History
from core.tables.keys import latest_rows
from core.tables.matching import among_rows
from core.tables.schemas import conform


def with_holders(history: History, increment: Increment, columns: Sequence[str]) -> Increment:
    """An increment of new rows, with the row that holds each of their keys on both sides, if the two clash.

    So they meet as they would have in one round. A row of another file is corrected, unless it is of another series.
    """
    new, series = increment.after, history.shape.series_beyond(columns)
    if not (new.num_rows and set(columns) <= set(new.column_names)):
        return increment
    earlier = history.rows.find(new.select(columns), before_id=pc.min(new[ID]).as_py())
    if not (earlier.num_rows and (series or pc.any(pc.is_in(earlier[FILE], pc.unique(new[FILE]))).as_py())):
        return increment
    holders = latest_rows(earlier.sort_by(ID), columns)
    clashes = among_rows(holders, new.select([*columns, FILE]))
    if series:
        clashes = pc.or_(clashes, pc.invert(among_rows(holders, new.select([*columns, *series]))))
    holders = holders.filter(clashes).sort_by(ID)
    return Increment(holders, pa.concat_tables([holders, conform(new, holders.schema)]), increment.last_id)
