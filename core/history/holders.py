"""Finds the earlier lines of a file that new ones displace, under a key that a target names."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import FILE, ID
from core.history.row_log import Increment, RowLog
from core.tables.keys import latest_rows
from core.tables.matching import among_rows
from core.tables.schemas import conform


def with_holders(log: RowLog, increment: Increment, columns: Sequence[str]) -> Increment:
    """An increment of new rows, with the row that holds each of their keys on both sides, if it is of their file.

    So the two meet as they would have in one round. A row of another file is corrected, and needs no meeting.
    """
    new = increment.after
    if not (new.num_rows and set(columns) <= set(new.column_names)):
        return increment
    earlier = log.find(new.select(columns), before_id=pc.min(new[ID]).as_py())
    if not pc.any(pc.is_in(earlier[FILE], pc.unique(new[FILE]))).as_py():
        return increment
    holders = latest_rows(earlier.sort_by(ID), columns)
    holders = holders.filter(among_rows(holders, new.select([*columns, FILE]))).sort_by(ID)
    return Increment(holders, pa.concat_tables([holders, conform(new, holders.schema)]), increment.last_id)
