"""Decides where each queued run goes: to a worker on this machine, or to the cluster."""

import time

from core.service.nodes.presence import DEFAULT_QUEUE, NodeRole, roll_call
from core.service.supervision.supervisor import Supervisor
from core.workspace import Workspace
from store import runs
from store.runs import Startable

OFFER_AGAIN_SECONDS = 10
"""A cluster worker may die between taking a job and starting its run."""
ALL = 2**31 - 1


class Dispatcher:
    """With `only`, it deals with that run alone."""

    def __init__(self, workspace: Workspace, supervisor: Supervisor, only: int | None = None) -> None:
        self._workspace, self._supervisor, self._only = workspace, supervisor, only
        self._offered: dict[int, float] = {}
        self._paced: set[int] = set()

    def dispatch(self) -> None:
        shared = self._workspace.store.shared
        with self._workspace.store.read() as db:
            most = ALL if shared or self._only else self._supervisor.capacity + 1
            waiting = runs.startable(
                db, most, self._workspace.clock.now(), shared or self._has_room_to_pace()
            )
            nodes = roll_call(db, self._workspace) if shared and waiting else []
        served = {
            queue for node, alive in nodes if alive and node.role == NodeRole.WORKER for queue in node.queues
        }
        self._offered = {run.id: self._offered[run.id] for run in waiting if run.id in self._offered}
        for run in _one_per_pipeline([run for run in waiting if self._only in (None, run.id)]):
            queue = run.queue if shared and run.queue else DEFAULT_QUEUE
            if queue in served or queue != DEFAULT_QUEUE:
                self._hand_over(run, queue, served)
            elif self._supervisor.has_room(run.dry) and (not run.is_paced or self._has_room_to_pace()):
                self._supervisor.start(run.id)
                if run.is_paced:
                    self._paced.add(run.id)

    def _has_room_to_pace(self) -> bool:
        """Runs that wait for a connection's rate leave half of the workers to the other pipelines."""
        self._paced = set(filter(self._supervisor.holds, self._paced))
        return len(self._paced) < max(self._supervisor.capacity // 2, 1)

    def _hand_over(self, run: Startable, queue: str, served: set[str]) -> None:
        if time.monotonic() - self._offered.get(run.id, float("-inf")) < OFFER_AGAIN_SECONDS:
            return
        if queue in served:
            from core.service.offers import offer  # It needs the extra `cluster`.

            offer(self._workspace, run, queue)
            self._offered[run.id] = time.monotonic()
        elif not run.hint:
            hint = f"No worker takes the queue {queue}. Start one with `pipedeck worker --queue {queue}`."
            with self._workspace.store.write() as db:
                runs.explain_wait(db, run.id, hint)


def _one_per_pipeline(waiting: list[Startable]) -> list[Startable]:
    first: dict[object, Startable] = {}
    for run in waiting:
        first.setdefault(run if run.dry else run.pipeline_id, run)
    return list(first.values())
