"""A worker process. It executes one job at a time for its supervisor, and dies with it."""

import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NoReturn

from core.clock import Clock
from core.system.children import run_as_spawned
from core.system.processes import kill_own_tree
from core.workspace import Workspace
from store.database import Store

STOP = "stop"
"""The message that asks the run in hand to end after its round."""


def work(channel: Connection, workspace: Workspace) -> NoReturn:
    orders: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(channel, orders), name="orders", daemon=True).start()
    from core.service.worker.execution import execute  # The supervisor imports this module, and no engine.

    _choose_allocator()
    while True:
        channel.send(execute(workspace, *orders.get()))


def _choose_allocator() -> None:
    """With Arrow's default, a load of wide logger files spends a tenth more time, on page faults."""
    import pyarrow as pa

    if "jemalloc" in pa.supported_memory_backends():
        pa.set_memory_pool(pa.jemalloc_memory_pool())


def _listen(channel: Connection, orders: SimpleQueue[Any]) -> None:
    stop = threading.Event()
    with suppress(EOFError, OSError):
        while True:
            if (message := channel.recv()) == STOP:
                stop.set()
            else:
                stop = threading.Event()
                orders.put((*message, stop))
    kill_own_tree()


def _work_as_spawned(channel: Connection) -> None:
    home, location = channel.recv()
    work(channel, Workspace(home, Store(location), Clock()))


if __name__ == "__main__":
    run_as_spawned(_work_as_spawned)
