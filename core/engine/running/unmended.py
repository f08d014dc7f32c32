"""Reports the readings that targets still hold, though a source that is read whole has deleted or redated them.

With no history, pipedeck does not know what it wrote for them, and so cannot delete that.
"""

from collections.abc import Sequence

from core.engine.context import StepRun
from core.engine.running.routes import Route
from core.history.rolled_off import Review
from core.words import counted, listed

NOT_MENDED, _DELETED = "not mended", "deleted readings"


def report_unmended(run: StepRun, review: Review, routes: Sequence[Route]) -> None:
    if review.is_redated and routes:
        run.problems.report(
            NOT_MENDED,
            f"{run.node.id} now gives other times or series, and {_sinks(routes)} may have rows with the old ones",
            "Mend those rows there, and any totals of readings that it no longer shows. Then dismiss this.",
        )
    holders = [route for route in routes if not route.has_periods]
    if review.deleted and holders and not (run.node.traits.is_purged or run.node.inputs):
        total = sum(len(each.before) for each in review.deleted) + run.problems.count(_DELETED)
        message = (
            f"{counted(total, 'reading')} went from {run.node.id} after being given to {_sinks(holders)}"
        )
        run.problems.report(_DELETED, message, "Delete them there, or else dismiss this.", total)


def _sinks(routes: Sequence[Route]) -> str:
    return listed([route.sink.id for route in routes])
