"""The target that feeds a project."""

from dataclasses import asdict
from typing import Annotated, Literal

from pydantic import Field, field_validator

from core.datasets.checklist import tally_of
from core.datasets.filters import parse_filter
from core.datasets.item_rows import Filter, item_table, items_in
from core.datasets.items import Item
from core.datasets.projects import count_categories, open_project, total
from core.datasets.reports import ProjectReport
from core.datasets.samples import SPLIT, Candidate, ProjectFeed, SampleCounts
from core.datasets.selection import narrow
from core.datasets.split import CATEGORIES
from core.datasets.storage import BATCH
from core.engine.context import StepRun
from core.engine.step import Target, Writer
from core.engine.traits import Repeat, Traits
from core.errors import PipedeckError, suggest
from core.tables.counts import Counts
from core.tables.table import Table, match_column
from core.templates import PLACEHOLDER, render

_CHOICES = (*CATEGORIES, SPLIT)


class WriteProject(Target):
    """Add each file of each item to a project, as a labelled sample. The same content is never added twice.

    When an item changes, its new files take the place of its old ones. In `category`, `label` and `group`,
    `{{ key }}` inserts the item's metadata; `{{ folder }}` is the folder in its name.
    """

    project: str = Field(min_length=1, description="The project's name or number. It is made on first use.")
    category: str = Field(SPLIT, description="training, validation, testing, or split to choose by a hash.")
    label: str | None = Field(
        None,
        description="By default the item's metadata `label`, or else the file's name up to its first dot.",
    )
    group: str | None = Field(
        None, description="What to keep on one side of the split, such as {{ speaker }}, or just speaker."
    )
    split: dict[Literal["training", "validation", "testing"], Annotated[int, Field(ge=0)]] = Field(
        {"training": 80, "testing": 20}, description="The share of each category in the split."
    )
    filter: Filter = Field("", description="Which items and files to add, such as metadata->ei_check = 1.")

    @field_validator("category")
    @classmethod
    def _known_category(cls, category: str) -> str:
        if category not in _CHOICES and not PLACEHOLDER.search(category):
            raise ValueError(f"there is no category {category}. {suggest(category, _CHOICES)}")
        return category

    @field_validator("split")
    @classmethod
    def _some_share(cls, shares: dict[str, int]) -> dict[str, int]:
        if not any(shares.values()):
            raise ValueError("give at least one category a share, as in {training: 80, testing: 20}")
        return shares

    @property
    def traits(self) -> Traits:
        return Traits(
            address=self.project, on_repeat=Repeat.MERGES, in_workspace=True, takes_corrections=True
        )

    def open(self, run: StepRun) -> Writer:
        return _ProjectWriter(self, run)

    def offer(self, item: Item) -> Candidate:
        if not item.files:
            return Candidate(item, SPLIT)
        category = _filled(self.category, item)
        if category not in _CHOICES:
            raise PipedeckError(f"There is no category {category}.")
        label = item.metadata.get("label") if self.label is None else _filled(self.label, item)
        group = self.group if not self.group or PLACEHOLDER.search(self.group) else f"{{{{ {self.group} }}}}"
        return Candidate(item, category, label, _filled(group, item) if group else None)


def _filled(template: str, item: Item) -> str:
    values = {"name": item.name, "folder": ["", *item.name.split("/")][-2]} | item.metadata

    def value_of(name: str) -> str:
        key = match_column(name.removeprefix("metadata.").removeprefix("metadata->"), list(values))
        if key is None or not values[key].strip():
            raise PipedeckError(f"The item has no {name}.")
        return values[key].strip()

    return render(template, value_of)


class _ProjectWriter(Writer):
    def __init__(self, step: WriteProject, run: StepRun) -> None:
        self._step, self._run = step, run
        project = open_project(run.workspace, step.project)
        shares = {str(category): share for category, share in step.split.items()}
        self._feed = ProjectFeed(run.workspace, project, f"{run.assignment.family_id}/{run.node.id}", shares)
        self._before = total(self._categories())
        self._fresh: list[dict[str, str]] = []
        self._duplicates = 0

    def write(self, table: Table) -> Counts:
        counts = Counts()
        for start in range(0, len(table), BATCH):
            self._run.check_stop()
            counts += self._count(self._feed.put(self._offers(table.slice(start, BATCH))))
        return counts

    def finish(self) -> Counts:
        categories = self._note()
        labels = {label for counts in categories.values() for label in counts}
        for category, counts in categories.items():
            if self._fresh and (missing := sorted(labels - counts.keys())):
                self._run.log.warn(f"{category} has no sample of: {', '.join(missing[:20])}")
        return Counts()

    def abort(self) -> None:
        self._note()

    def _offers(self, table: Table) -> list[Candidate]:
        rows = list(items_in(table, self._run))
        items = [item for item, _ in rows]
        if self._step.filter:
            items = narrow(items, parse_filter(self._step.filter), self._run.now())
            self._run.log.count("filtered", sum(not item.files for item in items))
        offers = []
        for item, row in zip(items, rows, strict=True):
            try:
                if not item.exists():
                    raise PipedeckError("Its files have changed or gone.")
                offers.append(self._step.offer(item))
            except PipedeckError as error:
                self._run.rejects.add(item_table([row]), f"{item.name}: {error.message}")
        return offers

    def _count(self, intake: SampleCounts) -> Counts:
        self._fresh += [sample.item_metadata for sample in [*intake.new, *intake.changed]]
        self._duplicates += len(intake.duplicates)
        if intake.withdrawn:
            self._run.log.count("withdrawn", intake.withdrawn)
        for copy, first in intake.duplicates:
            if copy.label != first.label:
                same = f"{copy.item} ({copy.label}) has the same content as {first.item} ({first.label})"
                self._run.log.warn(f"{same}, whose label stands")
        return Counts(len(intake.new), len(intake.changed), intake.unchanged + len(intake.duplicates))

    def _categories(self) -> dict[str, dict[str, int]]:
        with self._run.workspace.store.read() as db:
            return count_categories(db, self._feed.project)

    def _note(self) -> dict[str, dict[str, int]]:
        project, categories, fresh = self._feed.project, self._categories(), tally_of(self._fresh)
        self._run.log.notes["project"] = asdict(
            ProjectReport(
                project.id, project.name, self._before, total(categories), fresh, self._duplicates, categories
            )
        )
        return categories
