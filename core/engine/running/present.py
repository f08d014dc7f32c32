"""The readings of a step that gives all that it has in each run. If it has no history, they are kept for charts."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros
from core.engine.context import StepRun
from core.engine.expectations.losses import Losses
from core.engine.running.dates_ahead import are_ahead
from core.engine.running.routes import Route
from core.history.columns import ID
from core.history.parts import SUMMARY
from core.history.provenance import Provenance
from core.history.shown import Shown
from core.history.source_history import History, Taken
from core.tables.series import times_of
from core.tables.spool import Spool
from core.tables.table import Table

_HAS_DATES_AHEAD = "has_dates_ahead"
AsTable = Callable[[pa.Table, Table | None], Table]
"""Gives kept rows as steps take them, with the columns of a table that the step gives now."""


class PresentReadings:
    def __init__(
        self, run: StepRun, routes: Sequence[Route], history: History, as_table: AsTable, gains_history: bool
    ) -> None:
        """Of a source that `gains_history`, the rows that were kept for charts may have been deleted since."""
        self._run, self._history, self._as_table = run, history, as_table
        node, spools = run.node, run.assignment.scratch / "spools"
        self._shown = Shown(history, run.origins, Spool(node.id, spools))
        fed = [route for route in routes if node in route.feeds]
        rolling = [route for route in fed if route.feed(node).may_roll]
        # Files tell their history what they have lost. A log of a query's rows keeps those that have gone.
        is_joined = any(route.tables or not route.is_linear for route in fed if node in route.histories)
        may_delete = node.traits.is_purged and run.gives_all_at_once and is_joined
        self._follows = (
            (gains_history and not node.inputs)
            or may_delete
            or any(route.keeps_old_readings for route in rolling)
        )
        self._meets_own_key = any(route.sink.traits.own_key for route in fed if route.feed(node).gives_all)
        if not self._follows:
            self._shown.forget()

    @property
    def has_dates_ahead(self) -> bool:
        return bool(self._history.shelf.entries.get(SUMMARY, {}).get(_HAS_DATES_AHEAD))

    def chart(self, table: Table, answer: Provenance) -> None:
        if not self._history.columns.names:
            self._history.note(is_for_charts=True)
        if _has_series(table):
            now = micros(self._run.started)
            list(self._history.take(table, self._run.origins, lambda place: answer, now))

    def note(self, table: Table) -> None:
        """Call once the rows are kept."""
        if not (len(table) and table.shape.time and self._history.shape.time and _has_series(table)):
            return
        if self._follows:
            self._shown.note(table)
        if self._meets_own_key and pc.any(are_ahead(times_of(table), micros(self._run.started))).as_py():
            self._history.note(**{_HAS_DATES_AHEAD: True})

    def withdraw_deleted(self, losses: Losses) -> list[Taken]:
        """Call once the step has given all that it has."""
        traits = self._run.node.traits
        deleted = self._shown.deleted(traits.dating, traits.is_purged, traits.drops_old_rows)
        if self._run.node.has_history and not self._shown.is_redated:
            losses.require_rows(len(self._shown), len(deleted))
        self._history.moves.settle(deleted)
        return list(self._history.withdraw(deleted.select([ID]))) if len(deleted) else []

    def newer(self) -> list[Table]:
        return [self._as_table(rows, None) for rows in self._shown.newer()]


def _has_series(table: Table) -> bool:
    return set(table.shape.series) <= set(table.columns)
