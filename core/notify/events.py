"""What happens to pipelines, turned into notices within the transaction that records it."""

from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

from sqlmodel import Session

from core.engine.reports import RunStatus
from core.engine.state import Kind
from core.health.records import settle_health
from core.notify.incidents import track
from core.notify.messages import run_message
from core.notify.outbox import notice_for, notices_of, routes_to
from core.pipelines.definition import absolute_folder
from core.pipelines.saving import saved_document
from core.workspace import Workspace
from store import incidents, settings, state
from store.tables.pipelines import PipelineRow
from store.tables.runs import RunRow


def run_finished(db: Session, workspace: Workspace, pipeline: PipelineRow, run: RunRow) -> None:
    """Call this once the run is part of the pipeline's facts and its health is announced."""
    own, now = notices_of(db, pipeline), workspace.clock.now()
    if not (own.email.to or own.webhook):
        return
    message = run_message(pipeline, run, workspace.timezone)
    wanted = {"always": True, "new_data": message.payload["newItems"] > 0, "never": False}[own.email.when]
    if wanted and run.status != RunStatus.SUCCEEDED and incidents.is_muted(db, pipeline.id, now):
        wanted = False
    if own.email.attach and run.status == RunStatus.SUCCEEDED:
        folder = Path(saved_document(db, pipeline)["folder"])
        message = replace(
            message, attachments=tuple(str(absolute_folder(path, folder)) for path in own.email.attach)
        )
    addresses = own.email.to if wanted else ()
    db.add_all(notice_for(route, message, now) for route in routes_to(addresses, own.webhook))


def announce_health(db: Session, workspace: Workspace, pipeline: PipelineRow) -> None:
    """Call this whenever one of the pipeline's facts has changed."""
    zone = ZoneInfo(settings.values(db)["timezone"])
    health = settle_health(db, pipeline, zone, workspace.clock.now())
    track(db, workspace, pipeline, health)
    if over := [problem for problem in health.problems if problem.is_over]:
        state.save(db, pipeline.id, {(each.step or "", Kind.PROBLEM, each.entry): None for each in over})
        announce_health(db, workspace, pipeline)
