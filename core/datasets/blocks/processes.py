"""Runs a block's processes, from many threads, and ends them when they are overdue or no longer wanted."""

import math
import os
import select
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import psutil

from core.datasets.blocks.orphans import OrphanReaper
from core.datasets.blocks.temporary import temporary_folder
from core.durations import format_duration
from core.errors import Stopped

_POLL_SECONDS = 0.2
_LONGEST_LINE = 1 << 20

_Process = subprocess.Popen[bytes]


@dataclass(frozen=True)
class Surroundings:
    folder: Path
    environment: Mapping[str, str]
    limit: timedelta
    is_private: bool
    """Whether the files that they make are for their owner alone."""


class Processes:
    """They stay in the worker's process group, so that whatever ends the worker ends them too."""

    def __init__(self, surroundings: Surroundings, strays: OrphanReaper) -> None:
        self._surroundings, self._limit, self._strays = surroundings, surroundings.limit, strays
        self._lock = threading.Lock()
        self._deadlines: dict[_Process, float] = {}
        self._ended = False

    def run(self, command: Sequence[str], on_line: Callable[[str], None]) -> str | None:
        """Run a command to its end, and say how it failed, if it did."""
        with self._lock:  # Until it is known, it would be taken for a stray.
            process = subprocess.Popen(
                command,
                cwd=self._surroundings.folder,
                env=self._surroundings.environment,
                umask=0o077 if self._surroundings.is_private else -1,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
            )
            deadline = self._deadlines[process] = time.monotonic() + self._limit.total_seconds()
        with process:
            try:
                if not self._ended:
                    for line in _lines(process):
                        on_line(line.decode(errors="replace"))
                    process.wait()
            finally:
                _kill_tree(process)
                with self._lock:
                    del self._deadlines[process]
        if self._ended:
            raise Stopped
        if process.returncode >= 0:
            return f"exited with status {process.returncode}" if process.returncode else None
        if time.monotonic() >= deadline:
            return f"was ended after {format_duration(self._limit)}"
        return f"was killed by signal {-process.returncode}"

    def end_overdue(self) -> None:
        now = time.monotonic()
        with self._lock:
            self._strays.bury({process.pid for process in self._deadlines})
            overdue = [process for process, due in self._deadlines.items() if self._ended or due <= now]
        for process in overdue:
            _kill_tree(process)

    def end_all(self) -> None:
        self._ended = True
        self.end_overdue()


@contextmanager
def processes_in(surroundings: Surroundings, scratch: Path) -> Iterator[Processes]:
    """As with a container, no process and no temporary file of theirs outlasts this."""
    with temporary_folder(scratch) as name, closing(OrphanReaper()) as strays:
        yield Processes(
            replace(surroundings, environment={**surroundings.environment, "TMPDIR": name}), strays
        )


def _lines(process: _Process) -> Iterator[bytes]:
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


def _kill_tree(process: _Process) -> None:
    if process.poll() is not None:
        return
    with suppress(psutil.Error):
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                member.kill()
