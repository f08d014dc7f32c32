"""One run in one worker, and the limits that end it."""

import time
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import humanize

from core.durations import format_duration
from core.engine.reports import Outcome, RunStatus
from core.pipelines.definition import Definition
from core.service.activity import has_deadline, last_progress, overdue_step
from core.service.jobs import Job
from core.service.outcome import Cutoff
from core.service.supervision.pool import Pool
from core.service.worker.process import STOP
from core.settings import WorkspaceSettings
from core.system.processes import KILLED, how_it_ended, machine_memory

CHECK_SECONDS = 0.25
SHARE_OF_MACHINE = 0.9
"""With no limit of its own, a run is still ended before it takes the machine down."""


@dataclass
class StallLimits:
    """How long a run may make no progress."""

    frees_place_after: timedelta = timedelta(minutes=2)
    ends_after: timedelta = timedelta(hours=1)
    """Only a run with no time limit is ended for a stall."""


class ActiveRun:
    def __init__(
        self, job: Job, folder: Path, settings: WorkspaceSettings, pool: Pool, stalls: StallLimits
    ) -> None:
        definition = Definition.model_validate(job.document)
        self._timeout = definition.timeout or settings.run_timeout
        self._memory = definition.memory or settings.run_memory
        self._folder, self._pool, self._stalls = folder, pool, stalls
        self._started = self._checked = self._weighed = self._progressed = time.monotonic()
        self._last_progress: int | None = None
        self._stop: Cutoff | None = None
        self._kill_at = float("inf")
        self.worker = pool.take()
        self.worker.send((job, self._memory))

    @property
    def stalled(self) -> bool:
        return self._checked - self._progressed > self._stalls.frees_place_after.total_seconds()

    def stop(self, cutoff: Cutoff, grace_seconds: float) -> None:
        """Ask the run to end after its round. It is killed if it has not within the grace."""
        if self._stop is None:
            self._stop = cutoff
            self.worker.send(STOP)
        self._kill_at = min(self._kill_at, time.monotonic() + grace_seconds)

    def collect(self) -> Outcome | Cutoff:
        """The worker has answered, or has died."""
        try:
            outcome: Outcome = self.worker.channel.recv()
        except (EOFError, OSError):
            return _death(self.worker.end())
        if outcome.status in (RunStatus.SUCCEEDED, RunStatus.FAILED):
            self._pool.give_back(self.worker)
        else:
            self.worker.end()
        if self._stop and outcome.status == RunStatus.STOPPED and not outcome.error:
            return replace(outcome, error=self._stop.reason)
        return outcome

    def enforce(self) -> Cutoff | None:
        """End the worker's processes if the run has passed a limit, and say which."""
        now = time.monotonic()
        cutoff = self._stop if now >= self._kill_at else None
        if not cutoff and now - self._checked >= CHECK_SECONDS:
            self._checked = now
            cutoff = self._out_of_time(now) or self._hung(now) or self._out_of_memory(now)
        if cutoff:
            self.worker.end()
        return cutoff

    def _out_of_time(self, now: float) -> Cutoff | None:
        if self._timeout and now - self._started > self._timeout.total_seconds():
            reason = f"The run passed its time limit of {format_duration(self._timeout)}."
            return Cutoff(RunStatus.FAILED, reason, "Raise the pipeline's `timeout` if it needs longer.")
        if step := overdue_step(self._folder):
            hint = "Raise the step's `timeout` if it needs longer."
            return Cutoff(RunStatus.FAILED, "The step passed its time limit.", hint, step)
        return None

    def _hung(self, now: float) -> Cutoff | None:
        if (latest := last_progress(self._folder)) != self._last_progress:
            self._last_progress, self._progressed = latest, now
        limit = self._stalls.ends_after
        if now - self._progressed <= limit.total_seconds() or self._timeout or has_deadline(self._folder):
            return None
        hint = (
            "Check the server or the mount that it waits for. If it needs longer, give the step a `timeout`."
        )
        return Cutoff(RunStatus.FAILED, f"It made no progress for {format_duration(limit)}.", hint)

    def _out_of_memory(self, now: float) -> Cutoff | None:
        # Finding a worker's children means looking at every process, so it is done less often with no limit.
        if now - self._weighed < (0 if self._memory else 1):
            return None
        self._weighed = now
        limit = self._memory or int(machine_memory() * SHARE_OF_MACHINE)
        if (used := self.worker.tree.memory()) <= limit:
            return None
        reason = f"The run took {humanize.naturalsize(used)} of memory; its limit is {humanize.naturalsize(limit)}."
        return Cutoff(RunStatus.FAILED, reason, "Raise the pipeline's `memory`, or work on less at once.")


def _death(status: int) -> Cutoff:
    hint = "The next run goes on from what was saved."
    if status == KILLED:
        hint = f"If nobody killed it, the machine may have run out of memory. {hint}"
    return Cutoff(RunStatus.INTERRUPTED, f"Its worker {how_it_ended(status)}.", hint)
