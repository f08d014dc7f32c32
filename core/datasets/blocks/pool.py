"""Runs jobs a few at a time, while the caller stays free to save, report and stop."""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import TypeVar

from core.datasets.blocks.processes import Processes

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
