from typing import Annotated, ClassVar

from pydantic import Field

from core.engine.context import StepRun
from core.engine.queries.expressions import Expression, condition, tells_time
from core.engine.step import Transform
from core.engine.traits import Input, Traits, unchanged
from core.roles import Role
from core.tables.table import Table


class Filter(Transform):
    """Keep the rows that meet a condition. The others are dropped, not rejected.

    A missing value meets no condition, and a division by zero gives one.
    """

    keeps_columns: ClassVar[bool] = True

    where: Annotated[Expression, Role.EXPRESSIONS] = Field(
        description="A SQL condition, such as status = 'ok'."
    )

    @property
    def traits(self) -> Traits:
        return Traits(tells_time=tells_time(self.where))

    def wire(self, step: str) -> Input:
        return Input(step, carries=unchanged())

    def apply(self, table: Table, run: StepRun) -> Table:
        table, met = condition(table, self.where, run, "cannot test the row")
        return table.filter(met)
