"""All the items that a block, a dataset or a project is to hold the results of, and not only those that are new."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from core.datasets.item_rows import FOUND, ItemAt, item_table, items_in, with_origins
from core.datasets.items import Item
from core.datasets.recovery import Recovery
from core.datasets.removed import removed_on_the_way
from core.engine.context import StepRun
from core.engine.supply import Stock
from core.errors import PipedeckError
from core.tables.table import Table, match_column
from core.words import counted

FEWEST_TO_GUARD = 20


class ItemInput:
    """One step's items in one run. What the step holds of any other item is to go, if `withdraws` says so."""

    def __init__(
        self, run: StepRun, arrived: Iterable[Table] = (), selected: Sequence[Item] | None = None
    ) -> None:
        """A step that finds its own items in datasets gives them as `selected`."""
        self._run, self._selected = run, selected
        self._supply = run.supply if selected is None and not run.assignment.dry else None
        self._arrived = {row.item.name: row for table in arrived for row in items_in(table, run)}
        self.arrived = set(self._arrived)
        """The names of those that came in this run, as new or changed or to be tried again."""
        self._recovery = Recovery(run.workspace, run.scratch)
        self._kept: dict[str, ItemAt] = {}
        self.rows, namesakes = self._gather()
        """By name. Those that have arrived come first, in their order."""
        self.reject(namesakes)

    @property
    def items(self) -> list[Item]:
        return [row.item for row in self.rows.values()]

    @cached_property
    def known(self) -> list[Item]:
        """The items that the steps before this one know of, whether or not they pass them on."""
        return [item for stock in self._stocks for item, _ in stock.subjects]

    def withdraws(self, name: str, source: str) -> bool:
        """Whether an item that the step is not given has been taken out. If in doubt, it has not."""
        if self._is_removed(name, source):
            return True
        if not self._is_whole:
            return False
        if source in self._known_sources or (not source and name in self._known_names):
            return True
        if self._supply and not self._supply.is_complete():
            return False
        return not any(stock.may_have_forgotten for stock in self._stocks) or os.path.lexists(source)

    def keep(self, earlier: Iterable[Item]) -> None:
        """Take in those of the step's earlier items that are neither given nor withdrawn, so that edits reach them."""
        absent = (item for item in earlier if item.name not in self.rows)
        kept = [item for item in absent if not self.withdraws(item.name, item.lineage.source)]
        self._kept = self._with_origins(kept)
        self.rows |= self._kept

    def fetch(self, needed: Iterable[Item]) -> bool:
        """Bring back the files that these items have lost, from copies or by running blocks again.

        Gives whether `rows` may have changed.
        """
        if not (lacking := [self.rows[item.name] for item in needed if not item.exists()]):
            return False
        found = {row.item.name: self._recovery.copy_of(row.item) for row in lacking}
        lost = {row.origin for row in lacking if not found[row.item.name] and row.origin is not None}
        if lost and self._supply and self._is_whole:
            self._supply.renew(lost)
            del self._stocks
            self.rows = self._kept | self._gather()[0]
        for name, folder in found.items():
            if folder and (row := self.rows.get(name)):
                self.rows[name] = ItemAt(replace(row.item, folder=folder), row.origin)
        return True

    def reject(self, refused: Sequence[tuple[ItemAt, str]]) -> None:
        """They are tried again by the next run."""
        report = self._run.log.report
        if any(row.item.name not in self.arrived for row, _ in refused):
            report.rows_in = max(report.rows_in, len(self.rows))  # All were tried, so all count in the share.
        reasons = [f"{row.item.name}: {reason}" for row, reason in refused]
        self._run.rejects.add(item_table([row for row, _ in refused]), reasons, retry_next_run=True)

    def require_sound(self, holder: str, before: int, after: int) -> None:
        """Call before publishing. A mistyped filter must not empty a dataset or a project."""
        if self._supply:
            self._supply.require_few_rejects()
        if before >= FEWEST_TO_GUARD and not after and not self._run.assignment.accepts:
            raise PipedeckError(
                f"The steps no longer give anything, so the {counted(before, 'item')} in {holder} stay as they are.",
                "Check the filters and the checklist. If it is meant to be empty, run again with --accept.",
            )

    def _gather(self) -> tuple[dict[str, ItemAt], list[tuple[ItemAt, str]]]:
        """The items, and those that must give way to another of their name."""
        tables = self._supply.rows() if self._supply else None
        self._is_whole = tables is not None or self._selected is not None
        rows = self._with_origins(self._selected or ())
        namesakes = []
        for row in (row for table in tables or () for row in items_in(table, self._run, rejects=False)):
            first = rows.setdefault(row.item.name, row)
            if first.item.path == row.item.path:  # A later line of a table corrects an earlier one.
                rows[row.item.name] = row
            elif (first.item.files, first.item.metadata) != (row.item.files, row.item.metadata):
                other = self._run.origins.describe(first.origin)
                namesakes.append((row, f"{other} has the same name; give one of them another with `compute`"))
        if not (tables is not None and self._supply and self._supply.is_complete()):
            rows = self._arrived | rows
        rows = {name: rows[name] for name in self._arrived if name in rows} | rows
        traced = map(self._tracer(), rows.values())
        wanted = (row for row in traced if not self._is_removed(row.item.name, row.item.lineage.source))
        return {row.item.name: row for row in wanted if row.item.files}, namesakes

    def _tracer(self) -> Callable[[ItemAt], ItemAt]:
        """Table steps carry no lineage, so each item gets that of the row that it was made from."""
        subjects = [subject for stock in reversed(self._stocks) for subject in stock.subjects]
        by_origin = {origin: item.lineage for item, origin in subjects}
        by_name = {(origin, item.name): item.lineage for item, origin in subjects}

        def traced(row: ItemAt) -> ItemAt:
            lineage = by_name.get((row.origin, row.item.name)) or by_origin.get(row.origin)
            return ItemAt(replace(row.item, lineage=lineage), row.origin) if lineage else row

        return traced

    def _with_origins(self, items: Sequence[Item]) -> dict[str, ItemAt]:
        return {row.item.name: row for row in with_origins(items, self._run)}

    def _is_removed(self, name: str, source: str) -> bool:
        return (source or name) in self._removed

    @cached_property
    def _removed(self) -> set[str]:
        """What a person took out of a dataset that the items pass on their way here: its sources and names."""
        above = self._run.assignment.nodes_above(self._run.node.id)
        with self._run.workspace.store.read() as db:
            return removed_on_the_way(db, above)

    @cached_property
    def _stocks(self) -> list[Stock]:
        return self._supply.stocks() if self._supply else []

    @cached_property
    def _known_names(self) -> set[str]:
        return {item.name for item in self.known}

    @cached_property
    def _known_sources(self) -> set[str]:
        """Of a table with paths, those count that are there, or that this step has seen."""
        tables = (table for stock in self._stocks if not stock.subjects for table in stock.tables)
        columns = (table.column("path") for table in tables if match_column("path", table.columns))
        listed = {str(self._run.path(str(path))) for column in columns for path in column.to_pylist() if path}
        seen = {path for path in listed if path in self._run.state[FOUND] or os.path.lexists(path)}
        return (seen | {item.lineage.source for item in self.known}) - {""}
