"""Starts a process of pipedeck's own code, with a channel to its parent."""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NoReturn

import psutil

from core.system.processes import kill_own_tree


def can_fork() -> bool:
    """macOS's own libraries crash in a forked child. Anywhere, a lock held by another thread would stay held."""
    return sys.platform == "linux" and psutil.Process().num_threads() == 1


def fork(main: Callable[[Connection], object]) -> tuple[int, Connection]:
    """Call `main` in a copy of this process. Gives the child's id and the parent's end of the channel."""
    ours, theirs = Pipe()
    if (pid := os.fork()) == 0:
        ours.close()
        _live_as_child(main, theirs)
    theirs.close()
    return pid, ours


def spawn(module: str) -> tuple[int, Connection]:
    """As `fork`, but run a module in a new Python. The module calls `run_as_spawned`."""
    ours, theirs = Pipe()
    with theirs:
        pid = os.posix_spawn(
            sys.executable,
            # With -P, a folder called `core` in the working directory is not taken for ours.
            [sys.executable, "-P", "-m", module],
            os.environ,
            file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)],
            setsigmask=[signal.SIGINT],  # Ctrl+C is held back until the child has left the terminal.
        )
    return pid, ours


def run_as_spawned(main: Callable[[Connection], object]) -> NoReturn:
    _live_as_child(main, Connection(os.dup(0)))


def _live_as_child(main: Callable[[Connection], object], channel: Connection) -> NoReturn:
    try:
        _detach()
        main(channel)
    except (EOFError, ConnectionError):  # The parent is gone.
        kill_own_tree()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # A forked child must never return into its parent's code.


def _detach() -> None:
    """Lead a session, so that the terminal's keys reach only the parent and one signal ends all below."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # This drops one that was held back.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # Standard output may be a command's JSON.
