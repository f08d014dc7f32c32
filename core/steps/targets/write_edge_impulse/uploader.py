"""One run of `write_edge_impulse`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from core.datasets.inputs import ItemInput
from core.datasets.items import Item, ItemFile, digest_of
from core.datasets.projects.feed import SPLIT, Candidate
from core.datasets.projects.placement import place_offers
from core.datasets.projects.sides import SourceSides, source_of
from core.engine.context import StepRun
from core.engine.http_client import client_for
from core.engine.step import Writer
from core.steps.targets.write_edge_impulse.ingestion import FileRefused, Ingestion
from core.steps.targets.write_edge_impulse.settings import KEY_HEADER, WriteEdgeImpulseSettings
from core.tables.counts import Counts
from core.tables.table import Table
from core.templates import render
from core.words import counted, listed
from store.projects import Sample, SampleOffer

_UPLOADED = "uploaded"
"""The kind of state that has each content's category and label."""
_SOURCES = "sides of sources"
"""The kind of state that has each source's side, so that what an edited block makes of it goes there too."""
_OUTDATED = "outdated samples"


class Uploader(Writer):
    publishes_at_finish = True
    withdraws = True

    def __init__(self, step: WriteEdgeImpulseSettings, run: StepRun) -> None:
        self._step, self._run, self._split = step, run, step.sides
        self._arrived: list[Table] = []
        self._uploaded = run.state[_UPLOADED]
        self._sides = SourceSides(self._split, Item.path_of)
        # Only the key says which project it is. With a new key all is offered again, and the project knows its own.
        key = render(step.all_headers[KEY_HEADER], run.secrets.lookup({}))
        self._project = digest_of(step.url, key)[:8]

    def write(self, table: Table) -> Counts:
        self._arrived.append(table)
        return Counts()

    def finish(self) -> Counts:
        given = ItemInput(self._run, self._arrived)
        candidates = self._step.candidates(given.items, self._run)
        if given.fetch(each.item for each in candidates if any(map(self._is_due, each.chosen))):
            candidates = self._step.candidates(given.items, self._run)
        refused = {each.item.name: each.left_out for each in candidates if each.is_rejected}
        placement = place_offers(self._offers(candidates, refused), {})
        refused |= {offer.item: f"it {offer.clash}" for offer in placement.disputed}
        given.reject([(given.rows[item], reason) for item, reason in refused.items()])
        given.require_sound(self._step.project, 0, len(placement.samples))
        self._report_outdated(placement.samples.values())
        due = [sample for sample in placement.samples.values() if self._is_due(sample)]
        counts = self._upload(due, given)
        return counts + Counts(unchanged=len(placement.samples) - len(due))

    def _upload(self, samples: Sequence[Sample], given: ItemInput) -> Counts:
        counts, refused = Counts(), dict[str, str]()
        with client_for(self._step, self._run) as client:
            ingestion = Ingestion(self._step, client)
            for done, sample in enumerate(samples):
                self._run.check_stop()
                self._run.log.progress("uploading", done, len(samples))
                try:
                    is_new = ingestion.upload(sample, Path(given.rows[sample.item].item.folder, sample.file))
                except FileRefused as refusal:
                    refused[sample.item] = refusal.message
                    continue
                counts += Counts(new=1) if is_new else Counts(unchanged=1)
                self._uploaded[self._entry(sample)] = [sample.category, sample.label]
                self._run.state.save_now(_UPLOADED)
        given.reject([(given.rows[item], reason) for item, reason in refused.items()])
        return counts

    def _offers(self, candidates: Sequence[Candidate], refused: dict[str, str]) -> list[SampleOffer]:
        """What is uploaded comes first, so that a group stays on the side where it has begun."""
        present = []
        for candidate in candidates:
            if any(map(self._is_due, candidate.chosen)) and not candidate.item.exists():
                refused[candidate.item.name] = "its files have changed or gone"
            else:
                present.append(candidate)
        self._draw_sides([each for each in present if each.is_split_by_source])
        offers = [self._offer(candidate, file) for candidate in present for file in candidate.chosen]
        return sorted(offers, key=self._is_due)

    def _draw_sides(self, candidates: Sequence[Candidate]) -> None:
        """A source's side is saved before its first upload."""
        sides, saved = self._sides, self._run.state[_SOURCES]
        for each in candidates:
            source = source_of(each.item)
            sides.of_source[source].update(saved.get(f"{self._project}/{source}", ()))
            for file in each.chosen:
                if not self._is_due(file):
                    sides.of_content[file.digest] = self._uploaded[self._entry(file)][0]
        sides.draw((each.item, each.chosen) for each in candidates)
        saved.update(
            {f"{self._project}/{source}": sorted(drawn) for source, drawn in sides.of_source.items()}
        )
        self._run.state.save_now(_SOURCES)

    def _offer(self, candidate: Candidate, file: ItemFile) -> SampleOffer:
        item, by_split = candidate.item, candidate.category == SPLIT
        return SampleOffer(
            sender=self._run.node.id,
            item=item.name,
            file=file.name,
            digest=file.digest,
            size=file.size,
            label=candidate.label_of(file),
            category=self._side_of(candidate, file) if by_split else candidate.category,
            by_split=by_split,
            drawn_under=None,
            group_name=candidate.group,
            item_metadata=item.metadata,
            lineage=None,
            left_out=None,
        )

    def _side_of(self, candidate: Candidate, file: ItemFile) -> str:
        if not self._is_due(file):
            return str(self._uploaded[self._entry(file)][0])
        if candidate.group is not None:
            return self._split.side_of_group(candidate.group)
        return self._sides.side_of(candidate.item, file)

    def _report_outdated(self, samples: Iterable[Sample]) -> None:
        outdated = [
            sample.item
            for sample in samples
            if not self._is_due(sample)
            and self._uploaded[self._entry(sample)] != [sample.category, sample.label]
        ]
        if not outdated:
            self._run.problems.clear(_OUTDATED)
        reported = self._run.state[_OUTDATED]
        is_news = not set(outdated) <= set(reported.get("items", ()))
        if reported.get("items", []) != outdated:
            reported["items"] = outdated
        if not is_news:
            return  # A problem that was dismissed comes back only for other samples.
        self._run.problems.report(
            _OUTDATED,
            f"{self._step.project or 'Edge Impulse'} has {counted(len(outdated), 'sample')} under an earlier label "
            f"or category: {listed(outdated, 3)}",
            "An upload cannot change a sample. Correct them in the Studio, and dismiss this.",
            len(outdated),
        )

    def _is_due(self, content: ItemFile | SampleOffer | Sample) -> bool:
        return self._entry(content) not in self._uploaded

    def _entry(self, content: ItemFile | SampleOffer | Sample) -> str:
        return f"{self._project}/{content.digest}"
