from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pydantic import Field

from core.engine.context import StepRun
from core.engine.traits import Reads, Traits
from core.formats.raw import Hints, column_of, numbered, unique_names
from core.intake.typed_source import Intake, TypedSource
from core.progress.positions import Positions
from core.tables.table import Table


class Rows(TypedSource):
    """Give the rows that are written in the pipeline, on every run."""

    rows: list[dict[str, Any]] = Field(description="The rows, each a mapping from column names to values.")

    @property
    def traits(self) -> Traits:
        return replace(super().traits, reads=Reads.ALL, is_sample=True)

    def read(self, run: StepRun) -> Iterator[Table]:
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        data = pa.table(
            [column_of([row.get(name) for row in self.rows]) for name in names], unique_names(names)
        )
        intake, positions = Intake(self, run), Positions(run)
        for raw in numbered(data, Hints(typed=True), {}):
            table = intake.take(raw, run.node.id)
            positions.advance(table)
            yield table
