from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from core.engine.context import StepRun
from core.engine.queries.gathering import Queries, database, listed
from core.engine.records.links import Link
from core.engine.settings import Columns
from core.engine.step import GatherOne
from core.engine.traits import Input, KeyRule, Needs, Traits
from core.errors import PipedeckError
from core.roles import Role
from core.tables.spool import Spool
from core.tables.sql import quote
from core.tables.table import Table, fold
from core.templates import as_text

MOST_COLUMNS = 2000


class Pivot(GatherOne):
    """Turn rows into columns: one row for each `by`, and one column for each value in `names`.

    It makes up to 2,000 columns. `by` becomes the key.
    """

    by: Columns = Field(
        min_length=1, title="Row for each", description="The columns that identify a row of the result."
    )
    names: Annotated[str, Role.COLUMNS] = Field(
        "name", description="The column whose values name the new columns."
    )
    values: Annotated[str, Role.COLUMNS] = Field("value", description="The column that fills them.")
    aggregate: Literal["first", "last", "min", "max", "sum", "avg", "count"] | None = Field(
        None, description="What to do with several values for one cell; by default that fails the run."
    )

    @property
    def traits(self) -> Traits:
        return Traits(key=KeyRule.MAKES)

    def wire(self, step: str) -> Input:
        return Input(step, Needs.ALL_ROWS, (*self.by, self.names, self.values), Link.group(self.by))

    def combine(self, inputs: list[Spool], run: StepRun) -> Iterator[Table]:
        [rows] = inputs
        *by, names, values = rows.find([*self.by, self.names, self.values])
        cells = f"(SELECT {listed(by)}, {quote(names)}::VARCHAR AS __name, {quote(values)} AS __value FROM t)"
        with database(run, {"t": rows}, traced=False, in_order=True) as db:
            if not (columns := self._new_columns(db, cells, by)):
                return
            if not self.aggregate:
                _require_single_values(db, cells, by)
            literals = ", ".join("'" + name.replace("'", "''") + "'" for name in columns)
            query = f"""FROM (PIVOT {cells} ON __name IN ({literals}) USING {self.aggregate or "first"}(__value)
                        GROUP BY {listed(by)}) ORDER BY {listed(by)}"""
            yield from db.tables(query, rows.shape.grouped(by))

    def _new_columns(self, db: Queries, cells: str, by: list[str]) -> list[str]:
        found = db.fetch(f"SELECT DISTINCT __name FROM {cells} ORDER BY 1 LIMIT {MOST_COLUMNS + 1}")
        columns = [row["__name"] for row in found]
        if len(columns) > MOST_COLUMNS:
            raise PipedeckError(
                f"{self.names} has over {MOST_COLUMNS} values.", "Filter them, or check `names`."
            )
        if not all(columns):
            raise PipedeckError(
                f"Some rows have no {self.names}.", "Fill it with `compute`, or `filter` them out."
            )
        if len({fold(name) for name in [*columns, *by]}) < len(columns) + len(by):
            raise PipedeckError(
                f"Some values of {self.names} differ only in letter case or padding, or repeat a `by` column.",
                "Make them distinct, or the same, with `compute`.",
            )
        return columns


def _require_single_values(db: Queries, cells: str, by: list[str]) -> None:
    differ = "min(__value) != max(__value) OR count(__value) NOT IN (0, count(*))"
    query = f"SELECT {listed(by)}, __name FROM {cells} GROUP BY ALL HAVING {differ} LIMIT 1"
    for cell in db.fetch(query):
        raise PipedeckError(
            f"There are several values for {', '.join(map(as_text, cell.values()))}.",
            "Add a column to `by`, or say which to take with `aggregate`.",
        )
