"""Makes what one step offers to a project equal to the items that it is given."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from core.datasets.inputs import ItemInput
from core.datasets.items import Item, ItemFile, Lineage, in_batches
from core.datasets.numbering import pick
from core.datasets.projects.contents import REMOVED, WITHDRAWN, Contents, withdraw
from core.datasets.projects.sides import SourceSides, source_of
from core.datasets.projects.split import Split, group_key
from core.datasets.removed import removed_among
from core.engine.context import StepRun
from store import pipelines, projects, removals
from store.projects import SampleOffer
from store.tables.projects import ProjectRow

SPLIT = "split"
FILTERED, GONE = "does not meet the filter", "has files that have changed or gone"


@dataclass(frozen=True)
class Candidate:
    """An item, and what the step's settings make of it."""

    item: Item
    chosen: Sequence[ItemFile] = ()
    left_out: str = FILTERED
    """Why its other files are."""
    is_rejected: bool = False
    category: str = SPLIT
    label: str | None = None
    """None takes it from each file's name; empty leaves the samples unlabelled."""
    group: str | None = None

    @property
    def is_split_by_source(self) -> bool:
        return self.category == SPLIT and self.group is None

    def label_of(self, file: ItemFile) -> str:
        return file.name.rpartition("/")[2].partition(".")[0] if self.label is None else self.label


class ProjectFeed:
    def __init__(self, run: StepRun, project: ProjectRow, contents: Contents, split: Split) -> None:
        self._run, self._contents, self._split = run, contents, split
        assignment = run.assignment
        self.sender = f"{assignment.pipeline_id}/{run.node.id}"
        with run.workspace.store.read() as db:
            self._removed = removals.of(db, project)
            feeders = {int(offer.sender.partition("/")[0]) for offer in contents.offers}
            living = {f"{row.id}/" for row in pipelines.by_ids(db, feeders - {assignment.pipeline_id})}
            known = projects.every(db)
        named = ((node.id, pick(known, node.traits.keeps_samples_in)) for node in assignment.nodes)
        siblings = {f"{assignment.pipeline_id}/{step}" for step, fed in named if fed and fed.id == project.id}
        self._others = siblings - {self.sender}
        self._living = tuple(living)
        self._sides = SourceSides(split, lambda _, file: contents.path_of(file.digest))
        self._sides_of_groups: dict[str, str] = {}
        self.fresh: list[SampleOffer] = []
        """The offers that are new or differ."""

    @property
    def standing(self) -> int:
        return sum(offer.sender == self.sender and not offer.left_out for offer in self._contents.offers)

    def adopt(self, given: ItemInput) -> list[SampleOffer]:
        """Give the step's offers. They include those of removed steps, and of deleted pipelines with its items."""
        own_pipeline = f"{self._run.assignment.pipeline_id}/"
        known = {
            (item.name, source)
            for item in (*given.items, *given.known)
            for source in (item.lineage.source, "")
        }
        for offer in self._contents.offers:
            if offer.sender not in self._others and not offer.sender.startswith(self._living):
                source = Lineage.from_json(offer.lineage).source
                if offer.sender.startswith(own_pipeline) or (offer.item, source) in known:
                    offer.sender = self.sender
        return [offer for offer in self._contents.offers if offer.sender == self.sender]

    def earlier_items(self, own: Sequence[SampleOffer], given: ItemInput) -> Iterator[Item]:
        """Those that are not given, as the project knows them."""
        by_item = defaultdict(list)
        for offer in own:
            if offer.item not in given.rows and offer.left_out not in (WITHDRAWN, REMOVED):
                by_item[offer.item].append(offer)
        for name, offers in by_item.items():
            files = {offer.file: ItemFile(offer.file, self._size_of(offer), offer.digest) for offer in offers}
            lineage = Lineage.from_json(offers[0].lineage)
            nowhere = Path(self._contents.path_of(offers[0].digest))
            yield Item(name, nowhere, tuple(files.values()), offers[0].item_metadata, lineage=lineage)

    def lacking(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Those with content that the project has yet to get."""
        removed = self._removed_among(candidates)
        wanted = (each for each in candidates if each.item.name not in removed)
        return [each for each in wanted if not all(self._contents.has(file.digest) for file in each.chosen)]

    def store(self, candidates: Sequence[Candidate]) -> None:
        for batch in in_batches([each for each in self.lacking(candidates) if each.item.exists()]):
            self._run.check_stop()
            files = {file.digest: each.item.path_of(file) for each in batch for file in each.chosen}
            self._contents.store(
                {digest: path for digest, path in files.items() if not self._contents.has(digest)}
            )

    def offer(self, own: Sequence[SampleOffer], candidates: Sequence[Candidate]) -> None:
        """Have these take the place of the step's earlier offers."""
        removed = self._removed_among(candidates)
        self._recall_sides(candidates)
        self._sides.draw(
            (each.item, [file for file in each.chosen if self._contents.has(file.digest)])
            for each in candidates
            if each.is_split_by_source and each.item.name not in removed
        )
        earlier = {(offer.item, offer.file): offer for offer in own}
        offers = []
        for candidate in candidates:
            for file in candidate.item.files:
                before = earlier.pop((candidate.item.name, file.name), None)
                offer = self._offer_of(candidate, file, before, candidate.item.name in removed)
                if before is None or _substance(offer) != _substance(before):
                    offer.run_id = self._run.assignment.run_id
                    self.fresh.append(offer)
                offers.append(offer)
        for offer in earlier.values():
            withdraw(offer)
        others = (offer for offer in self._contents.offers if offer.sender != self.sender)
        everything = [*others, *earlier.values(), *offers]
        self._contents.offers = sorted(everything, key=lambda offer: (offer.id is None, offer.id or 0))

    def _removed_among(self, candidates: Sequence[Candidate]) -> set[str]:
        if not self._removed:
            return set()
        standing = (offer for offer in self._contents.offers if offer.left_out not in (WITHDRAWN, REMOVED))
        held = {Lineage.from_json(offer.lineage).source for offer in standing}
        return removed_among([each.item for each in candidates], self._removed, held)

    def _offer_of(
        self, candidate: Candidate, file: ItemFile, before: SampleOffer | None, is_removed: bool
    ) -> SampleOffer:
        item = candidate.item
        blank = SampleOffer(
            self.sender, item.name, file.name, file.digest, None, "", "", True, None, None, {}, None, None
        )
        offer = replace(before or blank, digest=file.digest, size=file.size, item_metadata=item.metadata)
        offer.lineage, offer.left_out = item.lineage.to_json(), None
        if is_removed:
            withdraw(offer, REMOVED)
        elif file not in candidate.chosen:
            offer.left_out = candidate.left_out
        elif not self._contents.has(file.digest):
            offer.left_out = GONE
        else:
            offer.label = candidate.label_of(file)
            offer.group_name, offer.by_split = candidate.group, candidate.category == SPLIT
            offer.category = self._side_of(candidate, file) if offer.by_split else candidate.category
            offer.drawn_under = self._split.version
        return offer

    def _recall_sides(self, candidates: Sequence[Candidate]) -> None:
        """Those drawn under today's settings. What is left out counts only where its source has nothing in."""
        sides, samples = self._sides, self._contents.samples
        sources = {each.item.name: source_of(each.item) for each in candidates}
        former: defaultdict[str, set[str]] = defaultdict(set)
        for offer in self._contents.offers:
            if not (offer.by_split and offer.category and self._split.keeps(offer.drawn_under)):
                continue
            is_own = offer.sender == self.sender
            if offer.group_name is not None:
                if is_own:
                    self._sides_of_groups.setdefault(group_key(offer.group_name), offer.category)
                continue
            source = Lineage.from_json(offer.lineage).source
            if is_own:
                source = sources.get(offer.item, source)
                sides.of_file[offer.item, offer.file] = offer.category
                if offer.digest in samples:
                    sides.of_content[offer.digest] = samples[offer.digest].category
            (former if offer.left_out else sides.of_source)[source].add(offer.category)
        for source, categories in former.items():
            sides.of_source.setdefault(source, categories)

    def _side_of(self, candidate: Candidate, file: ItemFile) -> str:
        if (group := candidate.group) is None:
            return self._sides.side_of(candidate.item, file)
        return self._sides_of_groups.setdefault(group_key(group), self._split.side_of_group(group))

    def _size_of(self, offer: SampleOffer) -> int:
        """An earlier version did not note it."""
        stored = Path(self._contents.path_of(offer.digest))
        return stored.stat().st_size if offer.size is None and stored.exists() else offer.size or 0


def _substance(offer: SampleOffer) -> Mapping[str, object]:
    """All but what an earlier version did not note, and what the project works out."""
    blocks = Lineage.from_json(offer.lineage).blocks
    return vars(offer) | {"size": None, "drawn_under": None, "lineage": blocks, "clash": None}
