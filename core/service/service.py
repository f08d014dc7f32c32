"""The service: follows the schedule, supervises runs and does the chores. A second one stands by."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing

from core.service.error_log import ErrorLog
from core.service.inboxes import Inboxes
from core.service.nodes.presence import NodeRole, presence
from core.service.scheduling.scheduler import Scheduler
from core.service.supervision.dispatch import Dispatcher
from core.service.supervision.supervisor import POLL_SECONDS, SHUTDOWN_GRACE_SECONDS, Supervisor
from core.workspace import Workspace

log = logging.getLogger(__name__)

OpenApi = Callable[[str, int], AbstractContextManager[str]]
"""Serves the API on a host and a port while it is entered, and gives its address."""


class Service:
    def __init__(
        self, workspace: Workspace, open_api: OpenApi, host: str | None = None, port: int | None = None
    ) -> None:
        """Without a `host` or a `port`, the API follows the workspace's setting as it changes."""
        self._workspace, self._open_api, self._host, self._port = workspace, open_api, host, port
        self._supervisor = Supervisor(workspace, NodeRole.STANDBY)
        self._node = self._supervisor.node
        self._dispatcher = Dispatcher(workspace, self._supervisor)
        self._scheduler = Scheduler(workspace, on_queued=self._node.wakeup.wake)
        self._inboxes = Inboxes(workspace)
        self._inbox_errors = ErrorLog()
        self._api = ExitStack()
        self._listening: tuple[str, int] | None = None
        self._role: NodeRole | None = None
        self._followed = float("-inf")

    def run(self) -> None:
        """Serve until `stop`. A failure to start is raised; a later one is logged and outlasted."""
        with closing(self):
            # The API first, so that a port in use fails the start before anyone counts on this service.
            self._serve_api(wanted=not presence(self._workspace).alive)
            self._node.renew()
            store_errors, api_errors = ErrorLog(), ErrorLog()
            while not self._supervisor.leaving and self._has_a_store():
                with api_errors.log_once():
                    self._serve_api(wanted=self._node.role == NodeRole.SERVICE)
                with store_errors.log_once():
                    self._turn()
        log.info("The service has stopped.")

    def stop(self) -> None:
        self._supervisor.ask_to_leave()

    def close(self) -> None:
        self._scheduler.clear()
        self._inboxes.close()
        self._api.close()
        self._supervisor.close(SHUTDOWN_GRACE_SECONDS)
        self._scheduler.close()

    def _turn(self) -> None:
        try:
            self._note_role()
            if self._role == NodeRole.SERVICE:
                self._do_duties()
        finally:
            self._supervisor.turn()

    def _do_duties(self) -> None:
        if time.monotonic() - self._followed >= POLL_SECONDS / 2:
            self._followed = time.monotonic()
            self._scheduler.follow_store()
            with self._inbox_errors.log_once():
                self._inboxes.tend()
        self._dispatcher.dispatch()

    def _note_role(self) -> None:
        if self._role == self._node.role:
            return
        self._role = self._node.role
        if self._role == NodeRole.SERVICE:
            log.info("The service is following the schedule of %s.", self._workspace.home)
        else:
            self._scheduler.clear()
            self._inboxes.close()
            log.info("Another service is active. This one stands by, and takes over if that one ends.")

    def _serve_api(self, wanted: bool) -> None:
        settings = self._supervisor.settings
        port = self._port or settings.api_port
        place = (self._host or settings.api_host, port) if wanted and port else None
        if place == self._listening:
            return
        self._listening = self._node.address = None
        self._api.close()
        if place:
            self._node.address, self._listening = self._api.enter_context(self._open_api(*place)), place
            log.info("The API listens on %s.", self._node.address)

    def _has_a_store(self) -> bool:
        """A service whose workspace was deleted could not be found again to be stopped."""
        location = self._workspace.store.location
        return isinstance(location, str) or location.exists()
