from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from pydantic import Field

from core.engine.context import StepRun
from core.engine.queries.gathering import ROW, database, listed, present
from core.engine.settings import Names
from core.engine.step import GatherOne
from core.engine.traits import Input, KeyRule, Needs, Traits
from core.tables.spool import RowPicker, Spool
from core.tables.table import Shape, Table


class Dedupe(GatherOne):
    """Keep one row for each key. Rows whose key is missing or empty are all kept, since they may differ."""

    key: Names = Field([], description="The columns that identify a row; by default the table's key, or all.")
    keep: Literal["last", "first"] = Field("last", description="Which of the rows with one key to keep.")

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES)

    def wire(self, step: str) -> Input:
        # Among only the new rows, the first would overwrite the true first in a target.
        return Input(
            step, Needs.ALL_ROWS if self.key and self.keep == "first" else Needs.CHANGED_ROWS_AT_ONCE
        )

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        [rows] = inputs
        key = rows.find(self.key or rows.shape.key)
        keyless = " OR ".join(f"{present(rows, name)} IS NULL" for name in key) or "false"
        kept = f"""SELECT {"max" if self.keep == "last" else "min"}({ROW}) AS place FROM t
                   GROUP BY {listed(key or rows.columns)}, if({keyless}, {ROW}, NULL) ORDER BY place"""
        picker, shape = RowPicker(rows), replace(rows.shape, key=tuple(key))
        with database(run, {"t": rows}) as db:
            for places in db.tables(kept, Shape()):
                yield picker.take(places.data["place"]).with_shape(shape)
        run.log.notes["repeats dropped"] = rows.rows - run.log.report.rows_out
