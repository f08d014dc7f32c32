"""The problem of new items that mostly fail the checklist."""

from core.datasets.inputs import ItemInput
from core.datasets.tallies import tally_of
from core.engine.context import StepRun

_FAILING = "checklist"
_FEWEST_JUDGED = 10


def report_failing(run: StepRun, given: ItemInput) -> None:
    """A device or a script that has gone wrong fails most of what is new. A collection of failures is meant so."""
    whole = tally_of(item.metadata for item in given.items)
    new = tally_of(item.metadata for item in given.items if item.name in given.arrived)
    checked = new.passed + new.failed
    if whole.passed and checked >= _FEWEST_JUDGED and new.failed > new.passed:
        run.problems.report(
            _FAILING,
            f"{new.failed:,} of {checked:,} new or changed items failed the checklist",
            "`dataset show --failed` or `project show` says why. If they are meant to stay out, dismiss this.",
            whole.failed,
        )
    elif new.passed > new.failed or whole.failed < run.problems.count(_FAILING):
        run.problems.clear(_FAILING)
