"""Puts a second core to work between a maker of items and their user."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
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
