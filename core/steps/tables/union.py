from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Annotated

import pyarrow as pa
from pydantic import Field

from core.engine.context import StepRun
from core.engine.settings import Names
from core.engine.state import Kind
from core.engine.step import Gather
from core.engine.traits import Input, KeyRule, Needs, Traits, unchanged
from core.roles import Role
from core.tables.schemas import conform, merge_schemas
from core.tables.spool import Spool
from core.tables.table import Shape, Table
from core.templates import as_text

_TIME = "__time"


class Union(Gather):
    """Stack tables in the order given, matching columns by name. A column that one lacks is empty there.

    The key is kept with `source_column`, or if all inputs agree on it, have a series, and no two sources give
    one series for the same span of time. Otherwise it is lost.
    """

    inputs: Annotated[Names, Role.INPUT] = Field(min_length=2, description="The steps whose rows to stack.")
    source_column: str | None = Field(
        None, description="A new column with the id of each row's step. It joins the key and the series."
    )

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES)

    def wires(self, previous: str | None) -> list[Input]:
        return [Input(step, Needs.CHANGED_ROWS_AT_ONCE, carries=unchanged()) for step in self.inputs]

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        schema = reduce(merge_schemas, (spool.schema for spool in inputs))
        shape = self._shape([spool for spool in inputs if spool.columns], run)
        for name, spool in zip(self.inputs, inputs, strict=True):
            for table in spool.tables():
                stacked = Table(conform(table.data, schema), table.origins, shape)
                if self.source_column:
                    names = pa.repeat(name, len(table))
                    stacked = stacked.with_new_column(self.source_column, names, "source_column")
                yield stacked

    def _shape(self, inputs: list[Spool], run: StepRun) -> Shape:
        shapes = {replace(spool.shape, is_sorted=False) for spool in inputs}
        shape = shapes.pop() if len(shapes) == 1 else Shape()
        if self.source_column:
            return replace(shape.extend_key(self.source_column), series=(*shape.series, self.source_column))
        # Unless their series tell them apart, two loggers' readings at one time would merge in a target.
        if shape.key and shape.series and _are_apart(inputs, run):
            return shape
        return replace(shape, key=())


def _are_apart(inputs: list[Spool], run: StepRun) -> bool:
    """Whether no two sources have given one series for the same time, in this run or an earlier one."""
    known = run.state[Kind.SPANS]
    sources = _sources(run)
    feeding = {sources[wire] for wire in run.node.wires}
    for spool in inputs:
        for series, first, last in _spans(spool):
            spans = {source: span for source, span in known.get(series, {}).items() if source in feeding}
            own = spans.pop(sources[spool.step], [first, last])
            if any(first <= end and start <= last for start, end in spans.values()):
                run.log.warn(
                    f"two inputs give {series} for the same time, so the key is lost; see `source_column`"
                )
                return False
            known[series] = spans | {sources[spool.step]: [min(first, own[0]), max(last, own[1])]}
    return True


def _spans(spool: Spool) -> Iterator[tuple[str, int, int]]:
    """Each series, with its first and last time. Where the key has no time, all spans meet."""
    series, time = list(spool.shape.series), spool.shape.time
    for table in spool.tables():
        times = table.data[time].cast(pa.int64()) if time in spool.shape.key else pa.repeat(0, len(table))
        rows = table.data.select(series).append_column(_TIME, times.fill_null(0))
        for row in rows.group_by(series).aggregate([(_TIME, "min_max")]).to_pylist():
            span = row.pop(f"{_TIME}_min_max")
            yield ", ".join(map(as_text, row.values())), span["min"], span["max"]


def _sources(run: StepRun) -> dict[str, str]:
    """For each step, the sources behind it. Branches of one source have the same."""
    behind: dict[str, set[str]] = {}
    for node in run.assignment.nodes:
        behind[node.id] = {source for wire in node.wires for source in behind[wire]} or {node.id}
    return {step: ", ".join(sorted(sources)) for step, sources in behind.items()}
