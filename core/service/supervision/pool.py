"""Warm worker processes: started on demand, used again and again, and ended when idle or bloated."""

import time
from contextlib import suppress

from core.service.worker.process import work
from core.system import children
from core.system.processes import ProcessTree
from core.workspace import Workspace

IDLE_SECONDS = 300
SPARE_SECONDS = 30
"""For all but the last worker to fall idle, so that the memory of a burst is soon given back."""
MOST_IDLE_MEMORY = 400 * 10**6


class Worker:
    def __init__(self, workspace: Workspace, may_fork: bool) -> None:
        # A spawned worker repeats the imports, which makes a small `pipedeck run` take 1.5 times as long.
        if may_fork and children.can_fork():
            workspace.store.close()  # No connection may be used on both sides of a fork.
            pid, self.channel = children.fork(lambda channel: work(channel, workspace))
        else:
            pid, self.channel = children.spawn(work.__module__)
            self.send((workspace.home, workspace.store.location))
        self.tree = ProcessTree(pid)
        self.idle_since = time.monotonic()

    def send(self, message: object) -> None:
        with suppress(OSError):  # A dead worker is noticed by the end of its channel.
            self.channel.send(message)

    def end(self) -> int:
        """Kill the worker and all that it started. Returns its exit status, negative for a signal."""
        self.tree.kill()
        self.channel.close()
        return self.tree.exit_status()


class Pool:
    def __init__(self, workspace: Workspace, may_fork: bool) -> None:
        self._workspace, self._may_fork = workspace, may_fork
        self._idle: list[Worker] = []

    def take(self) -> Worker:
        """The worker that worked last, so that those which a burst left behind fall idle and end."""
        while self._idle:
            worker = self._idle.pop()
            if not worker.channel.poll():
                return worker
            worker.end()
        return Worker(self._workspace, self._may_fork)

    def give_back(self, worker: Worker) -> None:
        if worker.tree.root_memory() > MOST_IDLE_MEMORY:
            worker.end()
        else:
            worker.idle_since = time.monotonic()
            self._idle.append(worker)

    def trim(self, idle_seconds: float = IDLE_SECONDS) -> None:
        while self._idle:
            limit = idle_seconds if len(self._idle) == 1 else min(idle_seconds, SPARE_SECONDS)
            if time.monotonic() - self._idle[0].idle_since < limit:
                return
            self._idle.pop(0).end()
