from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import pyarrow as pa
from pydantic import Field

from core.engine.context import StepRun
from core.engine.spool import Spool, conform, merge_schemas
from core.engine.step import Gather, Names
from core.engine.table import Shape, Table


class Union(Gather):
    """Stack tables in the order given, matching columns by name. A column that one lacks is empty there."""

    inputs: Names = Field(min_length=2, description="The steps whose rows to stack.")
    source_column: str | None = Field(
        None, description="A new column with the id of each row's step. It joins the key and the series."
    )

    def wires(self, previous: str | None) -> list[str]:
        return self.inputs

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        schema = reduce(merge_schemas, (spool.schema for spool in inputs))
        shape = self._shape({spool.shape for spool in inputs if spool.columns})
        for name, spool in zip(self.inputs, inputs, strict=True):
            for table in spool.tables():
                stacked = Table(conform(table.data, schema), table.origins, shape)
                if self.source_column:
                    names = pa.repeat(name, len(table))
                    stacked = stacked.with_new_column(self.source_column, names, "source_column")
                yield stacked

    def _shape(self, shapes: set[Shape]) -> Shape:
        shape = shapes.pop() if len(shapes) == 1 else Shape()
        if self.source_column:
            return replace(shape.extend_key(self.source_column), series=(*shape.series, self.source_column))
        # With no series to tell them apart, two loggers' readings at one time would merge in a target.
        return shape if shape.series else replace(shape, key=())
