"""The target that feeds a dataset, of rows or of items."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Literal

import pyarrow as pa
from pydantic import Field

from core.datasets.catalog import Holds, open_dataset
from core.datasets.failing import report_failing
from core.datasets.feed import DatasetFeed
from core.datasets.inputs import ItemInput
from core.datasets.item_rows import holds_items
from core.datasets.items import Item
from core.datasets.rows import TABLE, open_for_writing, record_count, record_shape
from core.datasets.tallies import DatasetWatch
from core.engine.context import StepRun
from core.engine.step import Holding, Stocked, Writer
from core.engine.traits import KeyRule, Traits
from core.errors import PipedeckError
from core.tables.counts import Counts
from core.tables.table import Table
from core.targets.sql_writer import SqlWriter
from core.targets.table_target import TableTarget


class WriteDataset(TableTarget):
    """Keep rows, or items with their files, in a dataset that any pipeline can read by name.

    Rows are kept by their key. Items follow their source and every edit to the pipeline. One takes the place
    of the item with its name, unless that is a file from another folder, or the output of another step.

    - Of two items with one name, the later is a reject if both are your own files from different folders, or
      if either is a block's output and they come from different steps or by hand. `folder` keeps them apart.
      A pipeline that reads a dataset may replace any item in it.
    - Each pipeline withdraws only what it put in. What came through `request`, `geocode` or `places` is
      replaced when it comes again, but not withdrawn.
    - If an edit withdraws the last copy of a deleted file, undoing the edit within `retention.age` brings it
      back.
    - Rows are kept in an SQLite file in the workspace, and their lists and nested values come back as JSON
      text. A dataset holds rows or items, never both.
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
        return replace(
            super().traits,
            address=self.dataset,
            keeps_items_in=self.dataset,
            key=KeyRule.KEEPS,
            in_workspace=True,
        )

    def open(self, run: StepRun) -> Writer:
        return _DatasetWriter(self, run)

    def laid_out(self, item: Item) -> list[Item]:
        folder = self.folder.strip("/") + "/" if self.folder.strip("/") else ""
        if self.layout == "as_named":
            return [replace(item, name=folder + item.name) if folder else item]
        if self.layout == "per_item":
            return [replace(item, name=folder + PurePosixPath(item.base_name).stem)]
        paths = {file: item.folder / file.name for file in item.files}
        return [
            replace(item, name=folder + path.name, folder=path.parent, files=(file._replace(name=path.name),))
            for file, path in paths.items()
        ]


class _DatasetWriter(Writer):
    """Hands over to the writer for rows or for items, as soon as it is known which the dataset holds."""

    def __init__(self, step: WriteDataset, run: StepRun) -> None:
        self._step, self._run = step, run
        self._holds = Holds.NOTHING
        self._writer = Writer()
        self._settle(Holds(open_dataset(run.workspace, step.dataset).kind))
        may_hold_items = step.mode == "upsert" and self._holds != Holds.ROWS
        self.publishes_at_finish = step.mode == "replace" or may_hold_items
        self.withdraws = self._holds == Holds.ITEMS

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
        if self._holds == Holds.NOTHING and self._has_old_items():
            self._settle(Holds.ITEMS)
        return self._writer.finish()

    def abort(self) -> None:
        self._writer.abort()

    def _has_old_items(self) -> bool:
        """A dataset that is new, or was removed, gets the items of earlier runs too."""
        run = self._run
        if not (
            run.supply
            and any(isinstance(node.step, Stocked) for node in run.assignment.nodes_above(run.node.id))
        ):
            return False
        return any(len(table) and holds_items(table) for table in run.supply.rows() or ())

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
        self._arrived: list[Table] = []

    def write(self, table: Table) -> Counts:
        self._arrived.append(table)
        return Counts()

    def finish(self) -> Counts:
        given = ItemInput(self._run, self._arrived)
        feed = DatasetFeed(self._run, self._dataset, self._step.laid_out, self._step.layout != "as_named")
        report_failing(self._run, given)
        try:
            return feed.take(given)
        finally:
            self._run.log.notes["dataset"] = self._watch.note(feed.withdrawn)

    def abort(self) -> None:
        self._run.log.notes["dataset"] = self._watch.note()
