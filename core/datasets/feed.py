"""Makes a dataset hold just the items that one step is given, beside those of other steps and people."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from core.datasets.inputs import ItemInput
from core.datasets.item_rows import ItemAt
from core.datasets.items import Item, files_from_json, in_batches
from core.datasets.recovery import drop_set_aside, set_aside
from core.datasets.removed import removed_among
from core.datasets.storage import (
    Author,
    claim_items,
    differs,
    lineage_of,
    namesake,
    put_items,
    stored_item,
    take_out,
)
from core.engine.context import StepRun
from core.tables.counts import Counts
from core.words import counted
from store import datasets, pipelines, removals
from store.tables.datasets import DatasetRow


@dataclass
class _Sorting:
    """What is to become of the input."""

    accepted: dict[str, Item] = field(default_factory=dict)
    """By their names in the dataset."""
    due: list[Item] = field(default_factory=list)
    """Those of them that the dataset lacks."""
    needed: list[Item] = field(default_factory=list)
    """The input whose files that takes."""
    refused: list[tuple[ItemAt, str]] = field(default_factory=list)


class DatasetFeed:
    def __init__(
        self, run: StepRun, dataset: DatasetRow, lay_out: Callable[[Item], Sequence[Item]], shortens: bool
    ) -> None:
        """`lay_out` gives the items that one becomes in the dataset. If it `shortens` names, two may get one."""
        self._shortens = shortens
        self._run, self._dataset, self._lay_out = run, dataset, lay_out
        self._workspace, assignment, step = run.workspace, run.assignment, run.node.id
        self._writers = [node.id for node in assignment.nodes if node.traits.keeps_items_in == dataset.name]
        reworks = any(node.traits.selects_from(dataset.name) for node in assignment.nodes_before(step))
        reworks |= any(node.id in self._writers for node in assignment.nodes_above(step))
        self._author = Author(assignment.run_id, assignment.pipeline_id, step, reworks)
        with self._workspace.store.read() as db:
            self._stored = {row.name: row for row in datasets.items_of(db, dataset.id)}
            self._removed = removals.of(db, dataset)
            owners = {row.pipeline_id for row in self._stored.values() if row.pipeline_id}
            self._pipelines = {row.id: row.name for row in pipelines.by_ids(db, owners)}
        self.withdrawn = 0

    def take(self, given: ItemInput) -> Counts:
        sorting = self._sort(given)
        if given.fetch(sorting.needed):
            sorting = self._sort(given)
        own = [row for row in self._stored.values() if self._is_own(row)]
        absent = [row for row in own if row.name not in sorting.accepted]
        gone = self._withdrawn(absent, given)
        given.reject(sorting.refused)
        given.require_sound(self._dataset.name, len(own), len(sorting.accepted) + len(absent) - len(gone))

        due = [item for item in sorting.due if item.exists()]
        if lost := len(sorting.due) - len(due):
            self._run.log.info(
                f"{counted(lost, 'item')} cannot be stored, since the files have changed or gone"
            )
        self._claim(sorting)
        counts = Counts(unchanged=len(sorting.accepted) - len(sorting.due))
        for batch in in_batches(due):
            self._run.check_stop()
            counts += put_items(self._workspace, self._dataset, batch, self._author)
        self._withdraw(gone)
        return counts + Counts(changed=len(gone))

    def _sort(self, given: ItemInput) -> _Sorting:
        sorting = _Sorting()
        placings = [(row, self._lay_out(row.item)) for row in given.rows.values()]
        # Of two that want one name, the one that has it keeps it.
        placings.sort(key=lambda placing: not any(map(self._has_its_name, placing[1])))
        removed = self._removed_among([item for _, laid_out in placings for item in laid_out])
        for row, laid_out in placings:
            placed = [item for item in laid_out if item.name not in removed]
            if reason := self._clash(placed, sorting.accepted, given):
                sorting.refused.append((row, reason))
                continue
            sorting.accepted |= {item.name: item for item in placed}
            if due := [item for item in placed if differs(item, self._stored.get(item.name))]:
                sorting.due += due
                sorting.needed.append(row.item)
        return sorting

    def _removed_among(self, items: Sequence[Item]) -> set[str]:
        if not self._removed:
            return set()
        return removed_among(items, self._removed, set(map(self._source_of, self._stored.values())))

    def _has_its_name(self, item: Item) -> bool:
        row = self._stored.get(item.name)
        return row is not None and (self._source_of(row) == item.lineage.source or not differs(item, row))

    def _clash(self, placed: Sequence[Item], accepted: dict[str, Item], given: ItemInput) -> str | None:
        names = set()
        for item in placed:
            if item.name in accepted or item.name in names:
                other = accepted.get(item.name, item).lineage.source
                return f"it would overwrite {item.name}, from {other}; use the layout as_named"
            names.add(item.name)
            row = self._stored.get(item.name)
            if row and differs(item, row) and (rival := self._rival(item, row, given)):
                return f"it would overwrite its namesake from {rival}; set `folder` on this step"
        return None

    def _rival(self, item: Item, row: Any, given: ItemInput) -> str | None:
        source = self._source_of(row)
        is_same_source = source == item.lineage.source
        if self._is_own(row):
            is_other = self._shortens and source and not is_same_source
            return source if is_other and not given.withdraws(row.name, source) else None
        if row.pipeline_id == self._author.pipeline_id and row.step and not self._author.reworks:
            comes_first = self._writers.index(self._run.node.id) < self._writers.index(row.step)
            return None if is_same_source and comes_first else f"the step {row.step}"
        return namesake(item, row, self._author, self._pipelines, self._workspace.home)

    def _is_own(self, row: Any) -> bool:
        """A step takes over the items of one that its pipeline no longer has."""
        if row.pipeline_id != self._author.pipeline_id:
            return False
        if row.step is None:
            return len(self._writers) == 1
        return row.step == self._author.step or row.step not in self._writers

    def _withdrawn(self, absent: Sequence[Any], given: ItemInput) -> list[Any]:
        if not absent:
            return []
        sources = {item.lineage.source for item in given.items} - {""}
        names = {placed.name: item.name for item in given.known for placed in self._lay_out(item)}
        return [
            row
            for row in absent
            if self._source_of(row) in sources
            or given.withdraws(names.get(row.name, row.name), self._source_of(row))
        ]

    def _claim(self, sorting: _Sorting) -> None:
        """An edited block may give the same bytes, and a pipeline that was deleted may have been made anew."""
        due = {item.name for item in sorting.due}
        claimed = []
        for item in sorting.accepted.values():
            if item.name in due or files_from_json((row := self._stored[item.name]).files) != item.files:
                continue
            is_orphan = row.pipeline_id is not None and row.pipeline_id not in self._pipelines
            is_unclaimed = is_orphan or self._author.wrote(row) or self._is_own(row)
            noted = row.pipeline_id, row.step, row.lineage
            if is_unclaimed and noted != (
                self._author.pipeline_id,
                self._author.step,
                item.lineage.to_json(),
            ):
                claimed.append(item)
        claim_items(self._workspace, self._dataset, claimed, self._author)

    def _withdraw(self, rows: Sequence[Any]) -> None:
        workspace = self._workspace
        for row in rows:
            if not os.path.lexists(self._source_of(row)):
                set_aside(workspace, stored_item(row, workspace.home))
        take_out(workspace, rows)
        drop_set_aside(workspace, (self._run.now() - workspace.settings().retention_age).date())
        if rows:
            self.withdrawn = len(rows)
            self._run.log.count("withdrawn", len(rows))
            self._run.log.info(f"withdrew {counted(len(rows), 'item')} that the steps no longer give")

    def _source_of(self, row: Any) -> str:
        return lineage_of(row, self._workspace.home).source
