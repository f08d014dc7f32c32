"""Tells from their addresses which pages belong to one list."""

import re
from itertools import takewhile

_PAGE_NUMBER = re.compile(r"[?&](?:page|pg|paged|seite|offset|start)=\d+|/page[/-]?\d+(?:\.\w+)?", re.I)
_FEWEST_ON_A_FULL_PAGE = 5


def list_of(url: str) -> str:
    """The address without its page number."""
    return _PAGE_NUMBER.sub("", url).replace("?", "&").rstrip("/")


def is_later_page(link: str, url: str) -> bool:
    return bool(_PAGE_NUMBER.search(link)) and list_of(link) == list_of(url)


def gap_in(items: dict[str, int]) -> str | None:
    """Given the items on each page of a list, in order: a page with none, where the others are full.

    A selector that picks only some items, such as those on sale, gives pages of uneven length, and so no gap.
    """
    pages = list(items.items())
    while pages and not pages[-1][1]:
        pages.pop()
    lengths = {count for _, count in pages[:-1] if count}
    if len(lengths) != 1 or min(lengths) < _FEWEST_ON_A_FULL_PAGE:
        return None
    return next((url for url, count in pages if not count), None)


def bare_end_of(items: dict[str, int]) -> list[str]:
    """The pages with no items at the end of a list whose other pages are equally long."""
    end = list(takewhile(lambda url: not items[url], reversed(items)))
    return end[::-1] if len(set(items.values()) - {0}) == 1 else []
