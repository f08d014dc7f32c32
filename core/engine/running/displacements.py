"""Rows that give way to others under a key that the target names. Each becomes a reject, so none goes unseen."""

from collections.abc import Callable, Sequence

from core.engine.context import StepRun
from core.engine.running.clashes import displaced_under, rival_reason
from core.engine.running.contests import Contests
from core.engine.running.routes import Route
from core.tables.counts import Counts
from core.tables.spool import Spool
from core.tables.table import Table


class Displacements:
    def __init__(self, route: Route, run: StepRun, contests: Contests, spool: Callable[[], Spool]) -> None:
        self._route, self._run, self._contests, self._spool = route, run, contests, spool
        self._is_final = not route.sink.traits.takes_corrections
        self._edition = spool()
        """The rows of this pass, if they are all of a list. Any two of them may clash."""
        self._new_in_edition = self._written = 0

    @property
    def has_met_rows(self) -> bool:
        """Rows that were all new to the target cannot have clashed, which spares a large load the search."""
        return self._edition.rows > self._new_in_edition

    def add_to_edition(self, table: Table, new: int) -> None:
        self._edition.add(table)
        self._new_in_edition += new

    def end_edition(self, may_clash: bool) -> None:
        edition, self._edition, self._new_in_edition = self._edition, self._spool(), 0
        if may_clash and (tables := list(edition.tables())):
            # A target that takes no corrections keeps what the earliest round gave it.
            self.reject_written(self.among(tables[::-1] if self._is_final else tables))
        edition.clear()

    def among(self, tables: Sequence[Table]) -> Table | None:
        key = self._route.key_in(tables[0])
        # An append keeps the row that came first.
        order = None if self._is_final else self._contests.order_of(tables, key)
        return displaced_under(key, tables, order, self._run.origins if self._route.histories else None)

    def reject(self, displaced: Table | None) -> None:
        if displaced is not None:
            self._run.rejects.add(displaced, rival_reason(self._route.key_in(displaced)), outdated=True)

    def reject_written(self, displaced: Table | None) -> None:
        """For rows that the writer was given, and has counted."""
        self.reject(displaced)
        self._written += len(displaced or ())

    def overcount(self) -> Counts:
        """The writer has counted them as unchanged or, if a later round displaced them, as changed."""
        report = self._run.log.report
        unchanged = min(self._written, report.unchanged)
        return Counts(changed=min(self._written - unchanged, report.changed), unchanged=unchanged)
