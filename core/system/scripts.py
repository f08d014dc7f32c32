"""Users' scripts as processes: starting one, reading its output, and ending all that it leaves running."""

import ctypes
import math
import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.2
_LONGEST_LINE = 1 << 20

Script = subprocess.Popen[bytes]


def start_script(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], private: bool
) -> Script:
    """With `private`, the files that the script makes are for their owner alone."""
    return subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        umask=0o077 if private else -1,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
    )


def output_lines(process: Script) -> Iterator[bytes]:
    """Until the output ends, or the process does: something that it left running may hold the pipe open."""
    assert process.stdout
    watch = select.poll()
    watch.register(process.stdout, select.POLLIN)
    unfinished, leave_at, is_last = b"", math.inf, False
    while not is_last:
        if leave_at == math.inf and process.poll() is not None:
            leave_at = time.monotonic() + _POLL_SECONDS
        is_last = time.monotonic() >= leave_at
        if not watch.poll(0 if is_last else _POLL_SECONDS * 1000):
            continue
        if not (chunk := os.read(process.stdout.fileno(), 1 << 16)):
            break
        *lines, unfinished = (unfinished + chunk).splitlines(keepends=True)
        if unfinished.endswith(b"\n") or len(unfinished) > _LONGEST_LINE:
            lines.append(unfinished)
            unfinished = b""
        yield from (line.rstrip(b"\r\n") for line in lines)
    if unfinished:
        yield unfinished


def kill_script(process: Script) -> None:
    if process.poll() is not None:
        return
    with suppress(psutil.Error):
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                member.kill()


class OrphanReaper:
    """Until `close`, an orphan becomes this process's child. So even a daemon ends with this process's tree."""

    def __init__(self) -> None:
        self._spared = set(psutil.Process().children())
        _adopt_orphans(True)

    def reap(self, awaited: set[int]) -> None:
        """Collect the orphans that have exited, or each would hold a process id until the step's end."""
        for child in self._children():
            if child.pid not in awaited:
                with suppress(ChildProcessError):
                    os.waitpid(child.pid, os.WNOHANG)

    def close(self) -> None:
        while children := self._children():  # The death of each hands its own children over.
            for child in children:
                try:
                    child.kill()
                    child.wait()
                except psutil.Error:  # It has become another user's, as through sudo.
                    self._spared.add(child)
        _adopt_orphans(False)

    def _children(self) -> set[psutil.Process]:
        return set(psutil.Process().children()) - self._spared


def _adopt_orphans(adopt: bool) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(adopt))
