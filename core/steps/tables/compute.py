from collections.abc import Iterator
from functools import partial
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from core.engine.context import StepRun
from core.engine.queries.expressions import Evaluation, Expression, evaluate, parse, tells_time
from core.engine.step import Transform
from core.engine.traits import Input, Traits, unchanged
from core.roles import Role
from core.tables.table import Table, fold


class Compute(Transform):
    """Add or replace columns. Each can use those above it.

    A row whose value cannot be worked out, as in a failed cast or a division by zero, is a reject.
    Besides DuckDB's functions there are `parse_number(text)`, `parse_currency(text)` and `squish(text)`.

    - `parse_number` reads `1.299,00 €` and `$1,299.00` as 1299.0. Text with no number, two, a shortened one
      (`1.2k`), cents (`99 ct`), or one such as `1.299` that fits both marks, makes a reject.
      `parse_number(text, mark := ',')` names the decimal mark.
    - `parse_currency` gives `EUR` for `3 €`. A sign that many currencies share, such as `$`, stays as it is.
    - `squish` trims text, and turns each run of spaces into one.
    - In every step's expressions, `AND` and `OR` stop at the part that decides, so
      `x <> 'n/a' AND x::DOUBLE > 1` rejects no `n/a`. Inside `NOT (…)` or a function they do not. Outside
      `compute`, a division by zero gives a missing value.
    - A list that has become JSON text keeps its members' type, and a value of another type is a reject. To take
      all members as text, write `codes::JSON::VARCHAR[]`.
    - Common column names that SQL reserves, such as `at` and `from`, need no quotes. A date that is compared
      with a time stands for its midnight in the workspace's zone.
    - `now()` and `current_date` give the time of the run that first read the row. A total over all rows that
      uses them, as for the last 24 hours, has its source read whole on each run.
    """

    columns: Annotated[dict[str, Expression], Role.EXPRESSIONS, Role.NEW_COLUMNS] = Field(
        min_length=1, title="New columns", description="SQL expressions, by column name."
    )

    @property
    def traits(self) -> Traits:
        follow_clock = partial(self._follow, with_clock=True)
        return Traits(tells_time=tells_time(*self.columns.values()), follow_clock=follow_clock)

    def _follow(self, given: set[str], with_clock: bool = False) -> set[str]:
        names = set(given)
        for name, expression in self.columns.items():
            used = map(fold, parse(expression).columns or ())
            if (with_clock and tells_time(expression)) or names.intersection(used):
                names.add(fold(name))
            else:
                names.discard(fold(name))
        return names

    def wire(self, step: str) -> Input:
        return Input(step, carries=unchanged(*self.columns), follows=self._follow)

    def apply(self, table: Table, run: StepRun) -> Table:
        given, result = table, table
        for columns in self._layers():
            outcomes = dict(zip(columns, evaluate(result, list(columns.values()), run), strict=True))
            result = result.with_columns({name: outcome.values for name, outcome in outcomes.items()})
            if faults := [fault for name, outcome in outcomes.items() for fault in _faults(name, outcome)]:
                reasons = pc.coalesce(*faults)
                given, result = run.rejects.sift(given, reasons), result.filter(reasons.is_null())
        return result

    def _layers(self) -> Iterator[dict[str, str]]:
        """Neighbouring columns that do not use each other, and so can be worked out in one query."""
        layer: dict[str, str] = {}
        made: set[str] = set()
        for name, expression in self.columns.items():
            used = parse(expression).columns
            if layer and (used is None or made.intersection(map(fold, (name, *used)))):
                yield layer
                layer, made = {}, set()
            layer[name] = expression
            made.add(fold(name))
        yield layer


def _faults(name: str, outcome: Evaluation) -> Iterator[pa.ChunkedArray]:
    values, faults = outcome
    if pa.types.is_floating(values.type) and pc.any(endless := pc.invert(pc.is_finite(values))).as_py():
        faults = pc.if_else(endless.fill_null(False), "it is not a finite number", faults)
    if faults.null_count < len(faults):
        yield pc.binary_join_element_wise(f"cannot compute {name}", faults, ": ")
