from functools import reduce
from typing import Annotated, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.engine.context import StepRun
from core.engine.queries.expressions import Expression, evaluate, tells_time
from core.engine.step import Transform
from core.engine.traits import Input, Traits, unchanged
from core.roles import Role
from core.tables.table import Table


class Check(Transform):
    """Pass on the rows that meet every rule, and keep the others as rejects. A missing value meets none."""

    keeps_columns: ClassVar[bool] = True

    rules: Annotated[dict[str, Expression], Role.EXPRESSIONS] = Field(
        min_length=1, description="SQL conditions, by name."
    )

    @property
    def traits(self) -> Traits:
        return Traits(sifts=True, tells_time=tells_time(*self.rules.values()))

    def wire(self, step: str) -> Input:
        return Input(step, carries=unchanged())

    def apply(self, table: Table, run: StepRun) -> Table:
        outcomes = evaluate(table, list(self.rules.values()), run, as_conditions=True)
        sound = reduce(pc.and_, (outcome.values for outcome in outcomes))
        if pc.all(sound, min_count=0).as_py():
            return table
        unsound = pc.indices_nonzero(pc.invert(sound))
        # The first rule that a row does not meet is its reason.
        reasons = pa.nulls(len(unsound), pa.string())
        for name, (met, faults) in zip(self.rules, outcomes, strict=True):
            if pc.all(met).as_py():
                continue
            untested = pc.binary_join_element_wise(f"cannot test the rule {name}", faults.take(unsound), ": ")
            tested = pc.coalesce(reasons, untested)
            reasons = pc.coalesce(tested, pc.if_else(met.take(unsound), None, f"failed the rule {name}"))
            if failed := tested.null_count - reasons.null_count:
                run.log.count(f"failed {name}", failed)
        run.rejects.add(table.take(unsound), reasons)
        return table.filter(sound)
