"""Waits for a run to end. With no service to take it, this process supervises it."""

import time
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta

from core.engine.reports import RunStatus
from core.errors import Conflict, NotFound
from core.notify.delivery import deliver_due
from core.notify.reminders import remind_of_expiries
from core.service.nodes.leases import recover_lost_runs
from core.service.nodes.presence import NodeRole, presence
from core.service.outcome import UNFINISHED
from core.service.supervision.dispatch import Dispatcher
from core.service.supervision.supervisor import Supervisor
from core.workspace import Workspace
from store import connections, runs
from store.tables.runs import RunRow

OnProgress = Callable[[RunRow], None]
PROGRESS_SECONDS = 0.2
SHORTEST_NAP, LONGEST_NAP = 0.004, 0.1
RUNS_BETWEEN_PRUNES = 50
LONGEST_PAUSE_AWAITED = timedelta(minutes=1)


def wait_for_run(workspace: Workspace, run_id: int, on_progress: OnProgress | None = None) -> RunRow:
    """Return the finished run. `on_progress` sees it a few times a second meanwhile."""
    watcher = _Watcher(workspace, run_id, on_progress)
    while (run := watcher.look()).status in UNFINISHED:
        if not presence(workspace).alive:
            recover_lost_runs(workspace)
            if run.status == RunStatus.QUEUED:
                _supervise(workspace, run_id, watcher)
                continue
        watcher.nap()
    return run


def _supervise(workspace: Workspace, run_id: int, watcher: "_Watcher") -> None:
    with closing(Supervisor(workspace, NodeRole.COMMAND)) as supervisor:
        supervisor.node.renew()
        dispatcher = Dispatcher(workspace, supervisor, only=run_id)
        while watcher.look().status in UNFINISHED:
            if not supervisor.holds(run_id):
                dispatcher.dispatch()
            supervisor.turn()
    # The service's chores, for those who never start one.
    remind_of_expiries(workspace)
    deliver_due(workspace, at_once=True)
    if run_id % RUNS_BETWEEN_PRUNES == 0:
        # Importing these would add 40 ms to every other run.
        from core.service.history_space import tidy_histories
        from core.service.retention import prune

        prune(workspace)
        tidy_histories(workspace)


class _Watcher:
    def __init__(self, workspace: Workspace, run_id: int, on_progress: OnProgress | None) -> None:
        self._workspace, self._run_id, self._on_progress = workspace, run_id, on_progress
        self._began = self._shown = time.monotonic()

    def look(self) -> RunRow:
        with self._workspace.store.read() as db:
            run = runs.by_id(db, self._run_id)
        if run is None:
            raise NotFound(f"There is no run {self._run_id}.", "Its pipeline may have been deleted.")
        if run.status == RunStatus.QUEUED and run.pipeline_id and not run.dry:
            self._refuse_long_wait(run.pipeline_id)
        if self._on_progress and time.monotonic() - self._shown >= PROGRESS_SECONDS:
            self._shown = time.monotonic()
            self._on_progress(run)
        return run

    def _refuse_long_wait(self, pipeline_id: int) -> None:
        now = self._workspace.clock.now()
        with self._workspace.store.read() as db:
            for connection in connections.used_by(db, pipeline_id):
                paused_until = connections.traffic(db, connection.name).paused_until
                if connections.is_held(connection, now):
                    why = "is on hold"
                elif paused_until and paused_until - now > LONGEST_PAUSE_AWAITED:
                    why = "has been asked for a pause by its server"
                else:
                    continue
                raise Conflict(
                    f"The connection {connection.name} {why}, so run {self._run_id} waits in the queue.",
                    f"To end that now: `pipedeck connection release {connection.name}`.",
                )

    def nap(self) -> None:
        """A tenth of the wait so far: a quick run is seen at once, and a long one costs nothing."""
        time.sleep(min(max((time.monotonic() - self._began) / 10, SHORTEST_NAP), LONGEST_NAP))
