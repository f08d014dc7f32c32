"""Puts a second core to work between a maker of items and their user."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def prefetch(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items, none of which is None. Each is made in a thread while the one before is in use."""
    with ThreadPoolExecutor(1, "prefetch") as thread:
        item = next(items, None)
        while item is not None:
            coming = thread.submit(next, items, None)
            yield item
            item = coming.result()


class Background:
    """Does one task at a time in a thread. A task's failure is raised by the next call."""

    def __init__(self) -> None:
        self._task: Future[None] | None = None

    def start(self, task: Callable[[], None]) -> None:
        self.wait()
        thread = ThreadPoolExecutor(1, "background")
        self._task = thread.submit(task)
        thread.shutdown(wait=False)

    def wait(self) -> None:
        task, self._task = self._task, None
        if task:
            task.result()
