"""Holds the rounds of a source that is read whole until its end, so that overlapping files count once."""

from collections.abc import Iterable, Iterator

from core.engine.context import StepRun
from core.engine.running.rounds import Round
from core.engine.state import Changes
from core.history.numbers import Numbers
from core.history.one_of_each import one_of_each
from core.history.provenance import Provenance, new_answer
from core.history.shelf import Shelf
from core.history.source_history import History, Identity
from core.tables.spool import Spool
from core.tables.table import Table


def without_overlaps(run: StepRun, rounds: Iterable[Round], own: History) -> Iterator[Round]:
    """What was read before a failure is given. `own` has the source's kept rows."""
    rows, changes = Spool(run.node.id, run.assignment.scratch / "spools"), Changes()
    described: dict[int, Provenance] = {}

    def held() -> Iterator[Round]:
        rule, answer = run.node.traits.history, new_answer()
        shelf = Shelf(run.scratch / "overlaps", {}, run.workspace, run.secrets.scrubber)
        identity = Identity(bool(rule and rule.names_series), ignored=rule.incidental if rule else ())
        # A source that is read only once gives these very rows to its history.
        known = own if run.node.has_history and run.node.whole else None
        history = History(shelf, Numbers({}), identity)
        for table in one_of_each(rows, history, run.origins, lambda at: described.get(at, answer), known):
            yield Round(table, changes.take(), described)
        if not run.node.has_history:
            own.disputes += history.disputes
        yield Round(None, changes.take())
        rows.clear()

    try:
        for current in rounds:
            described |= current.provenance
            changes.add(current.changes)
            if current.table and _are_readings(current.table):
                rows.add(current.table)
            elif current.table is not None:
                yield Round(current.table, changes.take(), current.provenance)
    except Exception:
        yield from held()
        raise
    yield from held()


def _are_readings(table: Table) -> bool:
    return table.shape.time in table.shape.key and set(table.shape.key) <= set(table.columns)
