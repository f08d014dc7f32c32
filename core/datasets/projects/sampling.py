"""The settings that make labelled samples of items, for a project here or a hosted one."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, field_validator

from core.datasets import checklist
from core.datasets.filters import parse_filter
from core.datasets.item_rows import Filter
from core.datasets.items import Item
from core.datasets.projects.feed import SPLIT, Candidate
from core.datasets.projects.split import CATEGORIES, Split
from core.datasets.selection import narrow
from core.engine.context import StepRun
from core.errors import PipedeckError, suggest
from core.models import Settings
from core.tables.table import match_column
from core.templates import PLACEHOLDER, render
from store.item_search import metadata_field, tests_in

_CHOICES = (*CATEGORIES, SPLIT)
_BARE_KEY = re.compile(r"label|metadata(\.|->)\w+")
"""Nobody names a class so. It is a key without its braces, as `group` takes one."""


class SampleSettings(Settings):
    category: str = Field(SPLIT, description="training, validation, testing, or split to choose by a hash.")
    label: str | None = Field(
        None,
        description="A text, or a template such as {{ word }}. By default the item's metadata `label`, or else "
        "the file's name up to its first dot. Among items with a `label`, a name such as 001.wav is no label.",
    )
    group: str | None = Field(
        None, description="What to keep on one side of the split, such as {{ speaker }}, or just speaker."
    )
    split_by: Literal["source", "file"] = Field(
        "source",
        description="With no `group`: source keeps all that came from one file or folder of yours on one side; "
        "file places each sample by itself.",
    )
    split: dict[Literal["training", "validation", "testing"], Annotated[int, Field(ge=0)]] = Field(
        {"training": 80, "testing": 20}, description="The share of each category in the split."
    )
    filter: Filter = Field(
        "",
        description="Which items and files to add. Those that failed the checklist stay out, unless this tests "
        "metadata->ei_check itself.",
    )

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
    def sides(self) -> Split:
        shares = {str(category): share for category, share in self.split.items()}
        return Split(shares, self.split_by == "file" and not self.group)

    def candidates(self, items: Sequence[Item], run: StepRun) -> list[Candidate]:
        condition = parse_filter(self.filter) if self.filter else None
        narrowed = narrow(items, condition, run.now()) if condition else items
        mark = metadata_field(checklist.CHECK)
        takes_failed = condition is not None and any(test.field == mark for test in tests_in(condition))
        labels = {item.metadata.get("label", "").strip() for item in items} - {""}
        candidates = []
        for item, left in zip(items, narrowed, strict=True):
            if checklist.is_failed(item.metadata) and not (takes_failed and left.files):
                candidates.append(
                    Candidate(item, (), f"failed the checklist: {checklist.in_words(item.metadata)}")
                )
                continue
            try:
                candidates.append(self._labelled(item, left, labels) if left.files else Candidate(item))
            except PipedeckError as error:
                candidates.append(Candidate(item, (), error.message, is_rejected=True))
        return candidates

    def _labelled(self, item: Item, chosen: Item, labels: set[str]) -> Candidate:
        category = _filled(self.category, item)
        if category not in _CHOICES:
            raise PipedeckError(f"There is no category {category}.")
        template = (
            self.group if not self.group or PLACEHOLDER.search(self.group) else f"{{{{ {self.group} }}}}"
        )
        group = _filled(template, item) if template else None
        candidate = Candidate(item, chosen.files, category=category, label=self._label_of(item), group=group)
        if candidate.label is None and labels:
            # A name such as yes.1.wav states its label. One such as 001.wav only has a beginning.
            bare = (file for file in chosen.files if file.name.rpartition("/")[2].count(".") < 2)
            if any(candidate.label_of(file) not in labels for file in bare):
                raise PipedeckError("The item has no label.")
        return candidate

    def _label_of(self, item: Item) -> str | None:
        if self.label is None:
            given = item.metadata.get("label")
            return given and given.strip()
        return _filled(f"{{{{ {self.label} }}}}" if _BARE_KEY.fullmatch(self.label) else self.label, item)


def _filled(template: str, item: Item) -> str:
    folders = item.name.split("/")[:-1]
    values = {"name": item.name, "folder": folders[-1] if folders else ""} | item.metadata

    def value_of(name: str) -> str:
        key = match_column(name.removeprefix("metadata.").removeprefix("metadata->"), list(values))
        if key is None or not values[key].strip():
            raise PipedeckError(f"The item has no {name}.")
        return values[key].strip()

    return render(template, value_of)
