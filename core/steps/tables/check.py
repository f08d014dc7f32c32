import pyarrow.compute as pc
from pydantic import Field

from core.engine.context import StepRun
from core.engine.expressions import Expression, condition
from core.engine.step import Transform
from core.engine.table import Table


class Check(Transform):
    """Pass on the rows that meet every rule, and keep the others as rejects. A missing value meets none."""

    rules: dict[str, Expression] = Field(min_length=1, description="SQL conditions, by name.")

    def apply(self, table: Table, run: StepRun) -> Table:
        for name, rule in self.rules.items():
            table, met = condition(table, rule, run, f"cannot test the rule {name}")
            if len(failed := table.filter(pc.invert(met))):
                run.reject(failed, f"failed the rule {name}")
                run.count(f"failed {name}", len(failed))
                table = table.filter(met)
        return table
