"""Works out a project's samples from all that is offered to it: each content once, and each group on one side."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from core.datasets.projects.split import CATEGORIES, group_key
from store.projects import Sample, SampleOffer

COPY = "has the same content as"


@dataclass
class Placement:
    samples: dict[str, Sample] = field(default_factory=dict)
    """By digest."""
    disputed: list[SampleOffer] = field(default_factory=list)
    """Those that contradict others, so that a person must settle it."""
    copies: list[SampleOffer] = field(default_factory=list)


def place_offers(offers: Sequence[SampleOffer], present: Mapping[str, Sample]) -> Placement:
    """Also sets each offer's `clash`. `offers` come oldest first, and `present` has today's samples."""
    for offer in offers:
        offer.clash = None
    standing = _latest_of_each([offer for offer in offers if not offer.left_out])
    sides = _sides_of_groups(standing)
    placement = Placement()
    by_content = defaultdict(list)
    for offer in standing:
        side = offer.category if offer.group_name is None else sides[group_key(offer.group_name)]
        if offer.by_split or side == offer.category:
            by_content[offer.digest].append((offer, side))
        else:
            offer.clash = (
                f"is for {offer.category}, but its group {offer.group_name} is also pinned to {side}"
            )
            placement.disputed.append(offer)
    for digest, twins in by_content.items():
        if len({offer.label for offer, _ in twins}) > 1:
            placement.disputed += _under_two_labels([offer for offer, _ in twins])
            continue
        (first, side), *others = _best_first(twins, present.get(digest))
        placement.samples[digest] = _sample(first, side)
        for offer, _ in others:
            offer.clash = f"{COPY} {first.item}"
            placement.copies.append(offer)
    return placement


def _latest_of_each(offers: Sequence[SampleOffer]) -> list[SampleOffer]:
    """Where two steps offer the very same file, the one that changed its offer last has the word."""
    latest: dict[tuple[str, str, str], SampleOffer] = {}
    for offer in offers:
        earlier = latest.setdefault(key := (offer.item, offer.file, offer.digest), offer)
        if (offer.run_id or 0) > (earlier.run_id or 0):
            latest[key] = offer
    return list(latest.values())


def _sides_of_groups(offers: Sequence[SampleOffer]) -> dict[str, str]:
    """A pinned sample takes its group along. Of two pins the held-out side wins, so nothing leaks into training."""
    grouped = [(group_key(offer.group_name), offer) for offer in offers if offer.group_name is not None]
    drawn = {group: offer.category for group, offer in reversed(grouped)}
    pins = [(group, offer.category) for group, offer in grouped if not offer.by_split]
    return drawn | dict(sorted(pins, key=lambda pin: CATEGORIES.index(pin[1])))


def _under_two_labels(twins: Sequence[SampleOffer]) -> Sequence[SampleOffer]:
    by_label = {offer.label: offer for offer in twins}
    for offer in twins:
        other = next(other for label, other in by_label.items() if label != offer.label)
        offer.clash = (
            f"is labelled {offer.label}, but {other.item} has the same content and is labelled {other.label}"
        )
    return twins


def _best_first(
    twins: list[tuple[SampleOffer, str]], present: Sample | None
) -> list[tuple[SampleOffer, str]]:
    """A pin counts most. A copy that arrives later moves no sample."""

    def rank(twin: tuple[SampleOffer, str]) -> tuple[int, bool, str, str]:
        offer, side = twin
        pin = 1 if offer.by_split else -CATEGORIES.index(side)
        return pin, present is not None and side != present.category, offer.item, offer.file

    return sorted(twins, key=rank)


def _sample(offer: SampleOffer, side: str) -> Sample:
    return Sample(
        offer.digest,
        offer.item,
        offer.file,
        offer.label,
        side,
        offer.group_name,
        offer.item_metadata,
        offer.lineage,
        offer.run_id,
    )
