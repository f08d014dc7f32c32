"""One pipeline in full: its status, the conditions behind it, its steps and its changes of health."""

from dataclasses import dataclass
from datetime import timedelta

from core.health.policy import HealthLimits
from core.health.problems import Status
from core.health.records import HealthChange, limits_of
from core.health.timer import in_words
from core.operations.lookup import PipelineRef, find_pipeline
from core.operations.monitoring.overview import PipelineSummary, summaries_of
from core.operations.offers import Offer, standing_offers
from core.pipelines.saving import saved_document
from core.service.nodes.leases import recover_lost_runs
from core.workspace import Workspace
from store import pipelines

_CHANGES_SHOWN = 10


@dataclass(frozen=True)
class StepOutline:
    id: str
    use: str


@dataclass(frozen=True)
class PipelineDetail(PipelineSummary):
    steps: tuple[StepOutline, ...]
    conditions: dict[str, str]
    """In words, when it is errored, stale, silent and hung, and what its resync covers."""
    secrets: tuple[str, ...]
    offers: tuple[Offer, ...]
    health_changes: tuple[HealthChange, ...]
    """Newest first."""


def get_pipeline(workspace: Workspace, pipeline: PipelineRef) -> PipelineDetail:
    recover_lost_runs(workspace)
    zone, now = workspace.timezone, workspace.clock.now()
    with workspace.store.read() as db:
        row = find_pipeline(db, pipeline)
        resync = timedelta(seconds=row.resync_seconds) if row.resync_seconds else None
        return PipelineDetail(
            **vars(summaries_of(db, [row], zone, now)[0]),
            steps=tuple(StepOutline(step["id"], step["use"]) for step in saved_document(db, row)["steps"]),
            conditions=_conditions(limits_of(row), resync),
            secrets=tuple(row.secrets),
            offers=tuple(standing_offers(db, row.id)),
            health_changes=tuple(
                HealthChange(Status(change.before), Status(change.after), change.reason, change.at)
                for change in pipelines.health_changes(db, row.id, _CHANGES_SHOWN)
            ),
        )


def _conditions(limits: HealthLimits, resync: timedelta | None) -> dict[str, str]:
    words = dict.fromkeys(("errored", "stale", "silent", "hung", "resync"), "off")
    weekends = ", not counting weekends" if limits.pause_on_weekends else ""
    if limits.closed:
        weekends = ", not counting closed days"
    if failures := limits.errored_after:
        words["errored"] = "after 1 failure" if failures == 1 else f"after {failures} failures in a row"
    if limits.stale_after:
        words["stale"] = f"after {in_words(limits.stale_after)} without a success{weekends}"
    if limits.silent_after:
        longer = ", or three of its usual gaps" if limits.silent_adapts else ""
        words["silent"] = f"when a series is quiet for {in_words(limits.silent_after)}{longer}{weekends}"
    if limits.hung_after:
        longer = ", or twice its long runs" if limits.hung_adapts else ""
        words["hung"] = f"when a run makes no progress for {in_words(limits.hung_after)}{longer}"
    if resync:
        words["resync"] = f"at 00:00 UTC, for the {in_words(resync)} before"
    return words
