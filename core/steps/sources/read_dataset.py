"""The source that reads a dataset, of rows or of items."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import pyarrow as pa
from pydantic import Field, TypeAdapter, ValidationError, model_validator

from core.datasets.annotations import ItemReader
from core.datasets.catalog import Holds, find_dataset
from core.datasets.filters import parse_filter
from core.datasets.item_rows import (
    PathFilter,
    filters_select,
    item_table,
    paths_by_dataset,
    reader_of,
    save_annotations,
    source_table,
    with_origins,
)
from core.datasets.items import Item, in_batches
from core.datasets.rows import read_rows
from core.datasets.selection import select
from core.engine.context import StepRun
from core.engine.planning import Pending, Planned, Planning
from core.engine.queries.expressions import Expression, condition
from core.engine.step import Stocked
from core.engine.supply import Stock
from core.engine.traits import KeyRule, Reads, Traits
from core.errors import PipedeckError
from core.formats.raw import Hints
from core.intake.typed_source import Intake, TypedSource
from core.progress.positions import Positions
from core.tables.table import Shape, Table
from core.workspace import Workspace
from store.tables.datasets import DatasetRow


class ReadDataset(TypedSource, Stocked, Planned):
    """Read all that a dataset holds now: its items, or its rows.

    Rows keep their types, key, time and series, unless this step sets them anew.

    An item filter, here or in any other step or command, has these parts:

    - Fields: `dataset`, `id`, `name`, `created`, `total_file_count`, `total_file_size`, `metadata->key`,
      `label`, `file_name` and `file_names`. `id`, `created` and `dataset` have a meaning only where the
      filter selects from datasets. Edge Impulse's `bucket` fields are refused.
    - Comparisons: `=`, `!=`, `<`, `<=`, `>`, `>=`, `LIKE`, `IN`, `BETWEEN`, `IS NULL` and `CONTAINS`, joined
      by `AND`, `OR` and `NOT`.
    - `= 1` compares numbers, and `= '1'` text. `LIKE` ignores the case of ASCII letters.
    - Any comparison with a missing key is false. A dot in a key is written `_`.
    - A test of `file_name` keeps the item, but only its matching files.

    `path_filters` selects by path instead, with the wildcards of `.gitignore`.
    """

    dataset: str = Field("", description="The dataset's name. A filter on items may name it instead.")
    filter: str = Field("", description="For items, an item filter; for rows, an SQL condition.")
    path_filters: list[PathFilter] = Field([], description="Take the files of datasets by their paths.")

    @model_validator(mode="after")
    def _names_something(self) -> "ReadDataset":
        if not (self.dataset or self.filter or self.path_filters):
            raise ValueError("name the `dataset` to read")
        return self

    @property
    def traits(self) -> Traits:
        return replace(
            super().traits,
            address=self.dataset,
            key=KeyRule.MAKES,
            reads=Reads.ALL,
            selects_from=self._selects_from,
        )

    def _selects_from(self, dataset: str) -> bool:
        return (
            self.dataset == dataset
            if self.dataset
            else filters_select(dataset, self.filter, self.path_filters)
        )

    def read(self, run: StepRun) -> Iterator[Table]:
        dataset = self._named(run.workspace)
        if dataset is None or dataset.kind == Holds.ITEMS:
            yield item_table([])
            yield from (source_table(batch, run) for batch in in_batches(self._items(run.workspace)))
        elif dataset.kind == Holds.ROWS:
            yield from self._rows(dataset, run)

    def plan(self, planning: Planning) -> Iterator[Pending]:
        dataset = self._named(planning.workspace)
        if dataset is None or dataset.kind == Holds.ITEMS:
            count = len(self._items(planning.workspace))
            yield Pending(count, "are read, and later steps follow what has changed in their dataset")

    def stock(self, run: StepRun, renewed: Collection[int]) -> Stock | None:
        if (dataset := self._named(run.workspace)) and dataset.kind != Holds.ITEMS:
            return None
        save_annotations(run, ())  # Those of steps that the pipeline no longer has go.
        rows = with_origins(self._items(run.workspace, reader_of(run)), run)
        return Stock([item_table(rows)], rows)

    def _named(self, workspace: Workspace) -> DatasetRow | None:
        with workspace.store.read() as db:
            return find_dataset(db, self.dataset) if self.dataset else None

    def _items(self, workspace: Workspace, reader: ItemReader | None = None) -> list[Item]:
        wanted = parse_filter(self.filter) if self.filter.strip() else None
        paths = paths_by_dataset(self.path_filters)
        if self.dataset:
            paths.setdefault(self.dataset, [])
        return list(select(workspace, wanted, paths, reader))

    def _rows(self, dataset: DatasetRow, run: StepRun) -> Iterator[Table]:
        try:
            keep = TypeAdapter(Expression).validate_python(self.filter) if self.filter.strip() else None
        except ValidationError as error:
            message = f"{dataset.name} holds rows, so the filter must be an SQL condition."
            raise PipedeckError(message, error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        for table in self._typed(_stored_rows(dataset, run), run):
            if keep:
                table, met = condition(table, keep, run, "cannot test the row")
                table = table.filter(met)
            yield table

    def _typed(self, tables: Iterator[Table], run: StepRun) -> Iterator[Table]:
        intake, positions = Intake(self, run), Positions(run)
        for table in tables:
            if self.time or self.series or self.types:
                typed = intake.type(table.data, table.origins, Hints(typed=True))
                kept = table.shape.follow({name: name for name in typed.columns})
                table = typed.with_shape(replace(typed.shape, key=kept.key or typed.shape.key))
                positions.advance(table)
            yield table


def _stored_rows(dataset: DatasetRow, run: StepRun) -> Iterator[Table]:
    count, shape = 0, Shape.from_json(dataset.row_shape)
    for rows in read_rows(run.workspace, dataset.name):
        origins = run.origins.of_lines(
            f"dataset {dataset.name}", pa.arange(count + 1, count + rows.num_rows + 1)
        )
        count += rows.num_rows
        yield Table(rows, origins, shape.follow({name: name for name in rows.column_names}))
