"""Processes with everything that they started: how much memory they hold, and how to end them."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

EXIT_WAIT_SECONDS = 5
KILLED = -signal.SIGKILL
"""The exit status of a process that was killed, by a person or for want of memory."""


class ProcessTree:
    """The process `pid` and its descendants, remembered so that they can be ended even once orphaned."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._descendants: set[psutil.Process] = set()

    def memory(self) -> int:
        """Resident bytes of the whole tree."""
        return sum(map(_resident, [self._root, *self._survey()]))

    def root_memory(self) -> int:
        return _resident(self._root)

    def kill(self) -> None:
        """End every process, and return when they are gone."""
        descendants = self._survey()
        # The root first, so that it can neither start more processes nor report their deaths as its failure.
        _kill_group(self._root.pid)
        for process in (self._root, *descendants):
            _kill(process)
        _await_end(descendants, EXIT_WAIT_SECONDS)

    def exit_status(self) -> int:
        """Of the killed root. If a dead mount holds it in the kernel, it runs no more code and is not waited for."""
        try:
            return int(self._root.wait(EXIT_WAIT_SECONDS) or 0)
        except psutil.TimeoutExpired:
            return KILLED

    def _survey(self) -> set[psutil.Process]:
        self._descendants = set(filter(lives, self._descendants))
        with suppress(psutil.Error):
            self._descendants.update(self._root.children(recursive=True))
        return self._descendants


def machine_memory() -> int:
    return psutil.virtual_memory().total


def how_it_ended(status: int) -> str:
    return (
        f"was ended by signal {-status} ({signal.strsignal(-status)})"
        if status < 0
        else "exited unexpectedly"
    )


def start_detached(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], log: Path
) -> subprocess.Popen[bytes]:
    """Start a process that outlives this one and its terminal. Its output is added to `log`."""
    with log.open("a") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, name="detached", daemon=True).start()
    return process


def end_politely(pids: Iterable[int], seconds: float) -> None:
    """Ask the processes to end, and kill those that have not after `seconds`."""
    asked = []
    for pid in pids:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            process.terminate()
            process.resume()  # A frozen process would not hear.
            asked.append(process)
    _await_end(asked, seconds)
    for process in filter(lives, asked):
        process.kill()


def _await_end(processes: Collection[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(lives, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)


def kill_own_tree() -> NoReturn:
    """For a process that leads a group: end what has left the group, and then all the rest at once."""
    for process in psutil.Process().children(recursive=True):
        with suppress(OSError):
            _kill_group(os.getpgid(process.pid))
    os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _kill(process: psutil.Process) -> None:
    with suppress(psutil.Error, OSError):
        if process.is_running():
            _kill_group(os.getpgid(process.pid))
            process.kill()


def _kill_group(group: int) -> None:
    """A group also holds what a script left running in the background, which is no longer its child."""
    if group != os.getpgrp():
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
