"""One pipeline in full: its status, the conditions behind it, its steps and its changes of health."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import Session

from core.clock import moment
from core.engine.state import Kind
from core.health.policy import HealthLimits
from core.health.problems import Status
from core.health.records import HealthChange, limits_of
from core.health.timer import in_words
from core.operations.lookup import PipelineRef, find_pipeline
from core.operations.monitoring.overview import PipelineSummary, summaries_of
from core.operations.offers import Offer, standing_offers
from core.pipelines.saving import saved_document
from core.progress.inbox import backlog_in
from core.service.nodes.leases import recover_lost_runs
from core.workspace import Workspace
from store import pipelines, state

_CHANGES_SHOWN = 10


@dataclass(frozen=True)
class StepOutline:
    id: str
    use: str


@dataclass(frozen=True)
class InboxBacklog:
    """Pushed messages that no run has kept yet."""

    bytes: int
    since: datetime


@dataclass(frozen=True)
class PipelineDetail(PipelineSummary):
    steps: tuple[StepOutline, ...]
    conditions: dict[str, str]
    """In words, when it is errored, stale, silent and hung, and what its resync covers."""
    inbox: InboxBacklog | None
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
            inbox=_backlog(db, workspace, row.id),
            secrets=tuple(row.secrets),
            offers=tuple(standing_offers(db, row.id)),
            health_changes=tuple(
                HealthChange(Status(change.before), Status(change.after), change.reason, change.at)
                for change in pipelines.health_changes(db, row.id, _CHANGES_SHOWN)
            ),
        )


def _backlog(db: Session, workspace: Workspace, pipeline_id: int) -> InboxBacklog | None:
    by_step = state.of_kind(db, pipeline_id, Kind.INBOX)
    taken = {file: count for files in by_step.values() for file, count in files.items()}
    backlog = backlog_in(workspace.inbox_folder(pipeline_id), taken)
    return InboxBacklog(backlog.size, moment(backlog.since)) if backlog else None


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
