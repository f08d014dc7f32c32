"""Gives runs to workers and sees each to its end. A service, a cluster worker and `run` all use it."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import wait

from core.engine.reports import Outcome, RunStatus
from core.errors import explain
from core.service.jobs import claim
from core.service.nodes.leases import LeaseHolder
from core.service.nodes.presence import NodeRole
from core.service.nodes.sharing import check_shared_folder
from core.service.outcome import Cutoff, end_run
from core.service.supervision.active_run import CHECK_SECONDS, ActiveRun, StallLimits
from core.service.supervision.pool import Pool
from core.service.supervision.progress import ProgressWatch
from core.workspace import Workspace
from store import runs
from store.errors import StoreError

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
STOP_GRACE_SECONDS = 1.0
"""Time for a stopped run to leave its targets tidy, before its processes are killed."""
SHUTDOWN_GRACE_SECONDS = 25.0
MOST_WORKERS_PER_PLACE = 3
"""A stalled run gives its place to the next, but its worker still takes memory."""


class Supervisor:
    def __init__(
        self, workspace: Workspace, role: NodeRole, queues: Sequence[str] = (), capacity: int | None = None
    ) -> None:
        if workspace.store.shared:
            check_shared_folder(workspace)
        self._workspace, self._capacity = workspace, capacity
        self.settings = workspace.settings()
        self._settings_read = time.monotonic()
        self.node = LeaseHolder(workspace, role, queues)
        self.stall_limits = StallLimits()
        self._pool = Pool(workspace, may_fork=role == NodeRole.COMMAND)
        self._progress = ProgressWatch(workspace)
        self._runs: dict[int, ActiveRun] = {}
        self._endings: dict[int, Outcome | Cutoff] = {}
        """Kept here until the store has taken them."""
        self.leaving = self._in_a_hurry = False

    @property
    def capacity(self) -> int:
        return self._capacity or self.settings.workers_max

    def has_room(self, dry: bool = False) -> bool:
        """A preview may take one place more, so that a full queue does not hold up someone's editing."""
        spare = 1 if dry else 0
        working = sum(not run.stalled for run in self._runs.values())
        return (
            working < self.capacity + spare
            and len(self._runs) < MOST_WORKERS_PER_PLACE * self.capacity + spare
        )

    def gives_a_place_to(self, run_id: int) -> bool:
        return run_id in self._endings or (run_id in self._runs and not self._runs[run_id].stalled)

    def holds(self, run_id: int) -> bool:
        return run_id in self._runs or run_id in self._endings

    def start(self, run_id: int) -> None:
        """Nothing happens if another has taken the run, or its pipeline is busy."""
        if job := claim(self._workspace, run_id, self.node):
            try:
                folder = self._workspace.run_folder(run_id)
                self._runs[run_id] = ActiveRun(job, folder, self.settings, self._pool, self.stall_limits)
            except (OSError, ValueError) as error:
                self._endings[run_id] = Cutoff(
                    RunStatus.FAILED, f"It could not start. {explain(error).message}"
                )

    def turn(self) -> None:
        """Wait for news, briefly, and act on it. After a StoreError the next turn loses nothing."""
        self._watch_workers()
        for run_id, ending in list(self._endings.items()):
            end_run(self._workspace, run_id, ending)
            del self._endings[run_id]
            log.debug("Run %s %s.", run_id, ending.status)
        self.node.renew_if_due()
        self._heed_store()
        self._progress.look_at(self._runs)

    def _watch_workers(self) -> None:
        """Needs no store, so limits hold while it is away."""
        channels = [run.worker.channel for run in self._runs.values()]
        ready = wait([self.node.wakeup.fileno(), *channels], CHECK_SECONDS if channels else POLL_SECONDS)
        self.node.wakeup.clear()
        for run_id, run in list(self._runs.items()):
            ending = run.collect() if run.worker.channel in ready else run.enforce()
            if ending:
                self._endings[run_id] = ending
                del self._runs[run_id]
        self._pool.trim()

    def _heed_store(self) -> None:
        with self._workspace.store.read() as db:
            held = runs.held_by(db, self.node.id)
        for run_id in self._runs.keys() - held.keys():  # Its lease lapsed, or its pipeline was deleted.
            self._runs.pop(run_id).worker.end()
        for run_id, stop_requested in held.items():
            if run_id not in self._runs:  # The claim was saved, and the store's answer was lost.
                self._endings[run_id] = Cutoff(RunStatus.INTERRUPTED, "The store went away as it started.")
            elif stop_requested:
                self._runs[run_id].stop(Cutoff(RunStatus.STOPPED), STOP_GRACE_SECONDS)
        if time.monotonic() - self._settings_read >= POLL_SECONDS:
            self.settings, self._settings_read = self._workspace.settings(), time.monotonic()

    def ask_to_leave(self) -> None:
        """Safe in a signal handler or another thread. Asked twice, `close` does not wait for rounds to end."""
        self._in_a_hurry, self.leaving = self.leaving, True
        self.node.wakeup.wake()

    def close(self, grace_seconds: float = STOP_GRACE_SECONDS) -> None:
        """Let the runs finish their round, record them as stopped, and leave no process behind."""
        cutoff = Cutoff(RunStatus.STOPPED, f"The {self.node.role} that ran it was shut down.")
        try:
            while self._runs:
                for run in self._runs.values():
                    run.stop(cutoff, 0 if self._in_a_hurry else grace_seconds)
                with suppress(StoreError):
                    self.turn()
        finally:
            for run in self._runs.values():
                run.worker.end()
            self._pool.trim(idle_seconds=0)
            self.node.leave()
