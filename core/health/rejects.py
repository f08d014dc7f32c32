"""Whether a step rejects too much. Its latest runs are judged together, as each may be too small to tell."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import sqrt
from typing import Any, NamedTuple

from core.engine.reports import RejectCount, StepReport

RUNS_JUDGED = 20
STEADY_RUNS = 5
"""New rejects in this many of the runs judged are a trickle, and this many runs without any end it."""
USUAL_SHARE = 0.1
_FEWEST_FAULTS, _FEWEST_WHERE_TOLERATED = 3, 5
_SIGMAS = 3


class RunRows(NamedTuple):
    """A step's rows in one run."""

    passed: int
    rejected: int
    new: int
    """The rejects that no earlier run had. An item that fails is rejected again by every run."""


@dataclass(frozen=True)
class RejectTally:
    count: RejectCount = field(default_factory=RejectCount)
    samples: Sequence[RunRows] = ()
    since: datetime | None = None
    """When its rejects became a problem."""
    rejected: int = 0
    rows: int = 0
    """With `rejected`, what the problem has come to."""

    @classmethod
    def load(cls, fields: dict[str, Any]) -> "RejectTally":
        since = fields["since"] and datetime.fromisoformat(fields["since"])
        samples = list(map(RunRows._make, fields["samples"]))
        return cls(RejectCount(*fields["count"]), samples, since, fields["rejected"], fields["rows"])

    def dump(self) -> dict[str, Any]:
        since = self.since and self.since.isoformat()
        return vars(self) | {
            "count": list(self.count),
            "samples": list(map(list, self.samples)),
            "since": since,
        }

    def is_within(self, tolerated: float | None) -> bool:
        return tolerated is not None and self.rejected <= tolerated * self.rows

    def after_run(
        self, report: StepReport, count: RejectCount, tolerated: float | None, now: datetime
    ) -> "RejectTally":
        """`count` is how many of the step's rejects there are now."""
        passed = max(report.rows_in - report.rejected, 0) if report.inputs else report.rows_out
        gained = count.distinct - self.count.distinct if passed else count.stored - self.count.stored
        sample = RunRows(passed, report.rejected, min(report.rejected, max(gained, 0)))
        if not (sample.passed or sample.new):
            return replace(self, count=count)
        if tolerated is None and report.sifts:
            tolerated = USUAL_SHARE
        samples = [*self.samples, sample][-RUNS_JUDGED:]
        if self.since is None:
            if evidence := _too_many(samples, tolerated):
                return RejectTally(count, (), now, *_sums(evidence))
            return RejectTally(count, samples)
        if _has_calmed(samples, tolerated or 0):
            return RejectTally(count)
        rejected, rows = _sums([sample])
        return RejectTally(count, samples, self.since, self.rejected + rejected, self.rows + rows)


def _too_many(samples: list[RunRows], tolerated: float | None) -> list[RunRows]:
    """The latest runs that together show a problem, if any do."""
    if tolerated is None and sum(sample.new > 0 for sample in samples) >= STEADY_RUNS:
        return samples
    share = USUAL_SHARE if tolerated is None else tolerated
    fewest = _FEWEST_FAULTS if tolerated is None else _FEWEST_WHERE_TOLERATED
    for first in reversed(range(len(samples))):
        rejected, rows = _sums(samples[first:])
        if rejected >= fewest and _least_share(rejected, rows) > share:
            return samples[first:]
    return []


def _has_calmed(samples: list[RunRows], tolerated: float) -> bool:
    latest = samples[-STEADY_RUNS:]
    rejected, passed = sum(sample.rejected for sample in latest), sum(sample.passed for sample in latest)
    return len(latest) == STEADY_RUNS and rejected <= tolerated * (rejected + passed)


def _sums(samples: Sequence[RunRows]) -> tuple[int, int]:
    """The new rejects, and the rows that they are among."""
    rejected = sum(sample.new for sample in samples)
    return rejected, rejected + sum(sample.passed for sample in samples)


def _least_share(rejected: int, rows: int) -> float:
    """The lower end of Wilson's score interval, so that bad luck in a few rows raises no alarm."""
    spread = _SIGMAS * sqrt(rejected * (rows - rejected) / rows + _SIGMAS**2 / 4)
    return (rejected + _SIGMAS**2 / 2 - spread) / (rows + _SIGMAS**2)
