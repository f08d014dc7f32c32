"""A worker process. It executes one job at a time for its supervisor, and dies with it."""

import gc
import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NoReturn

from core.service.process_tree import ProcessTree

if TYPE_CHECKING:
    from core.workspace import Workspace

STOP = "stop"
"""The message that asks the run in hand to end after its round."""


def work(channel: Connection, workspace: "Workspace | None" = None) -> NoReturn:
    """A forked worker has its parent's workspace. Another is told where it is by the first message."""
    try:
        _detach()
        orders: SimpleQueue[Any] = SimpleQueue()
        gc.disable()  # The imports make many objects and no garbage.
        place = None if workspace else channel.recv()
        threading.Thread(target=_listen, args=(channel, orders), name="orders", daemon=True).start()

        from core.clock import Clock
        from core.service.execution import execute
        from core.workspace import Workspace
        from store.database import Store

        if workspace is None:
            home, location = place or ()
            workspace = Workspace(home, Store(location), Clock())
        gc.freeze()
        gc.enable()
        while True:
            channel.send(execute(workspace, *orders.get()))
    except (EOFError, ConnectionError):
        _die()
    except BaseException:
        import traceback

        traceback.print_exc()
        os._exit(1)


def _detach() -> None:
    """Lead a session, so that the terminal's keys reach only the supervisor and one signal ends all below."""
    os.setsid()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # Standard output may be a command's JSON.


def _listen(channel: Connection, orders: "SimpleQueue[Any]") -> None:
    stop = threading.Event()
    with suppress(EOFError, OSError):
        while True:
            if (message := channel.recv()) == STOP:
                stop.set()
            else:
                stop = threading.Event()
                orders.put((*message, stop))
    _die()


def _die() -> NoReturn:
    ProcessTree(os.getpid()).kill()
    os._exit(1)


if __name__ == "__main__":
    work(Connection(os.dup(0)))
