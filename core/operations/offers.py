"""The replays and rereads that edits call for."""

from dataclasses import dataclass

from sqlmodel import Session

from core.activity import Subject, record
from core.engine.state import PIPELINE, Kind
from core.errors import NotFound
from core.history.parts import REREAD as REREAD
from core.operations.changing import changing
from core.operations.lookup import PipelineRef
from core.workspace import Workspace
from store import state


@dataclass(frozen=True)
class Offer:
    step: str
    action: str
    """`replay` or `reread`."""
    message: str


def standing_offers(db: Session, pipeline_id: int) -> list[Offer]:
    records = sorted(state.load(db, pipeline_id, PIPELINE, Kind.OFFER).items())
    return [
        Offer(step, offer["action"], offer["message"]) for step, each in records if (offer := each["offer"])
    ]


def decline_offers(
    workspace: Workspace, pipeline: PipelineRef, action: str, step: str | None = None
) -> list[Offer]:
    """The old rows stay as they are. A later edit asks again."""
    with changing(workspace, pipeline) as (db, row):
        offers = [
            each
            for each in standing_offers(db, row.id)
            if each.action == action and step in (None, each.step)
        ]
        if not offers:
            raise NotFound(
                f"No {action} of {step or row.name} is on offer.", "`pipedeck history` lists the offers."
            )
        records = state.load(db, row.id, PIPELINE, Kind.OFFER)
        for offer in offers:
            entry = records[offer.step]
            declined = entry | {"offer": None, "declined": entry["offer"]["version"]}
            state.save(db, row.id, {(PIPELINE, Kind.OFFER, offer.step): declined})
            record(db, workspace, "decline", Subject.of(row), f"a {action} of {offer.step}")
    return offers
