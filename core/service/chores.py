"""What a service does besides runs. Each chore has a thread's turn, so a slow mail server holds up nothing."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from core.health.records import overdue_changes
from core.notify import events
from core.notify.delivery import deliver_due
from core.notify.heartbeat import beat
from core.service.error_log import ErrorLog
from core.service.nodes.presence import presence
from core.service.retention import prune
from core.workspace import Workspace
from store import pipelines


def announce_overdue_health(workspace: Workspace) -> None:
    """A pipeline goes stale or silent by the clock, with no run to notice it."""
    now = workspace.clock.now()
    with workspace.store.read() as db:
        if not pipelines.due_for_recheck(db, now):
            return
    zone = workspace.timezone
    with workspace.store.write() as db:
        for pipeline, change in overdue_changes(db, zone, now):
            events.health_changed(db, workspace, pipeline, change)


def vouch_for_service(workspace: Workspace) -> None:
    """One that cannot write to its store runs nothing and saves no alert. Its lease lapses, and the beat stops."""
    if presence(workspace).alive:
        beat(workspace)


@dataclass
class _Chore:
    work: Callable[[], object]
    seconds: float
    due: float = 0.0
    errors: ErrorLog = field(default_factory=ErrorLog)
    thread: threading.Thread | None = None

    def do(self) -> None:
        with self.errors.log_once():
            self.work()


class Chores:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._first_delivery = True
        self._chores = [
            _Chore(self._deliver, 2),
            _Chore(lambda: announce_overdue_health(workspace), 5),
            _Chore(lambda: vouch_for_service(workspace), 60),
            _Chore(lambda: prune(workspace), 300),
        ]

    def start_due(self) -> None:
        """Called by the service's loop, so that the heartbeat stops when the loop does."""
        now = time.monotonic()
        for chore in self._chores:
            if now >= chore.due and not (chore.thread and chore.thread.is_alive()):
                chore.due = now + chore.seconds
                chore.thread = threading.Thread(target=chore.do, name="chore", daemon=True)
                chore.thread.start()

    def close(self) -> None:
        """A notice that is cut off after it was sent would be sent again."""
        for chore in self._chores:
            if chore.thread:
                chore.thread.join(timeout=5)

    def _deliver(self) -> None:
        at_once, self._first_delivery = self._first_delivery, False
        deliver_due(self._workspace, at_once)
