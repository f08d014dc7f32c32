"""Counts what passed and failed the checklist."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from sqlmodel import Session

from core.datasets.checklist import RULE
from core.datasets.reports import CheckTally, DatasetReport, RuleTally
from core.workspace import Workspace
from store import datasets
from store.datasets import CHECK
from store.tables.datasets import DatasetRow


def count_checklist(
    db: Session, dataset: DatasetRow, run_id: int | None = None
) -> tuple[CheckTally, dict[str, RuleTally]]:
    """The tallies of all items, or of those that a run added or changed: overall, and by rule."""
    checks = datasets.count_checks(db, dataset.id, run_id)

    def results(key: str) -> tuple[int, int]:
        return checks.get((key, True), 0), checks.get((key, False), 0)

    keys = [key for key, _ in checks if key.startswith(RULE)]
    rules = {key.removeprefix(RULE): RuleTally(*results(key)) for key in keys}
    return CheckTally(datasets.count_items(db, dataset.id, run_id), *results(CHECK)), rules


def tally_of(metadata: Iterable[Mapping[str, str]]) -> CheckTally:
    checks = [datasets.as_number(each.get(CHECK, "")) for each in metadata]
    return CheckTally(len(checks), checks.count(1), checks.count(0))


class DatasetWatch:
    """Follows what one run does to a dataset, from the moment that the watch is made."""

    def __init__(self, workspace: Workspace, dataset: DatasetRow, run_id: int) -> None:
        self._store, self._dataset, self._run_id = workspace.store, dataset, run_id
        with self._store.read() as db:
            self._before, _ = count_checklist(db, dataset)

    def note(self, withdrawn: int = 0) -> dict[str, Any]:
        with self._store.read() as db:
            after, rules = count_checklist(db, self._dataset)
            fresh, _ = count_checklist(db, self._dataset, self._run_id)
        return asdict(DatasetReport(self._dataset.name, self._before, after, fresh, rules, withdrawn))
