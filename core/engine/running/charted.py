"""The readings of a step that is read whole. They are kept for charts, and make up for the history that it lacks."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros
from core.engine.context import StepRun
from core.engine.running.dates_ahead import are_ahead
from core.engine.running.routes import Route
from core.history.one_of_each import OneOfEach
from core.history.parts import SUMMARY
from core.history.provenance import Provenance
from core.history.rolled_off import RolledOff, is_followed
from core.history.row_log import Increment
from core.history.source_history import History, Taken
from core.tables.schemas import stacked
from core.tables.series import times_of
from core.tables.table import Table

_HAS_DATES_AHEAD = "has_dates_ahead"
AsTable = Callable[[pa.Table, Table | None], Table]
"""Gives kept rows as steps take them, with the columns of a table that the step gives now."""


class Charted:
    def __init__(
        self, run: StepRun, routes: Sequence[Route], history: History, as_table: AsTable, gains_history: bool
    ) -> None:
        """The run in which a source `gains_history` reads it whole once more."""
        self._run, self._history, self._as_table = run, history, as_table
        node, rule = run.node, run.node.traits.history
        self.rolled_off = RolledOff(history)
        self._one_of_each = OneOfEach(history, run.origins, bool(rule and rule.names_series))
        fed = [route for route in routes if node in route.feeds and node.may_roll]
        is_needed = any(route.keeps_old_readings or node in route.tables for route in fed)
        self._follows = is_needed or (gains_history and is_followed(history.shelf.entries))
        self._counts_once = not node.inputs and any(
            route.keeps_old_readings or route.sums_up for route in fed
        )
        if not self._follows:
            self.rolled_off.forget()

    @property
    def has_dates_ahead(self) -> bool:
        summary = self._history.shelf.entries.get(SUMMARY, {})
        return bool(summary.get(_HAS_DATES_AHEAD)) and not self._run.node.has_history

    def keep(self, table: Table, answer: Provenance, is_present: bool) -> Table:
        """Give the rows that go on to the next steps."""
        history, now = self._history, micros(self._run.started)
        if not history.columns.names:
            history.note(is_for_charts=True)
        if not set(table.shape.series) <= set(table.columns):
            return table
        taken = list(history.take(table, self._run.origins, lambda place: answer, now))
        if is_present:
            self.note(table, taken)
        if pc.any(are_ahead(times_of(table), now)).as_py():
            history.note(**{_HAS_DATES_AHEAD: True})
        if not (self._counts_once and len(table) and history.shape.time in history.shape.key):
            return table
        standing, corrections = self._one_of_each.corrected(table)
        table = stacked([standing, self._as_table(corrections, table)]) if len(corrections) else table
        return self._one_of_each.distinct(table)

    def note(self, table: Table, taken: Sequence[Taken]) -> None:
        if self._follows:
            self.rolled_off.note(table, self._run.origins, taken)

    def withdraw_deleted(self) -> list[Increment]:
        """Call once the step has given all that it has."""
        traits = self._run.node.traits
        if not self._follows:
            return []
        return self.rolled_off.withdraw_deleted(traits.dating, traits.is_purged, traits.drops_old_rows)

    def as_tables(self, rolled_off: Iterable[pa.Table]) -> Iterator[Table]:
        for table in (self._as_table(rows, None) for rows in rolled_off):
            yield self._one_of_each.corrected(table)[0]
