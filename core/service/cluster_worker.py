"""`pipedeck worker`: takes the runs on offer for its queues, and gives them to a supervisor of its own."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, suppress

from core.errors import RequestError
from core.service.error_log import ErrorLog
from core.service.nodes.presence import DEFAULT_QUEUE, NodeRole, wake_supervisors
from core.service.nodes.sharing import check_shared_key
from core.service.supervision.supervisor import SHUTDOWN_GRACE_SECONDS, Supervisor
from core.workspace import Workspace

log = logging.getLogger(__name__)

RECONNECT_SECONDS = 1
_Job = tuple[int, Future[None]]
"""A run's id, and the future that ends its procrastinate job."""


class ClusterWorker:
    def __init__(self, workspace: Workspace, queues: Sequence[str], capacity: int | None = None) -> None:
        if not workspace.store.shared:
            raise RequestError(
                "Workers take runs from a PostgreSQL store, and this workspace is on SQLite.",
                "On one machine, `pipedeck serve` is enough. For more, see `pipedeck store copy --help`.",
            )
        from core.service import offers  # It needs an extra, which the error above does not.

        self._workspace, self._queues = workspace, list(queues) or [DEFAULT_QUEUE]
        offers.install_queue(workspace)
        self._take_offers = offers.take_offers
        self._supervisor = Supervisor(workspace, NodeRole.WORKER, self._queues, capacity)
        self._offered: deque[_Job] = deque()
        self._taken: list[_Job] = []
        self._closed: Future[None] = Future()
        self._listener = threading.Thread(
            target=lambda: asyncio.run(self._listen_until_closed()), name="offers", daemon=True
        )

    def run(self) -> None:
        with closing(self):
            self._listener.start()
            check_shared_key(self._workspace)
            self._supervisor.node.renew()
            log.info("The worker is taking runs of: %s.", ", ".join(self._queues))
            errors = ErrorLog()
            while not self._supervisor.leaving:
                with errors.log_once():
                    self._supervisor.turn()
                    self._serve_jobs()
        log.info("The worker has stopped.")

    def stop(self) -> None:
        self._supervisor.ask_to_leave()

    def close(self) -> None:
        self._closed.set_result(None)
        self._supervisor.close(SHUTDOWN_GRACE_SECONDS)
        self._listener.join(timeout=5)

    def _serve_jobs(self) -> None:
        """A job lasts while its run has a place, so procrastinate fetches no more than there is room for."""
        while self._offered and self._supervisor.has_room():
            run_id, done = self._offered.popleft()
            self._taken.append((run_id, done))
            self._supervisor.start(run_id)
        for run_id, done in [job for job in self._taken if not self._supervisor.gives_a_place_to(job[0])]:
            self._taken.remove((run_id, done))
            with suppress(InvalidStateError):
                done.set_result(None)
            wake_supervisors(self._workspace)  # Its pipeline may have another run waiting.

    async def _listen_until_closed(self) -> None:
        listening = asyncio.create_task(self._listen())
        await asyncio.wrap_future(self._closed)
        listening.cancel()
        await asyncio.wait([listening])

    async def _listen(self) -> None:
        errors = ErrorLog()
        while True:
            with errors.log_once():
                await self._take_offers(
                    self._workspace, self._queues, self._supervisor.capacity, self._supervise
                )
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _supervise(self, run_id: int) -> None:
        done: Future[None] = Future()
        self._offered.append((run_id, done))
        self._supervisor.node.wakeup.wake()
        await asyncio.wrap_future(done)
