"""Runs a block's processes, from many threads, and ends them when they are overdue or no longer wanted."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from core.datasets.blocks.invocation import Invocation
from core.datasets.blocks.log import ItemLog
from core.datasets.blocks.manifest import BlockMode
from core.datasets.blocks.temporary import temporary_folder
from core.durations import format_duration
from core.errors import Stopped
from core.system.scripts import OrphanReaper, Script, kill_script, output_lines, start_script
from core.workspace import Workspace

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
"""Many tools colour their output even in a pipe, and a log would spell the codes out."""
ITEM_TIMEOUT = timedelta(hours=8)


@dataclass(frozen=True)
class ProcessSetup:
    folder: Path
    environment: Mapping[str, str]
    limit: timedelta
    is_private: bool
    """Whether the files that the processes make are for their owner alone."""


class Processes:
    """A block's processes. They stay in the worker's process group, so that whatever ends the worker ends them too."""

    def __init__(self, surroundings: ProcessSetup, orphans: OrphanReaper) -> None:
        self._surroundings, self._limit, self._orphans = surroundings, surroundings.limit, orphans
        self._lock = threading.Lock()
        self._deadlines: dict[Script, float] = {}
        self._ended = False

    def run(self, command: Sequence[str], on_line: Callable[[str], None]) -> str | None:
        """Run a command to its end, and say how it failed, if it did."""
        around = self._surroundings
        with self._lock:  # Until the process is listed, the reaper would take it for an orphan.
            process = start_script(command, around.folder, around.environment, around.is_private)
            deadline = self._deadlines[process] = time.monotonic() + self._limit.total_seconds()
        with process:
            try:
                if not self._ended:
                    for line in output_lines(process):
                        on_line(_COLOUR.sub("", line.decode(errors="replace")))
                    process.wait()
            finally:
                kill_script(process)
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
            self._orphans.reap({process.pid for process in self._deadlines})
            overdue = [process for process, due in self._deadlines.items() if self._ended or due <= now]
        for process in overdue:
            kill_script(process)

    def end_all(self) -> None:
        self._ended = True
        self.end_overdue()


@contextmanager
def processes_for(
    invocation: Invocation,
    workspace: Workspace,
    last_success: datetime | None,
    limit: timedelta,
    scratch: Path,
) -> Iterator[Processes]:
    """As with a container, no process and no temporary file of theirs outlasts this."""
    settings, block = workspace.settings(), invocation.block
    api_url = f"http://{settings.api_host}:{settings.api_port}" if settings.api_port else None
    environment = invocation.environment(api_url, last_success)
    # A standalone block has no output folder, so what it writes may well be meant for other people.
    is_private = block.mode != BlockMode.STANDALONE
    with temporary_folder(scratch) as name, closing(OrphanReaper()) as orphans:
        yield Processes(
            ProcessSetup(block.folder, environment | {"TMPDIR": name}, limit, is_private), orphans
        )


TICK_SECONDS = 0.25
Owner = TypeVar("Owner")


def run_all(
    tasks: Sequence[tuple[Owner, Callable[[], None]]], parallel: int, processes: Processes
) -> Generator[list[Owner], None, None]:
    """A few times a second, give the owners whose last task has ended. Closing it ends every process."""
    left = Counter(owner for owner, _ in tasks)
    waiting = iter(tasks)
    ended: SimpleQueue[Owner] = SimpleQueue()

    def work() -> None:
        for owner, task in waiting:
            task()
            ended.put(owner)

    with ThreadPoolExecutor(parallel, "block") as pool:
        try:
            working = {pool.submit(work) for _ in range(min(parallel, len(tasks)))}
            while working:
                idle, working = wait(working, TICK_SECONDS)
                for worker in idle:
                    worker.result()
                processes.end_overdue()
                owners = [ended.get() for _ in range(ended.qsize())]
                left.subtract(owners)
                yield [owner for owner in dict.fromkeys(owners) if not left[owner]]
        finally:
            processes.end_all()


def run_alone(
    command: Sequence[str], log: ItemLog, processes: Processes, check_stop: Callable[[], None]
) -> str | None:
    """Run a standalone block, and say how it failed, if it did."""
    failures: list[str | None] = []
    with closing(
        run_all([(None, lambda: failures.append(processes.run(command, log.add)))], 1, processes)
    ) as ticks:
        for _ in ticks:
            check_stop()
    log.close()
    return failures[0] and log.explained(failures[0])
