import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.engine.context import StepRun
from core.engine.expressions import Expression, evaluate
from core.engine.step import Transform
from core.engine.table import Table


class Compute(Transform):
    """Add or replace columns. Each can use those above it.

    A row whose value cannot be worked out, as in a failed cast or a division by zero, is a reject.
    Besides DuckDB's functions there are `parse_number(text)`, `parse_currency(text)` and `squish(text)`.
    """

    columns: dict[str, Expression] = Field(min_length=1, description="SQL expressions, by column name.")

    def apply(self, table: Table, run: StepRun) -> Table:
        given, result = table, table
        for name, expression in self.columns.items():
            values, faults = evaluate(result, expression)
            if (
                pa.types.is_floating(values.type)
                and pc.any(endless := pc.invert(pc.is_finite(values))).as_py()
            ):
                faults = pc.if_else(
                    endless.fill_null(False), "it divides by zero, or is not a finite number", faults
                )
            result = result.with_column(name, values)
            if faults.null_count < len(faults):
                run.reject_faulty(given, faults, f"cannot compute {name}")
                given, result = given.filter(faults.is_null()), result.filter(faults.is_null())
        return result
