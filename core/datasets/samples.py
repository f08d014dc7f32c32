"""Puts the files of items into a project: each content once, on a side of the split that never moves."""

import os
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from core.datasets.copies import place
from core.datasets.items import Item, ItemFile
from core.datasets.projects import sample_path
from core.datasets.split import side_of_file, side_of_group
from core.system.disk import sync_disk
from core.system.privacy import private_folder
from core.workspace import Workspace
from store import projects
from store.projects import Sample
from store.tables.projects import ProjectRow

SPLIT = "split"


@dataclass(frozen=True)
class Candidate:
    """An item's files, which take the place of whatever the same step sent for it before."""

    item: Item
    category: str
    label: str | None = None
    """None takes it from each file's name; empty leaves the samples unlabelled."""
    group: str | None = None


@dataclass
class SampleCounts:
    """What became of the offered files."""

    new: list[Sample] = field(default_factory=list)
    changed: list[Sample] = field(default_factory=list)
    unchanged: int = 0
    withdrawn: int = 0
    duplicates: list[tuple[Sample, Sample]] = field(default_factory=list)
    """Each file that was left out, with the sample that already has its content."""


@dataclass(frozen=True)
class ProjectFeed:
    """One step's way into a project."""

    workspace: Workspace
    project: ProjectRow
    sender: str
    shares: Mapping[str, int]

    def put(self, candidates: Sequence[Candidate]) -> SampleCounts:
        latest = {candidate.item.name: candidate for candidate in candidates}
        self._keep([candidate.item for candidate in latest.values()])
        wanted = {
            name: [self._sample(each, file) for file in each.item.files] for name, each in latest.items()
        }
        digests = {sample.digest for samples in wanted.values() for sample in samples}
        groups = {candidate.group for candidate in candidates if candidate.group is not None}
        with self.workspace.store.write() as db:
            known = projects.related_samples(db, self.project.id, latest, digests)
            merge = _Merge(self.sender, known, projects.sides_of_groups(db, self.project.id, groups))
            for name, samples in wanted.items():
                merge.replace(name, samples)
            projects.change_samples(db, self.project.id, merge.added, merge.revised, merge.removed)
        self._discard({sample.digest for sample in merge.removed})
        return merge.counts

    def _sample(self, candidate: Candidate, file: ItemFile) -> Sample:
        stored = sample_path(self.workspace, self.project, file.digest)
        if candidate.category != SPLIT:
            category = candidate.category
        elif candidate.group is not None:
            category = side_of_group(candidate.group, self.shares)
        else:
            category = side_of_file(stored, self.shares)
        return Sample(
            sender=self.sender,
            item=candidate.item.name,
            file=file.name,
            digest=file.digest,
            label=file.name.rpartition("/")[2].partition(".")[0]
            if candidate.label is None
            else candidate.label,
            category=category,
            by_split=candidate.category == SPLIT,
            group_name=candidate.group,
            item_metadata=candidate.item.metadata,
        )

    def _keep(self, items: Sequence[Item]) -> None:
        """A file under its digest is trusted for good, so it gets that name only once it is on the disk."""
        sources = {
            sample_path(self.workspace, self.project, file.digest): item.path_of(file)
            for item in items
            for file in item.files
        }
        if not (lacking := [stored for stored in sources if not os.access(stored, os.F_OK)]):
            return
        folder, aside = Path(lacking[0]).parents[1], uuid.uuid4().hex
        for parent in {stored.rpartition("/")[0] for stored in lacking}:
            private_folder(Path(parent))
        for stored in lacking:
            place(sources[stored], f"{stored}.{aside}", self.workspace.home)
        sync_disk(folder)
        for stored in lacking:
            os.rename(f"{stored}.{aside}", stored)  # noqa: PTH104
        sync_disk(folder)

    def _discard(self, digests: set[str]) -> None:
        with self.workspace.store.read() as db:
            held = {sample.digest for sample in projects.related_samples(db, self.project.id, (), digests)}
        for digest in digests - held:
            Path(sample_path(self.workspace, self.project, digest)).unlink(missing_ok=True)


class _Merge:
    """Works out, item by item, how the project's samples must change."""

    def __init__(self, sender: str, known: Sequence[Sample], sides: dict[str | None, str]) -> None:
        self.counts = SampleCounts()
        self.added: list[Sample] = []
        self.revised: set[Sample] = set()
        self.removed: list[Sample] = []
        self._sides = sides
        self._by_item: dict[str, dict[str, Sample]] = defaultdict(dict)
        self._by_content: dict[str, list[Sample]] = defaultdict(list)
        for sample in known:
            self._by_content[sample.digest].append(sample)
            if sample.sender == sender:
                self._by_item[sample.item][sample.file] = sample

    def replace(self, item: str, samples: Sequence[Sample]) -> None:
        earlier = self._by_item[item]
        for sample in samples:
            before = earlier.pop(sample.file, None)
            self._keep_side(sample, before)
            if before and before.digest == sample.digest:
                self._revise(sample)
                continue
            if before:
                self._remove(before)
            self._add(sample, replaces=before is not None)
        for sample in earlier.values():
            self._remove(sample)
            self.counts.withdrawn += 1

    def _keep_side(self, sample: Sample, before: Sample | None) -> None:
        """What is placed stays placed, even if its content or the shares have changed since."""
        if not sample.by_split:
            return
        if sample.group_name is not None:
            sample.category = self._sides.get(sample.group_name, sample.category)
        elif before and before.by_split:
            sample.category = before.category

    def _add(self, sample: Sample, replaces: bool) -> None:
        twins = self._by_content[sample.digest]
        if not twins:
            (self.counts.changed if replaces else self.counts.new).append(sample)
        elif twins[0].item == sample.item and twins[0].sender != sample.sender:
            self._keep_side(sample, twins[0])
            self._revise(sample)
        else:
            self._keep_side(sample, twins[0])
            self.counts.duplicates.append((sample, twins[0]))
        twins.append(sample)
        self.added.append(sample)

    def _revise(self, sample: Sample) -> None:
        """Correct the content's label and place, whichever step first sent it for this item."""
        facts = {name: getattr(sample, name) for name in _REVISABLE}
        twins = self._by_content[sample.digest]
        shown = {name: getattr(twins[0], name) for name in _REVISABLE}
        same_file = [twin for twin in twins if (twin.item, twin.file) == (sample.item, sample.file)]
        for twin in same_file:
            if twin.id is not None and vars(twin) | facts != vars(twin):
                self.revised.add(twin)
            vars(twin).update(facts)
        if same_file and same_file[0] is twins[0] and shown != facts:
            self.counts.changed.append(sample)
        else:
            self.counts.unchanged += 1

    def _remove(self, sample: Sample) -> None:
        twins = self._by_content[sample.digest]
        twins[:] = [twin for twin in twins if twin is not sample]
        self.removed.append(sample)


_REVISABLE = ("label", "category", "by_split", "group_name", "item_metadata")
