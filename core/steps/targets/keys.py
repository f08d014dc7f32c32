"""The columns by which a target tells rows apart, and the refusal of a key that would lose some."""

from collections.abc import Sequence

import pyarrow as pa

from core.engine.table import Table
from core.errors import PipedeckError
from core.steps.sources.suggestions import likely_series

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
        if table.shape.time and table.shape.key == (table.shape.time,):
            _require_one_series(table.data.slice(0, _SAMPLE_ROWS), table.shape.time)
    return tuple(dict.fromkeys(map(table.find, named or table.shape.key)))


def _require_one_series(rows: pa.Table, time: str) -> None:
    """Under a key that is the time alone, each sensor's reading would replace another's."""
    times = len(rows[time].unique())
    if rows.num_rows < 1.5 * times:
        return
    plain = [
        field.name
        for field in rows.schema
        if not (pa.types.is_nested(field.type) or pa.types.is_null(field.type))
    ]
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
