"""A worker process. It executes one job at a time for its supervisor, and dies with it."""

import gc
import sys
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
_IMPORTS_ALLOCATE = 500_000
"""Objects. Collecting garbage among them would only slow the first run, which imports its steps."""


def work(channel: Connection, workspace: Workspace) -> NoReturn:
    orders: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(channel, orders), name="orders", daemon=True).start()
    usual = gc.get_threshold()
    gc.set_threshold(_IMPORTS_ALLOCATE)
    # httpx would load its own command line, with click, rich and pygments. It does without if it cannot.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # The supervisor imports this module, and no engine.
    from core.service.worker.execution import execute

    _prefer_small_pages()
    channel.send(execute(workspace, *orders.get()))
    gc.collect()
    gc.freeze()
    gc.set_threshold(*usual)
    while True:
        channel.send(execute(workspace, *orders.get()))


def _prefer_small_pages() -> None:
    """Arrow's usual allocator asks for huge pages, whose first touch slows a load in a virtual machine."""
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
