"""Puts a second core to work between a maker of items and their user."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")


def prefetch(items: Iterator[Item], ahead: int = 1) -> Generator[Item, None, None]:
    """The same items, none of which is None. Up to `ahead` are made in a thread while one is in use."""
    with ThreadPoolExecutor(1, "prefetch") as thread:
        item, coming = next(items, None), deque[Future[Item | None]]()
        while item is not None:
            while len(coming) < ahead:
                coming.append(thread.submit(next, items, None))
            yield item
            item = coming.popleft().result()


class Background:
    """Does tasks in their order in a thread, at most two behind the caller. A later call raises a task's failure."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "background")
        self._tasks: deque[Future[None]] = deque()

    def start(self, task: Callable[[], None]) -> None:
        self._tasks.append(self._thread.submit(task))
        if len(self._tasks) > 2:
            self._tasks.popleft().result()

    def wait(self) -> None:
        tasks, self._tasks = self._tasks, deque()
        wait(tasks)
        for task in tasks:
            task.result()

    def close(self) -> None:
        self._thread.shutdown()
