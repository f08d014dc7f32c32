"""Pages that were each to give one row, and on which no field matches. Such a row would blank a stored one."""

from textwrap import shorten
from urllib.parse import unquote

import pyarrow as pa

from core.engine.context import StepRun
from core.scraping.bare_pages import folder_of
from core.scraping.pages import WebPage
from core.scraping.selectors import Selector
from core.tables.table import Table

_EXCERPT = 100


class BlankPages:
    """One that was asked for by name is a reject.

    A crawl that follows links also comes by menus and lists. So there, a blank page is a reject only if it gave a
    row in the last run, or lies in a folder with pages that gave rows and has led to none of them.
    """

    def __init__(self, run: StepRun, column: str, follow: Selector | None) -> None:
        self._run, self._column, self._follow = run, column, follow
        self._held: dict[str, tuple[Table, str]] = {}
        self._linked_from: dict[str, str] = {}
        self._seen: set[str] = set()
        self._folders: set[str] = set()

    def add(self, page: WebPage, row: Table, was_full: bool) -> None:
        reason = f"no field matches on {page.url}: {shorten(page.text[: 2 * _EXCERPT], _EXCERPT)}"
        if was_full or not self._follow:
            self._run.rejects.add(row, reason)
            return
        self._seen.add(address := unquote(str(page.url)))
        # The pages of a whole site would not fit in memory.
        self._held[address] = row.with_column(row.find(self._column), pa.array([""])).take([0]), reason
        self._run.log.count("pages with no row")
        for link in {unquote(link.partition("#")[0]) for link in page.links(self._follow)} - self._seen:
            self._linked_from.setdefault(link, address)

    def note_row_from(self, page: WebPage) -> None:
        if not (self._follow and page.url):
            return
        self._seen.add(address := unquote(page.url))
        self._folders.add(folder_of(address))
        while address := self._linked_from.pop(address, ""):
            self._held.pop(address, None)

    def finish(self) -> None:
        for address, (row, reason) in self._held.items():
            if folder_of(address) in self._folders:
                self._run.rejects.add(row, reason)
