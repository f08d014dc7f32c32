"""What a pipeline's history holds, and how far each target is."""

from dataclasses import dataclass
from datetime import datetime

from core.clock import moment
from core.engine.state import Kind
from core.history.parts import (
    COLUMNS,
    FED_BY,
    PLACE,
    SUMMARY,
    Place,
    bytes_kept,
    rows_behind,
    rows_kept,
    time_span,
)
from core.operations.lookup import PipelineRef, find_pipeline
from core.operations.offers import Offer, standing_offers
from core.workspace import Workspace
from store import state


@dataclass(frozen=True)
class KeptSource:
    step: str
    rows: int
    first: datetime | None
    last: datetime | None
    bytes: int
    complete_from: datetime | None
    """Earlier rows may be missing."""


@dataclass(frozen=True)
class TargetPlace:
    step: str
    behind: int
    """In rows."""
    since: datetime | None


@dataclass(frozen=True)
class HistoryInfo:
    sources: list[KeptSource]
    targets: list[TargetPlace]
    offers: list[Offer]


def show_history(workspace: Workspace, pipeline: PipelineRef) -> HistoryInfo:
    with workspace.store.read() as db:
        pipeline_id = find_pipeline(db, pipeline).id
        kept, places, problems = (
            state.of_kind(db, pipeline_id, kind) for kind in (Kind.HISTORY, Kind.PLACE, Kind.PROBLEM)
        )
        offers = standing_offers(db, pipeline_id)
    sources = []
    for step, entries in sorted(kept.items()):
        if COLUMNS in entries:
            times = (*(time_span(entries) or (None, None)), entries.get(SUMMARY, {}).get("complete_from"))
            first, last, complete_from = (None if time is None else moment(time) for time in times)
            sources.append(
                KeptSource(step, rows_kept(entries), first, last, bytes_kept(entries), complete_from)
            )
    targets = []
    for step, entries in sorted(places.items()):
        if FED_BY in entries:
            behind = rows_behind(Place.load(entries[PLACE]), [kept.get(feed, {}) for feed in entries[FED_BY]])
            since = problems.get(step, {}).get("behind", {}).get("since")
            targets.append(TargetPlace(step, behind, since and datetime.fromisoformat(since)))
    return HistoryInfo(sources, targets, offers)
