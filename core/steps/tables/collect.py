from collections.abc import Iterator
from contextlib import closing
from functools import reduce
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.engine.context import StepRun
from core.engine.queries.gathering import ROW, database, listed
from core.engine.records.links import Link, Relation
from core.engine.settings import Columns
from core.engine.step import GatherOne
from core.engine.traits import Input, KeyRule, Needs, Traits
from core.errors import PipedeckError
from core.roles import Role
from core.tables.spool import Spool
from core.tables.table import Shape, Table

PART = "part"
_SHARE_OF_MEMORY = 16


class Collect(GatherOne):
    """Gather rows into lists, one for each group, in their order. With `size`, `part` numbers a group's lists.

    One list may take a sixteenth of the pipeline's `memory`, or else of 1 GB. `by` becomes the key.
    """

    by: Columns = Field(
        [], title="Group by", description="The columns to group by; none makes one group of all rows."
    )
    into: str = Field("rows", description="The new column of lists.")
    size: int | None = Field(None, ge=1, description="The most rows in one list.")
    column: Annotated[str | None, Role.COLUMNS] = Field(
        None, description="Collect this column's values, in place of whole rows."
    )

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES)

    def wire(self, step: str) -> Input:
        # Keyed by group, a list of only the new rows would overwrite the full one in a target.
        needs = Needs.ALL_ROWS if self.by else Needs.CHANGED_ROWS_AT_ONCE
        link = Link.group(self.by) if self.by or not self.size else Link(Relation.UNKNOWN)
        return Input(step, needs, link=link)

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        [rows] = inputs
        by = rows.find(self.by)
        members = rows.find([self.column]) if self.column else [n for n in rows.columns if n not in by]
        if not members:
            raise PipedeckError("Every column is in `by`, so there is nothing to collect.", "Use `dedupe`.")
        query = f"SELECT {listed(list(dict.fromkeys([*by, *members])))} FROM t ORDER BY {listed([*by, ROW])}"
        # DuckDB cannot spill a list, so it only sorts, and the lists are cut from its stream.
        with database(run, {"t": rows}) as db, closing(db.tables(query, Shape())) as ordered:
            for data, starts, parts in self._cut(ordered, by, run):
                yield self._lists(data, starts, parts, members, rows.shape.grouped(by))

    def _cut(
        self, ordered: Iterator[Table], by: list[str], run: StepRun
    ) -> Iterator[tuple[pa.Table, pa.Array, pa.Array]]:
        """Rows that make whole lists, with the place where each list starts and its number in its group."""
        unfinished, parts_before = None, 0
        for table in ordered:
            if not len(table):
                return
            data = table.data if unfinished is None else pa.concat_tables([unfinished, table.data])
            starts, parts = self._starts(data, by, parts_before)
            last = starts[-1].as_py()
            if last:
                yield data.slice(0, last), starts[:-1], parts[:-1]
            unfinished, parts_before = data.slice(last), parts[-1].as_py() - 1
            if unfinished.nbytes > run.assignment.memory // _SHARE_OF_MEMORY:
                raise PipedeckError(
                    f"One list would hold over {unfinished.num_rows:,} rows, too many to keep in memory.",
                    "Give a `size`, such as 10000, to cut each group into several lists.",
                )
        if unfinished is not None:
            yield unfinished, pa.array([0]), pa.array([parts_before + 1])

    def _starts(self, data: pa.Table, by: list[str], parts_before: int) -> tuple[pa.Array, pa.Array]:
        places = pa.arange(0, data.num_rows)
        opens_group = reduce(pc.or_, (_differs(data[name]) for name in by), pc.equal(places, 0))
        group_start = pc.cumulative_max(pc.if_else(opens_group, places, 0))
        within = pc.subtract(places, group_start)
        size = self.size or data.num_rows
        full_lists = pc.divide(within, size)
        opens_list = pc.equal(pc.multiply(full_lists, size), within)
        parts = pc.add(full_lists, pc.if_else(pc.equal(group_start, 0), parts_before + 1, 1))
        return places.filter(opens_list), parts.filter(opens_list)

    def _lists(
        self, data: pa.Table, starts: pa.Array, parts: pa.Array, members: list[str], shape: Shape
    ) -> Table:
        values = data[members[0]] if self.column else data.select(members).to_struct_array()
        offsets = pa.concat_arrays([starts, pa.array([data.num_rows])]).cast(pa.int32())
        lists = pa.ListArray.from_arrays(offsets, values.combine_chunks())
        result = Table(data.select(shape.key).take(starts), pa.nulls(len(starts), pa.int64()), shape)
        if self.size:
            result = result.with_new_column(PART, parts, "by").with_shape(shape.extend_key(PART))
        return result.with_new_column(self.into, lists, "into")


def _differs(column: pa.ChunkedArray) -> pa.Array:
    """Whether each value differs from the one before. Missing values are one group."""
    values = column.combine_chunks()
    if values.null_count == len(values):
        return pa.repeat(False, len(values))
    before = pa.concat_arrays([values[:1], values[:-1]])
    return pc.coalesce(pc.not_equal(values, before), pc.xor(values.is_null(), before.is_null()))
