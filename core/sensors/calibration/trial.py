"""Tries the rows of a register on one reading each, whatever their dates."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa

from core.sensors.calibration.formulas import RAW, evaluate
from core.sensors.calibration.parsing import Period
from core.sensors.calibration.register import Register

Result = tuple[float | None, float | None, dict[str, float | None]]
"""The raw reading, the value, and what each input was."""


class Trial:
    def __init__(self, register: Register, raw_of: Callable[[Period], float | None]) -> None:
        self._register, self._raw_of = register, raw_of
        self._values: dict[str, float | None] = {}
        self._results: dict[int, Result] = {}
        alike = defaultdict(list)
        for period in register.periods:
            alike[register.levels[period.sensor], period.formula].append(period)
        for periods in (alike[key] for key in sorted(alike)):
            for period, result in zip(periods, self._worked_out(periods, {}), strict=True):
                self._results[id(period)] = result
                if period is register.sensors[period.sensor][-1]:
                    self._values[period.sensor] = result[1]

    def all(self) -> list[Result]:
        """In the order of the register's periods."""
        return [self._results[id(period)] for period in self._register.periods]

    def one(self, period: Period, given: Mapping[str, float]) -> Result:
        return self._worked_out([period], given)[0]

    def _worked_out(self, periods: Sequence[Period], given: Mapping[str, float]) -> list[Result]:
        """The periods share their formula."""
        rows = []
        for period in periods:
            inputs = {name: self._values.get(other) for name, other in period.inputs.items()}
            rows.append({RAW: self._raw_of(period), **period.numbers, **inputs, **given})
        columns = {
            name: pa.array((row.get(name) for row in rows), pa.float64()) for name in (RAW, *periods[0].uses)
        }
        values = evaluate(periods[0].formula, columns, self._register.curves).to_pylist()
        return [
            (row[RAW], None if row[RAW] is None else value, {name: row[name] for name in period.inputs})
            for period, row, value in zip(periods, rows, values, strict=True)
        ]
