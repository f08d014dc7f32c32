"""The columns by which a target tells rows apart, and the refusal of a key that would lose some."""

from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.records.origins import LINE_BITS
from core.errors import PipedeckError
from core.intake.suggestions import likely_series
from core.tables.table import Table

_SAMPLE_ROWS = 20_000
_MOST_CORRECTIONS = 3
"""More rows than this for each time are not versions of one reading."""


def key_columns(named: Sequence[str], table: Table, upsert: bool) -> tuple[str, ...]:
    """The columns that the step names, or else the table's own key."""
    if upsert and not named:
        if not table.shape.key:
            raise PipedeckError(
                "These rows have no key, so an upsert cannot tell a new row from a known one.",
                "Set `key` on this step or `time` on the source, or choose another `mode`, such as append. "
                "A step that changes or drops a key column loses the key.",
            )
        if time := _lone_time(table):
            _require_one_series(table.data.slice(0, _SAMPLE_ROWS), time)
    return tuple(dict.fromkeys(map(table.find, named or table.shape.key)))


def without_lost_rows(table: Table, run: StepRun) -> Table:
    """Nobody has said that the time alone identifies a row, so one that would be overwritten is a reject."""
    if (lost := _lost_to_later_rows(table)) is None:
        return table
    run.rejects.add(
        table.filter(lost),
        "a later row has the same time and other values; set the source's `series` to keep both, "
        f"or `key: {table.shape.time}` to drop the earlier",
        outdated=True,
    )
    return table.filter(pc.invert(lost))


def _lost_to_later_rows(table: Table) -> pa.ChunkedArray | None:
    """Under a key that is the time alone: which rows hold a value that a later row of their file would replace."""
    time = _lone_time(table)
    if not time or pc.count_distinct(table.data[time]).as_py() == len(table):
        return None
    times = table.data[time]
    latest = table.take(pc.subtract(len(table) - 1, pc.index_in(times, times[::-1])))
    differences = (
        pc.coalesce(pc.not_equal(table.data[name], latest.data[name]), pc.is_valid(table.data[name]))
        for name in _plain_columns(table.data)
    )
    same_place = pc.equal(*(pc.shift_right(rows.origins, LINE_BITS) for rows in (table, latest)))
    return pc.and_(reduce(pc.or_, differences), pc.and_(same_place, times.is_valid())).fill_null(False)


def _lone_time(table: Table) -> str | None:
    return table.shape.time if table.shape.key == (table.shape.time,) else None


def _plain_columns(rows: pa.Table) -> list[str]:
    return [
        each.name
        for each in rows.schema
        if not (pa.types.is_nested(each.type) or pa.types.is_null(each.type))
    ]


def _require_one_series(rows: pa.Table, time: str) -> None:
    """Under a key that is the time alone, each sensor's reading would replace another's."""
    times = len(rows[time].unique())
    if rows.num_rows < 1.5 * times:
        return
    plain = _plain_columns(rows)
    rows = _distinct(rows, plain)
    series = likely_series(rows, time) or []
    # Rows that differ in a label alone, such as their file, are copies of one reading.
    readings = _distinct(rows, [name for name in plain if name not in series]).num_rows
    if readings >= 1.5 * times if series else readings > _MOST_CORRECTIONS * times:
        raise PipedeckError(
            "These rows share their times, so an upsert would keep only one for each time.",
            f"Give the source `series: [{', '.join(series) or 'COLUMN'}]`, or this step a `key` that tells them "
            f"apart. If the later row should win, set `key: {time}`.",
        )


def _distinct(rows: pa.Table, columns: list[str]) -> pa.Table:
    return rows.group_by(columns, use_threads=False).aggregate([])
