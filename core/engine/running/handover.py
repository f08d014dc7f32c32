"""Tells which rows the targets got from a source before it had a history, so that they do not get them again."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, HOUR, SECOND
from core.engine.context import RunContext, StepRun
from core.engine.state import Kind
from core.history.columns import PREFIX
from core.history.source_history import History
from core.sensors.coverage import KEPT_DAYS, Day
from core.sensors.readings import series_names, times_of
from core.sensors.series import ASKED, read_positions
from core.tables.matching import among_rows, fingerprints
from core.tables.table import Table
from store import coverage

DELIVERED = f"{PREFIX}delivered"
"""A column that a source adds where its own position tells which rows were delivered."""
_ENTRY = "handover"


class Handover:
    """A reading was delivered if it lies behind the position that its series had, and its coverage shows it."""

    def __init__(self, run: StepRun, context: RunContext, history: History) -> None:
        self._run, self._context, self._history = run, context, history
        self._entries = history.shelf.entries
        if run.node.has_history and not (run.assignment.dry or history.columns.names or self._facts):
            self._begin()

    @property
    def _facts(self) -> dict[str, Any]:
        return dict(self._entries.get(_ENTRY, {}))

    @property
    def was_read_whole(self) -> bool:
        """If so, it now reads from its beginning, and the history lacks nothing once it has."""
        return bool(self._facts.get("was_read_whole"))

    def first_read(self) -> int | None:
        """The start of the first day whose readings the history may lack."""
        if not self._facts:
            return None
        with self._run.workspace.store.read() as db:
            stored = coverage.load_days(db, self._run.assignment.pipeline_id, 0, self._context.started // DAY)
        return min((day * DAY for day in stored.get(self._run.node.id, ())), default=None)

    def _begin(self) -> None:
        stored, files, cursors = (
            self._context.host.load_state(self._run.node.id, kind)
            for kind in (Kind.POSITION, Kind.FILE, Kind.CURSOR)
        )
        positions = {name: position.reached for name, position in read_positions(stored).items()}
        if not (positions or cursors):
            return
        was_polled = any(key.startswith(ASKED) for key in stored)
        self._entries[_ENTRY] = {
            "positions": positions,
            "was_read_whole": not (was_polled or files or cursors),
            "goes_by_time": was_polled or not (files or cursors),
        }
        if not files:  # Files are read again unasked.
            self._history.note(complete_from=self._context.started)

    def end_reading(self) -> None:
        """The source has been read without a failure."""
        if self._run.window:
            return
        if self.was_read_whole:
            self._history.note(complete_from=None)
        if self._history.complete_from is None:
            self._entries.pop(_ENTRY, None)

    def split(self, table: Table) -> tuple[Table, Table]:
        """The rows that were delivered, and the others."""
        facts = self._facts
        if DELIVERED in table.columns:
            was_delivered, table = table.data[DELIVERED], table.drop([DELIVERED])
        elif facts and len(table) and table.shape.time and (facts["goes_by_time"] or self._run.window):
            was_delivered = self._was_read(table, facts["positions"])
        else:
            return table.slice(0, 0), table
        history, key = self._history, list(table.shape.key)
        if key and set(key) <= set(history.columns.names) and pc.any(was_delivered).as_py():
            kept = history.rows.find(table.data.select(key).filter(was_delivered))
            # Corrections.
            was_delivered = pc.and_not(was_delivered, among_rows(table.data, kept.select(key)))
        return table.filter(was_delivered), table.filter(pc.invert(was_delivered))

    def _was_read(self, table: Table, positions: dict[str, int]) -> pa.ChunkedArray:
        names, times = series_names(table), times_of(table)
        places = pc.index_in(names, pa.array(list(positions), pa.string()))
        is_behind = pc.less_equal(times, pa.array(list(positions.values()), pa.int64()).take(places))
        is_behind = is_behind.fill_null(False)
        is_too_old = pc.less(times, (self._context.started // DAY - KEPT_DAYS + 1) * DAY)
        hours = pa.table({"series": names, "hour": pc.divide(times, HOUR)})
        cells = hours.filter(pc.and_not(is_behind, is_too_old)).group_by(hours.column_names).aggregate([])
        at = pc.index_in(*(fingerprints(rows, ["series", "hour"]) for rows in (hours, cells)))
        minute = pc.divide(pc.subtract(times, pc.multiply(hours["hour"], HOUR)), 60 * SECOND)
        bit = pc.bit_wise_and(pc.shift_right(self._covered_minutes(cells).take(at), minute), 1)
        return pc.and_(is_behind, pc.or_(is_too_old, pc.equal(bit, 1).fill_null(False))).fill_null(False)

    def _covered_minutes(self, cells: pa.Table) -> pa.Array:
        """For each series and hour, a bit for each minute that has had a reading."""
        if not cells.num_rows:
            return pa.array([], pa.int64())
        run, hours = self._run, cells["hour"].to_pylist()
        with run.workspace.store.read() as db:
            stored = coverage.load_days(db, run.assignment.pipeline_id, min(hours) // 24, max(hours) // 24)
        days = {
            number: Day(stored.get(run.node.id, {}).get(number)) for number in {hour // 24 for hour in hours}
        }
        found = zip(cells["series"].to_pylist(), hours, strict=True)
        return pa.array([days[hour // 24].hour(name, hour % 24).minutes for name, hour in found], pa.int64())
