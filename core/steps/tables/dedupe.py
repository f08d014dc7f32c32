from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field

from core.engine.context import StepRun
from core.engine.queries.gathering import ROW, database, listed, present
from core.engine.settings import Columns
from core.engine.step import GatherOne
from core.engine.traits import Input, KeyRule, Needs, Traits, unchanged
from core.tables.spool import RowPicker, Spool
from core.tables.sql import quote
from core.tables.table import Shape, Table


class Dedupe(GatherOne):
    """Keep one row for each key. Rows whose key is missing or empty are all kept, since they may differ."""

    keeps_columns: ClassVar[bool] = True

    key: Columns = Field(
        [], description="The columns that identify a row; by default the table's key, or all."
    )
    keep: Literal["last", "first"] = Field(
        "last",
        title="Row to keep",
        description="Which row of each key to keep. Of readings that no step has sorted, the last is the newest.",
    )

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES)

    def wire(self, step: str) -> Input:
        return Input(step, Needs.KEYS, columns=tuple(self.key), is_by_time=not self.key, carries=unchanged())

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        [rows] = inputs
        key = rows.find(self.key or rows.shape.key)
        keyless = " OR ".join(f"{present(rows, name)} IS NULL" for name in key) or "false"
        kept = f"""SELECT {self._chosen(rows, key)} AS place FROM t
                   GROUP BY {listed(key or rows.columns)}, if({keyless}, {ROW}, NULL) ORDER BY place"""
        picker, shape = RowPicker(rows), replace(rows.shape, key=tuple(key))
        kept_rows = 0
        with database(run, {"t": rows}) as db:
            for places in db.tables(kept, Shape()):
                kept_rows += len(places)
                yield picker.take(places.data["place"]).with_shape(shape)
        run.log.notes["repeats dropped"] = rows.rows - kept_rows

    def _chosen(self, rows: Spool, key: list[str]) -> str:
        time = rows.shape.time
        if self.keep == "first":
            return f"min({ROW})"
        if time and key and time not in key and not rows.shape.is_sorted:
            # A late or backfilled reading is read last, but is not the latest.
            return f"arg_max({ROW}, ({quote(time)} IS NOT NULL, {quote(time)}, {ROW}))"
        return f"max({ROW})"
