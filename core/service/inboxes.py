"""Keeps the listeners of pushed sources going, and starts a run when an inbox has something for it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from sqlmodel import Session

from core.engine.reports import RunStatus, Trigger
from core.engine.state import Kind
from core.errors import PipedeckError
from core.notify import events
from core.progress.inbox import FAILURE, Inbox, InboxFull
from core.service.listener import Listener
from core.service.nodes.presence import wake_supervisors
from core.service.queue import new_run
from core.steps.catalog import PARENT, PUSHED
from core.workspace import Workspace
from store import connections, pipelines, runs, state
from store.tables.pipelines import PipelineRow

if TYPE_CHECKING:
    from core.engine.assignment import Node
    from core.intake.pushed_source import PushedSource

log = logging.getLogger(__name__)

FULL = "inbox full"
LONGEST_RETRY = timedelta(minutes=1)


@dataclass(frozen=True)
class PushedStep:
    pipeline_id: int
    node: "Node"
    source: "PushedSource"
    inbox: Inbox


def pushed_steps(db: Session, workspace: Workspace, pipeline: PipelineRow) -> Iterator[PushedStep]:
    # These import the engine, which a service with no pushed source does without.
    from core.intake.pushed_source import PushedSource
    from core.pipelines.graph import saved_graph

    for node in saved_graph(db, pipeline):
        if isinstance(node.step, PushedSource):
            yield PushedStep(pipeline.id, node, node.step, node.step.inbox(workspace, pipeline.id, node.id))


class Inboxes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._edition: object = None
        self._steps: list[PushedStep] = []
        self._listeners: dict[tuple[int, str], Listener] = {}

    def tend(self) -> None:
        """Call this about once a second."""
        with self._workspace.store.read() as db:
            self._follow_edits(db)
            now = self._workspace.clock.now()
            self._keep_listening(
                [step for step in self._steps if step.source.listens and not _is_held(db, step, now)]
            )
        for step in self._steps:
            self._tend(step)

    def close(self) -> None:
        listeners = list(self._listeners.values())
        self._keep_listening([])
        self._edition = None
        for listener in listeners:
            listener.join()

    def _follow_edits(self, db: Session) -> None:
        edition = pipelines.edition(db), [row.document for row in connections.every(db)]
        if edition == self._edition:
            return
        found = [document for use in PUSHED for document in pipelines.documents_with_word(db, use)]
        parents = pipelines.documents_with_word(db, PARENT) if found else []
        self._edition, self._steps = edition, []
        for name in {document["name"] for document in [*found, *parents]}:
            try:
                if pipeline := pipelines.by_name(db, name):
                    self._steps += pushed_steps(db, self._workspace, pipeline)
            except PipedeckError as error:
                log.error("Nothing can be pushed to %s. %s", name, error.with_hint)

    def _keep_listening(self, steps: list[PushedStep]) -> None:
        wanted = {(step.pipeline_id, step.node.id): step for step in steps}
        for key, listener in list(self._listeners.items()):
            if key not in wanted or wanted[key].source != listener.source:
                self._listeners.pop(key).stop()
        for key, step in wanted.items():
            if key not in self._listeners:
                self._listeners[key] = Listener(self._workspace, step.source, step.node.folder, step.inbox)

    def _tend(self, step: PushedStep) -> None:
        workspace, pipeline_id = self._workspace, step.pipeline_id
        with workspace.store.read() as db:
            taken = state.load(db, pipeline_id, step.node.id, Kind.INBOX)
            was_full = FULL in state.load(db, pipeline_id, step.node.id, Kind.PROBLEM)
            step.inbox.drop_read(taken)
            has_news = step.inbox.has_unread(taken) or bool(step.inbox.note(FAILURE))
            is_due = self._is_due(db, step, has_news)
        problem = _fullness(step.inbox, workspace.clock.now())
        if not is_due and was_full == bool(problem):
            return
        with workspace.store.write() as db:
            if (pipeline := pipelines.by_id(db, pipeline_id)) is None:
                return
            if was_full != bool(problem):
                state.save(db, pipeline_id, {(step.node.id, Kind.PROBLEM, FULL): problem})
                pipeline.revision += 1  # Screens read only the pipelines that changed.
                events.announce_health(db, workspace, pipeline)
            if self._is_due(db, step, has_news):
                runs.add(db, new_run(workspace, pipeline, Trigger.PUSH))
        wake_supervisors(workspace)

    def _is_due(self, db: Session, step: PushedStep, has_news: bool) -> bool:
        """A run that did not succeed is tried again, as no schedule and no later message may come to do it."""
        pipeline = pipelines.by_id(db, step.pipeline_id)
        if pipeline is None or pipeline.paused or runs.active(db, pipeline.id):
            return False
        last = runs.last_finished(db, [pipeline.id]).get(pipeline.id)
        if last is None or last.finished_at is None:
            return has_news
        if last.status == RunStatus.INTERRUPTED:
            return True
        rest = step.source.rest
        if last.status == RunStatus.FAILED:
            rest = max(rest, min(rest * pipeline.consecutive_failures, LONGEST_RETRY))
        is_rested = abs(self._workspace.clock.now() - last.finished_at) >= rest
        return is_rested and (has_news or last.status == RunStatus.FAILED)


def _is_held(db: Session, step: PushedStep, now: datetime) -> bool:
    name = getattr(step.source, "connection", None)
    connection = connections.by_name(db, name) if name else None
    return connection is not None and connections.is_held(connection, now)


def _fullness(inbox: Inbox, now: datetime) -> dict[str, Any] | None:
    """The problem, as a step would store it."""
    try:
        inbox.require_room()
    except InboxFull as full:
        return {"message": full.message, "hint": full.hint, "count": 0, "since": now.isoformat()}
    return None
