"""A channel is one step's share of what an address was sent. It outlasts the step's id, and edits to its body."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlmodel import Session

from core.engine.assignment import Assignment
from core.targets.platform.cells import digest
from core.words import numbered
from store import deliveries
from store.tables.deliveries import ChannelRow


class Claim(NamedTuple):
    step: str
    body: str
    """Stands for the body's template."""


_LIKENESSES: tuple[Callable[[Claim, ChannelRow], bool], ...] = (
    lambda claim, channel: claim == (channel.step, channel.body),
    lambda claim, channel: claim.body == channel.body,
    lambda claim, channel: claim.step == channel.step,
    lambda claim, channel: True,
)


def claim_channel(
    db: Session, assignment: Assignment, addresses: Sequence[str], own: Claim, claims: Sequence[Claim]
) -> ChannelRow:
    """`claims` are those of all the pipeline's steps at this address. `addresses` has its earlier spellings too."""
    family_id = assignment.family_id
    known = deliveries.channels(db, family_id)
    known += _unlisted(db, family_id, addresses, {channel.name for channel in known})
    free = [channel for channel in known if channel.address in addresses]
    channel = _shared_out(claims, free).get(own)
    if channel is None:
        names = (digest([name, addresses[0]]) for name in numbered(own.step))
        name = next(name for name in names if all(name != other.name for other in known))
        channel = ChannelRow(family_id=family_id, name=name, address="", step=own.step, body="", schemes=[])
    if channel.step != own.step and all(node.id != channel.step for node in assignment.nodes):
        deliveries.rename_use(db, assignment.pipeline_id, channel.step, own.step)
    channel.address, channel.step, channel.body = addresses[0], *own
    db.add(channel)
    return channel


def _shared_out(claims: Sequence[Claim], free: list[ChannelRow]) -> dict[Claim, ChannelRow]:
    """Each step gets the channel that is most like it."""
    owned: dict[Claim, ChannelRow] = {}
    for is_alike in _LIKENESSES:
        for claim in claims:
            alike = [channel for channel in free if is_alike(claim, channel)]
            if alike and claim not in owned:
                owned[claim] = alike[0]
                free = [channel for channel in free if channel is not alike[0]]
    return owned


def _unlisted(db: Session, family_id: int, addresses: Sequence[str], listed: set[str]) -> list[ChannelRow]:
    """Version 0.1 listed no channels, but named each after its step and its address."""
    found = []
    for step, place, has_destinations in deliveries.former_uses(db, family_id):
        for address in addresses:
            name = digest([step, address])
            if name not in listed and (place == name or has_destinations):
                listed.add(name)
                found.append(
                    ChannelRow(
                        family_id=family_id, name=name, address=address, step=step, body="", schemes=[]
                    )
                )
    return found
