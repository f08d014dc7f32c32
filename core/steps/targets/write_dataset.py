"""The target that feeds a dataset, of rows or of items."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Literal

import pyarrow as pa
from pydantic import Field

from core.datasets.catalog import Holds, open_dataset
from core.datasets.checklist import DatasetWatch
from core.datasets.item_rows import holds_items, item_table, items_in
from core.datasets.items import Item
from core.datasets.rows import TABLE, open_for_writing, record_count, record_shape
from core.datasets.storage import BATCH, Author, namesakes, put_items
from core.engine.context import StepRun
from core.engine.step import Holding, Writer
from core.engine.traits import KeyRule, Traits
from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.table import Table
from core.targets.sql_writer import SqlWriter
from core.targets.table_target import TableTarget

_PLACED = "placed"
"""The kind of state that has, for each item that a layout renamed, the names that it took."""


class WriteDataset(TableTarget):
    """Keep rows, or items with their files, in a dataset that any pipeline can read by name.

    Rows are kept by their key. An item takes the place of the one with its name, unless that is a file
    from another folder, or a block's output in another pipeline.
    """

    dataset: str = Field(min_length=1, description="The dataset's name. It is made on first use.")
    folder: str = Field("", description="For items: a path to put in front of their names.")
    layout: Literal["as_named", "per_item", "flat"] = Field(
        "as_named",
        description="For items: per_item keeps only the last part of each name, without its ending; flat "
        "makes an item of each file.",
    )

    @property
    def traits(self) -> Traits:
        # Only a run can tell rows, which need a key, from items, which have their names.
        return replace(super().traits, address=self.dataset, key=KeyRule.KEEPS, in_workspace=True)

    def open(self, run: StepRun) -> Writer:
        return _DatasetWriter(self, run)

    def placed(self, item: Item) -> Iterator[Item]:
        folder = self.folder.strip("/") + "/" if self.folder.strip("/") else ""
        if self.layout == "as_named":
            yield replace(item, name=folder + item.name) if folder else item
        elif self.layout == "per_item":
            yield replace(item, name=folder + PurePosixPath(item.base_name).stem)
        else:
            for file in item.files:
                path = item.folder / file.name
                yield Item(folder + path.name, path.parent, (file._replace(name=path.name),), item.metadata)


class _DatasetWriter(Writer):
    """Hands over to the writer for rows or for items, as soon as it is known which the dataset holds."""

    def __init__(self, step: WriteDataset, run: StepRun) -> None:
        self._step, self._run = step, run
        self.publishes_at_finish = step.mode == "replace"
        self._holds = Holds.NOTHING
        self._writer = Writer()
        self._settle(Holds(open_dataset(run.workspace, step.dataset).kind))

    def write(self, table: Table) -> Counts:
        self._settle(Holds.ITEMS if holds_items(table) else Holds.ROWS)
        return self._writer.write(table)

    def write_again(self, table: Table) -> Counts:
        self._settle(Holds.ITEMS if holds_items(table) else Holds.ROWS)
        return self._writer.write_again(table)

    def holds(self, last_key: pa.Table | None) -> Holding:
        return Holding.NO_TABLE if self._holds == Holds.NOTHING else self._writer.holds(last_key)

    def delete(self, keys: pa.Table) -> int:
        return self._writer.delete(keys)

    def finish(self) -> Counts:
        return self._writer.finish()

    def abort(self) -> None:
        self._writer.abort()

    def _settle(self, holds: Holds) -> None:
        if holds != self._holds:
            self._writer = (_ItemWriter if holds == Holds.ITEMS else _RowWriter)(self._step, self._run)
            self._holds = holds


class _RowWriter(SqlWriter):
    def __init__(self, step: WriteDataset, run: StepRun) -> None:
        self._dataset = open_dataset(run.workspace, step.dataset, Holds.ROWS)
        self._written = step.mode == "replace"
        super().__init__(step, run, open_for_writing(run.workspace, self._dataset), TABLE, step.dataset)

    def delete(self, keys: pa.Table) -> int:
        self._written = True
        return super().delete(keys)

    def write(self, table: Table, skip_known_keys: bool = False) -> Counts:
        counts = super().write(table, skip_known_keys)
        key = self._step.key_of(table)
        record_shape(
            self._run.workspace, self._dataset, replace(table.shape, key=key.columns if key.unique else ())
        )
        self._written = True
        return counts

    def finish(self) -> Counts:
        counts = super().finish()
        self._recount()
        return counts

    def abort(self) -> None:
        super().abort()
        self._recount()

    def _recount(self) -> None:
        if self._written:
            record_count(self._run.workspace, self._dataset)


class _ItemWriter(Writer):
    def __init__(self, step: WriteDataset, run: StepRun) -> None:
        if step.mode != "upsert" or step.key not in ([], ["name"]):
            raise PipedeckError(
                "Items are always kept by their name.", "Take `mode` and `key` out of this step."
            )
        self._step, self._run = step, run
        self._dataset = open_dataset(run.workspace, step.dataset, Holds.ITEMS)
        self._watch = DatasetWatch(run.workspace, self._dataset, run.assignment.run_id)
        earlier = run.assignment.nodes_before(run.node.id)
        reworks = any(node.traits.selects_from(step.dataset) for node in earlier)
        self._author = Author(run.assignment.run_id, run.assignment.pipeline_id, reworks)
        self._placed = {} if step.layout == "as_named" else run.state[_PLACED]
        self._came_from = {name: source for source, names in self._placed.items() for name in names}

    def write(self, table: Table) -> Counts:
        run, counts = self._run, Counts()
        for start in range(0, len(table), BATCH):
            run.check_stop()
            items = self._accepted(list(items_in(table.slice(start, BATCH), run)))
            counts += put_items(run.workspace, self._dataset, items, self._author)
        return counts

    def finish(self) -> Counts:
        self.abort()
        return Counts()

    def abort(self) -> None:
        self._run.log.notes["dataset"] = self._watch.note()

    def _accepted(self, rows: list[tuple[Item, int | None]]) -> list[Item]:
        placings = [list(self._step.placed(item)) for item, _ in rows]
        rivals = self._rivals(placings)
        accepted = []
        for number, ((item, origin), placed) in enumerate(zip(rows, placings, strict=True)):
            gone = None if item.exists() else "its files have changed or gone"
            if reason := self._clash(item, placed) or rivals.get(number) or gone:
                if item.files:  # Otherwise it withdraws what it never gave.
                    self._run.rejects.add(item_table([(item, origin)]), f"{item.name}: {reason}")
            else:
                accepted += placed if self._step.layout == "as_named" else self._take_names(item, placed)
        return accepted

    def _rivals(self, placings: list[list[Item]]) -> dict[int, str]:
        """By row, why it may not take its namesake's place."""
        numbers = [number for number, placed in enumerate(placings) for _ in placed]
        found = namesakes(
            self._run.workspace, self._dataset, [each for placed in placings for each in placed], self._author
        )
        return {
            numbers[index]: f"it would overwrite its namesake from {source}; set `folder` on this step"
            for index, source in found.items()
        }

    def _clash(self, item: Item, placed: list[Item]) -> str | None:
        names: set[str] = set()
        for each in placed:
            source = self._came_from.get(each.name, item.name)
            if source != item.name or each.name in names:
                return f"it would overwrite {each.name}, from {source}; use the layout as_named"
            names.add(each.name)
        return None

    def _take_names(self, item: Item, placed: list[Item]) -> list[Item]:
        """What the item gave earlier and gives no longer is withdrawn."""
        names = [each.name for each in placed if each.files]
        given_up = set(self._placed.get(item.name, ())) - set(names)
        self._placed[item.name] = names
        self._came_from |= dict.fromkeys(names, item.name)
        for name in given_up:
            del self._came_from[name]
        return [*placed, *(Item(name, item.folder, ()) for name in given_up - {each.name for each in placed})]
