"""What a run says about the dataset or the project that it fed. These are kept in its steps' notes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter


@dataclass(frozen=True)
class CheckTally:
    """Items, and how many of them passed and failed the checklist. An unchecked item did neither."""

    items: int = 0
    passed: int = 0
    failed: int = 0


@dataclass(frozen=True)
class RuleTally:
    passed: int
    failed: int


@dataclass(frozen=True)
class DatasetReport:
    name: str
    before: CheckTally
    after: CheckTally
    fresh: CheckTally
    """The items that this run added or changed."""
    rules: dict[str, RuleTally]
    withdrawn: int = 0


@dataclass(frozen=True)
class ProjectReport:
    id: int
    name: str
    before: int
    after: int
    fresh: CheckTally
    duplicates: int
    categories: dict[str, dict[str, int]]
    """The number of samples of each label, in each category."""
    withdrawn: int = 0
    snapshot: str | None = None
    """The tag under which the project is kept as the run left it."""


@dataclass(frozen=True)
class RunReport:
    dataset: DatasetReport | None
    projects: list[ProjectReport]

    @property
    def project(self) -> ProjectReport | None:
        return self.projects[-1] if self.projects else None

    @property
    def fresh(self) -> CheckTally | None:
        """What the run added to its dataset or changed there; failing that, in its project."""
        tallies = [report.fresh for report in (self.dataset, self.project) if report]
        return max(tallies, key=lambda tally: tally != CheckTally(), default=None)

    @property
    def changes(self) -> int | None:
        """How many items the run added, changed or withdrew in its dataset; failing that, in its project."""
        counts = [report.fresh.items + report.withdrawn for report in (self.dataset, self.project) if report]
        return max(counts, key=bool, default=None)


def run_report(notes: Iterable[Mapping[str, Any]]) -> RunReport:
    """Sum up the notes of a run's steps, in order. The last dataset and project stand for the run."""
    steps = list(notes)
    datasets = [step["dataset"] for step in steps if "dataset" in step]
    projects: dict[str, Mapping[str, Any]] = {}
    for report in (step["project"] for step in steps if "project" in step):
        projects[report["name"]] = report | {"before": projects.pop(report["name"], report)["before"]}
    dataset = None
    if datasets:
        first = next(report for report in datasets if report["name"] == datasets[-1]["name"])
        dataset = datasets[-1] | {"before": first["before"]}
    return _RUN_REPORT.validate_python({"dataset": dataset, "projects": list(projects.values())})


_RUN_REPORT = TypeAdapter(RunReport)
