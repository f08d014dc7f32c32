"""What the engine asks of the store during a run. Every save first checks the run's lease."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from sqlmodel import Session

from core.engine.reports import RunStatus, StepReport
from core.engine.state import Changes
from core.errors import Stopped
from core.health.records import limits_of
from core.pipelines.notices import AlarmSettings
from core.sensors.watch.policy import WatchPolicy
from core.service.activity import Activity
from core.service.jobs import Job
from core.service.outcome import Cutoff
from core.workspace import Workspace
from store import nodes, pipelines, runs, state
from store.errors import StoreError

PROGRESS_SECONDS = 0.3
TICKS_PER_LEASE_CHECK = 10
BUSY_CPU_SECONDS = 0.02
"""In one tick. A driver that polls a dead connection uses far less."""
LEASE_LAPSED = Cutoff(
    RunStatus.INTERRUPTED,
    "Its lease lapsed, so it could save no more.",
    "The next run goes on from what was saved.",
)
STATE_CHANGED = Cutoff(RunStatus.STOPPED, "The pipeline's state was changed while it ran.")


class StoreHost:
    def __init__(self, workspace: Workspace, job: Job, stop: threading.Event) -> None:
        self.refusal: Cutoff | None = None
        """Why the run was no longer allowed to save."""
        self._workspace, self._job, self._stop = workspace, job, stop
        self._secrets: dict[str, str] = {}
        self._steps: list[StepReport] = []
        self._shown: list[dict[str, Any]] = []
        self._entered_at: dict[str, float] = {}
        self._activity = Activity(workspace.run_folder(job.run_id))
        self._asked_about_stop = False
        self._cpu_seconds = time.process_time()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_in_touch, name="progress", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._activity.close()

    def load_state(self, step: str, kind: str) -> dict[str, Any]:
        with self._workspace.store.read() as db:
            return state.load(db, self._job.pipeline_id, step, kind)

    def load_kind(self, kind: str) -> dict[str, dict[str, Any]]:
        with self._workspace.store.read() as db:
            return state.of_kind(db, self._job.pipeline_id, kind)

    def watch_policy(self) -> WatchPolicy:
        with self._workspace.store.read() as db:
            pipeline = pipelines.by_id(db, self._job.pipeline_id)
        if pipeline is None:
            raise Stopped
        limits, alarms = limits_of(pipeline), self._job.document.get("alarms") or ()
        calendar = limits.calendar(self._workspace.timezone)
        return WatchPolicy(list(map(AlarmSettings.model_validate, alarms)), limits.of_sensors, calendar)

    def save_state(self, changes: Changes) -> None:
        with self.transaction() as db:
            state.save(db, self._job.pipeline_id, changes.entries)
            for write in changes.writes:
                write(db)

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        with self._workspace.store.write() as db:
            self._check_lease(db)
            yield db

    def confirm_lease(self) -> None:
        with self._workspace.store.read() as db:
            self._check_lease(db)

    def _check_lease(self, db: Session) -> None:
        epoch = nodes.epoch_under_lease(db, self._job.run_id)
        if epoch != self._job.state_epoch:
            self.refusal = LEASE_LAPSED if epoch is None else STATE_CHANGED
            raise Stopped

    def stop_requested(self) -> bool:
        self._asked_about_stop = True
        return self._stop.is_set()

    def secret(self, name: str) -> str:
        if name not in self._secrets:
            from core.secrets import vault  # Runs without secrets need not load the cipher.

            self._secrets[name] = vault.reveal(self._workspace, name)
        return self._secrets[name]

    def watch(self, steps: list[StepReport]) -> None:
        self._steps = steps

    def enter_step(self, step: str, seconds_left: float | None) -> None:
        self._entered_at[step] = time.monotonic()
        self._activity.enter(step, seconds_left)

    def leave_step(self, step: str) -> None:
        self._entered_at.pop(step, None)
        self._activity.leave(step)

    def _keep_in_touch(self) -> None:
        """On a timer, so that a short run pays nothing, and a step that hangs is shown and can be ended."""
        ticks = itertools.count(1)
        while not self._closed.wait(PROGRESS_SECONDS):
            if self._got_on():
                self._activity.show_progress()
            try:
                self._save_reports()
                if next(ticks) % TICKS_PER_LEASE_CHECK == 0:
                    self.confirm_lease()
            except Stopped:
                self._stop.set()  # Its supervisor may be frozen, and the next run about to begin.
            except (StoreError, RuntimeError):  # A step may add a note while the reports are copied.
                continue

    def _got_on(self) -> bool:
        """Steps ask about a stop between pieces of work, and in waits that have a limit of their own."""
        asked, self._asked_about_stop = self._asked_about_stop, False
        before, self._cpu_seconds = self._cpu_seconds, time.process_time() - time.thread_time()
        return asked or self._cpu_seconds - before > BUSY_CPU_SECONDS

    def _save_reports(self) -> None:
        if (steps := [self._so_far(step) for step in self._steps]) != self._shown:
            with self._workspace.store.write() as db:
                runs.save_progress(db, self._job.run_id, steps)
            self._shown = steps

    def _so_far(self, step: StepReport) -> dict[str, Any]:
        """A step's time grows only when it hands something over, which one that hangs never does."""
        now = time.monotonic()
        return asdict(step) | {"seconds": step.seconds + int(now - self._entered_at.get(step.id, now))}
