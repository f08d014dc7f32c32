"""Tells from their addresses and links which pages belong to one list."""

import re
from collections.abc import Collection, Sequence
from itertools import dropwhile, takewhile
from typing import Protocol, runtime_checkable

from core.scraping.pages import Match, WebPage
from core.scraping.selectors import parse_selector

_PAGE_NUMBER = re.compile(r"[?&](?:page|pg|paged|seite|offset|start)=\d+|/page[/-]?\d+(?:\.\w+)?", re.I)
_FEWEST_ON_A_FULL_PAGE = 5
_NEXT = parse_selector("a[rel~=next i], a[class*=next i], a[aria-label*=next i], li[class*=next i] > a")
_NEXT_WORDS = re.compile(r"(?:next|weiter|nächste|suivante?|siguiente|volgende)\b.{0,10}|[›»>→]", re.I)
_LINKS = parse_selector("a::attr(href)::all")


@runtime_checkable
class FollowsLinks(Protocol):
    """A step that finds its pages by their links."""

    follow: str | None
    partial: bool


def list_of(url: str) -> str:
    """The address without its page number."""
    return _PAGE_NUMBER.sub("", url).replace("?", "&").rstrip("/")


def is_later_page(link: str, url: str) -> bool:
    return bool(_PAGE_NUMBER.search(link)) and list_of(link) == list_of(url)


def next_pages(page: WebPage, followed: Collection[str], items: Sequence[Match]) -> set[str]:
    """Where its list goes on: the one link that a crawl follows from it, or else those that are marked as next."""
    if not followed and len(items) < 2:
        return set()
    if len(links := set(followed)) != 1 or (len(items) == 1 and _is_link_of(items[0], page, links)):
        return marked_as_next(page)
    return _other_pages(links, page)


def leads_back(link: str, url: str) -> bool:
    """Whether it names an earlier page of the list, as a last page's next link may."""
    return is_later_page(link, url) and _number_of(link) < _number_of(url)


def unmarked_next(page: WebPage) -> set[str]:
    """The link that seems to go on with the list, by its page number or else by its text."""
    url = page.url or ""
    links = [
        (page.absolute(anchor.attrs.get("href") or ""), anchor.text()) for anchor in page.select("a[href]")
    ]
    later = [link for link, _ in links if is_later_page(link, url) and _number_of(link) > _number_of(url)]
    named = [link for link, text in links if _NEXT_WORDS.fullmatch(text.strip())]
    return _other_pages(sorted(later, key=_number_of)[:1] or named[:1], page)


def _number_of(url: str) -> int:
    found = _PAGE_NUMBER.search(url)
    return int(re.findall(r"\d{1,18}", found[0])[0]) if found else 1


def marked_as_next(page: WebPage) -> set[str]:
    return _other_pages(page.links(_NEXT), page)


def _other_pages(links: Collection[str], page: WebPage) -> set[str]:
    return {link.partition("#")[0] for link in links if link.startswith("http")} - {page.url}


def _is_link_of(item: Match, page: WebPage, links: Collection[str]) -> bool:
    return item is not page.root and any(link in links for link in page.value(item, _LINKS) or ())


def is_even(items: dict[str, int]) -> bool:
    """Whether the pages of a list that have items are full ones of one length, but for the last.

    A selector that picks only some items, such as those on sale, gives pages of uneven length.
    """
    pages = list(items.values())
    while pages and not pages[-1]:
        pages.pop()
    lengths = set(pages[:-1] or pages) - {0}
    return len(lengths) == 1 and min(lengths) >= _FEWEST_ON_A_FULL_PAGE


def gap_in(items: dict[str, int]) -> str | None:
    """Given the items on each page of a list, in order: a page with none, where the others are full."""
    pages = list(dropwhile(lambda url: not items[url], reversed(items)))[::-1]
    return next((url for url in pages if not items[url]), None) if is_even(items) else None


def bare_end_of(items: dict[str, int]) -> list[str]:
    """The pages with no items at the end of a list whose other pages are equally long."""
    end = list(takewhile(lambda url: not items[url], reversed(items)))
    return end[::-1] if len(set(items.values()) - {0}) == 1 else []
