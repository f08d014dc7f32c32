"""Tries the rows of a register on one reading each, whatever their dates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

from core.sensors.calibration.formulas import RAW, evaluate
from core.sensors.calibration.parsing import Period
from core.sensors.calibration.register import Register

Result = tuple[float | None, float | None, dict[str, float | None]]
"""The raw reading, the value, and what each input was."""


class RawReading(NamedTuple):
    """A raw reading. Its time is in microseconds."""

    time: int | None = None
    raw: float | None = None


class Samples(Protocol):
    def latest(self, period: Period) -> RawReading: ...

    def nearest(self, period: Period, time: int, reach: int) -> RawReading: ...


class _RowTrial(NamedTuple):
    number: int
    """Of its period in the register."""
    sample: RawReading


class RegisterTrial:
    """As in a run, an input is taken at the time of the reading. With no such time, its latest is taken."""

    def __init__(self, register: Register, samples: Samples) -> None:
        self._register, self._samples = register, samples
        self._numbers = {id(period): number for number, period in enumerate(register.periods)}
        self._inputs: dict[_RowTrial, dict[str, _RowTrial]] = {}
        self._results: dict[_RowTrial, Result] = {}

    def all(self) -> list[Result]:
        """In the order of the register's periods."""
        cases = [self._case(period, self._samples.latest(period)) for period in self._register.periods]
        self._work_out(cases)
        return [self._results[case] for case in cases]

    def one(self, period: Period, given: Mapping[str, float]) -> Result:
        case = self._case(period, RawReading() if RAW in given else self._samples.latest(period))
        self._work_out([case])
        return self._evaluated([case], given)[0]

    def _case(self, period: Period, sample: RawReading) -> _RowTrial:
        return _RowTrial(self._numbers[id(period)], sample)

    def _work_out(self, cases: Sequence[_RowTrial]) -> None:
        alike, waiting = defaultdict(list), list(cases)
        while waiting:
            if (case := waiting.pop()) not in self._inputs:
                period = self._register.periods[case.number]
                self._inputs[case] = {
                    name: self._input(period, name, case.sample.time)
                    for name, other in period.inputs.items()
                    if other in self._register.sensors
                }
                waiting += self._inputs[case].values()
                alike[self._register.levels[period.sensor], period.formula].append(case)
        for _, own in sorted(alike.items()):
            self._results.update(zip(own, self._evaluated(own, {}), strict=True))

    def _input(self, period: Period, name: str, time: int | None) -> _RowTrial:
        theirs = self._register.sensors[period.inputs[name]]
        if time is None:
            return self._case(theirs[-1], self._samples.latest(theirs[-1]))
        # A row that is still to begin is tried with the rows that will hold then.
        begun = [each for each in theirs if each.since <= max(time, period.since)] or theirs[:1]
        return self._case(begun[-1], self._samples.nearest(begun[-1], time, self._register.reaches[name]))

    def _evaluated(self, cases: Sequence[_RowTrial], given: Mapping[str, float]) -> list[Result]:
        """The cases share their formula, and their inputs have been worked out."""
        periods, rows = [self._register.periods[case.number] for case in cases], []
        for period, case in zip(periods, cases, strict=True):
            inputs = {name: self._results[other][1] for name, other in self._inputs[case].items()}
            rows.append({RAW: case.sample.raw, **period.numbers, **inputs, **given})
        columns = {
            name: pa.array((row.get(name) for row in rows), pa.float64()) for name in (RAW, *periods[0].uses)
        }
        values = evaluate(periods[0].formula, columns, self._register.curves).to_pylist()
        return [
            (row[RAW], None if row[RAW] is None else value, {name: row.get(name) for name in period.inputs})
            for period, row, value in zip(periods, rows, values, strict=True)
        ]
