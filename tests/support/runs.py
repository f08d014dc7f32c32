"""Executes queued runs in the test's own process, on the test's clock."""

import select
import threading
from contextlib import contextmanager

import pytest

from console.demo.repeating import repeating
from core.service.jobs import claim
from core.service.nodes.leases import RENEW_SECONDS, LeaseHolder
from core.service.nodes.presence import NodeRole
from core.service.outcome import end_run
from core.service.worker.execution import execute
from store import runs


@contextmanager
def present(workspace, role=NodeRole.SERVICE):
    """A live node that does nothing by itself."""
    node = LeaseHolder(workspace, role)
    node.renew()
    try:
        yield node
    finally:
        node.leave()


def stored_run(workspace, run_id):
    with workspace.store.read() as db:
        return runs.by_id(db, run_id)


def execute_queued(workspace, node=None, stop=None):
    """Work off the queue, and return the rows of the runs. Setting the event `stop` stops them."""
    if node is None:
        with present(workspace, NodeRole.COMMAND) as own:
            return execute_queued(workspace, own, stop)
    finished = []
    while True:
        with workspace.store.read() as db:
            waiting = runs.startable(db, 1, workspace.clock.now())
        if not waiting:
            return finished
        node.renew_if_due()
        if job := claim(workspace, waiting[0].id, node):
            with repeating(node.renew, RENEW_SECONDS):
                outcome = execute(workspace, job, None, stop or threading.Event())
            end_run(workspace, job.run_id, outcome)
            finished.append(stored_run(workspace, job.run_id))


@contextmanager
def service_thread(workspace):
    """A service that is a thread: it executes whatever is queued, so waiting for a run starts no process."""
    leaving = threading.Event()

    def serve(node):
        while not leaving.is_set():
            node.wakeup.clear()
            node.renew_if_due()
            execute_queued(workspace, node, leaving)
            select.select([node.wakeup], [], [], 0 if leaving.is_set() else 1)

    with present(workspace) as node:
        thread = threading.Thread(target=serve, args=(node,))
        thread.start()
        try:
            yield node
        finally:
            leaving.set()
            node.wakeup.wake()
            thread.join()


@pytest.fixture
def inline_service(workspace):
    with service_thread(workspace) as node:
        yield node
