"""What one run did to a project's samples."""

from collections.abc import Mapping
from dataclasses import dataclass

from store.projects import Sample


@dataclass(frozen=True)
class SampleChanges:
    new: list[Sample]
    changed: list[Sample]
    withdrawn: int
    moved: int


def changes_between(before: Mapping[str, Sample], after: Mapping[str, Sample]) -> SampleChanges:
    """Both are by digest. What an item gives in place of older samples is changed, and not new."""
    added = [sample for digest, sample in after.items() if digest not in before]
    ended = [sample for digest, sample in before.items() if digest not in after]
    both = [(before[digest], sample) for digest, sample in after.items() if digest in before]
    redone = {sample.item for sample in ended}
    replaced = {(sample.item, sample.file) for sample in added}
    return SampleChanges(
        new=[sample for sample in added if sample.item not in redone],
        changed=[
            *(sample for sample in added if sample.item in redone),
            *(now for then, now in both if _shown(then) != _shown(now)),
        ],
        withdrawn=sum((sample.item, sample.file) not in replaced for sample in ended),
        moved=sum(then.category != now.category for then, now in both),
    )


def _shown(sample: Sample) -> object:
    return sample.label, sample.category, sample.item_metadata
