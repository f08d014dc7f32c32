"""Finds the kept rows that changed ones compete with, under a key that a target names."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.history.columns import FILE, ID
from core.history.row_log import Increment
from core.history.source_history import History
from core.tables.keys import latest_rows
from core.tables.matching import among_rows
from core.tables.schemas import conform


def with_rivals(
    history: History, increment: Increment, columns: Sequence[str], is_late: bool, is_repeat: bool = False
) -> Increment:
    """The increment, with the unchanged rows on both sides that a target with this key must see beside it.

    `is_late` says that a new row may be older than one that its series had.
    """
    shape = history.shape
    if increment.before.num_rows or is_repeat or (is_late and shape.is_latest_value(columns)):
        return _with_all(history, increment, columns)
    if is_late or not shape.time or shape.series_beyond(columns):
        return _with_holders(history, increment, columns)
    return increment


def _with_all(history: History, increment: Increment, columns: Sequence[str]) -> Increment:
    schema = history.rows.nothing().schema
    sides = [conform(rows, schema) for rows in increment[:2]]
    changed = pa.concat_tables(sides)
    rivals = history.rows.find(changed.select(columns))
    rivals = rivals.filter(pc.invert(pc.is_in(rivals[ID], changed[ID])))
    before, after = (pa.concat_tables([rivals, rows]).sort_by(ID) for rows in sides)
    return Increment(before, after, increment.last_id)


def _with_holders(history: History, increment: Increment, columns: Sequence[str]) -> Increment:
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
