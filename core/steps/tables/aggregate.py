from collections.abc import Iterator

from pydantic import Field

from core.engine.context import StepRun
from core.engine.queries.expressions import GroupExpression, enclosed, parse
from core.engine.queries.gathering import database, listed
from core.engine.records.links import Link
from core.engine.settings import Names
from core.engine.step import GatherOne
from core.engine.traits import Input, KeyRule, Needs, Traits
from core.errors import PipedeckError
from core.tables.spool import Spool
from core.tables.sql import quote
from core.tables.table import Table, match_column


class Aggregate(GatherOne):
    """Give one row for each group, ordered by group. The `by` columns become the key."""

    by: Names = Field([], description="The columns to group by; none makes one group of all rows.")
    columns: dict[str, GroupExpression] = Field(
        min_length=1, description="SQL aggregates, such as avg(price), by column name."
    )

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES)

    def wire(self, step: str) -> Input:
        return Input(step, Needs.ALL_ROWS, self._used_columns, Link.group(self.by))

    @property
    def _used_columns(self) -> tuple[str, ...] | None:
        used = [parse(expression).columns for expression in self.columns.values()]
        if None in used:  # An expression picks columns with a star.
            return None
        return (*self.by, *(name for names in used for name in names or ()))

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        [rows] = inputs
        by = rows.find(self.by)
        if twice := [name for name in self.columns if match_column(name, by)]:
            raise PipedeckError(
                f"{twice[0]} is both in `by` and in `columns`.", "Give the result another name."
            )
        results = [f"{enclosed(expression)} AS {quote(name)}" for name, expression in self.columns.items()]
        grouping = f"GROUP BY {listed(by)} ORDER BY {listed(by)}" if by else "GROUP BY ()"
        query = f"SELECT {', '.join([*map(quote, by), *results])} FROM t {grouping}"
        with database(run, {"t": rows}, traced=False, in_order=True) as db:
            yield from db.tables(query, rows.shape.grouped(by))
