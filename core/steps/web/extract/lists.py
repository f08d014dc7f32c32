"""Follows each list from page to page, so that one that was read in part never passes for all of it.

No page can prove that it is empty. So the step remembers how its lists ended in the last run that succeeded, and an
end that is new must be a plain one, or be accepted.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from urllib.parse import unquote

from core.engine.context import StepRun
from core.engine.state import Kind
from core.scraping.bare_pages import BarePage, challenge_fields
from core.scraping.pages import Match, WebPage
from core.scraping.paging import (
    FollowsLinks,
    bare_end_of,
    gap_in,
    is_even,
    leads_back,
    list_of,
    next_pages,
    unmarked_next,
)
from core.scraping.selectors import parse_selector
from store import runs

_ENDS = "/ends of lists"
_LOOKS_KEPT = 200
_NOT_PLAINLY_EMPTY = "which does not say that it has no results"


class Lists:
    def __init__(self, run: StepRun, repeats: bool) -> None:
        self._repeats = repeats
        self._run, self._last = run, run.state[Kind.USUAL].get(_ENDS, {})
        above: list[tuple[object, bool]] = [
            (node.step, bool(node.wires)) for node in run.assignment.nodes_above(run.node.id)
        ]
        crawls = [step for step, _ in above if isinstance(step, FollowsLinks)]
        self._has_many_starts = any(has_input and isinstance(step, FollowsLinks) for step, has_input in above)
        self.follow = parse_selector(crawls[-1].follow) if crawls and crawls[-1].follow else None
        self._may_stop_early = bool(crawls and crawls[-1].partial)
        self._lists: defaultdict[str, dict[str, int]] = defaultdict(dict)
        """How many items each page of each list has."""
        self._list_at: dict[str, str] = {}
        """The list that each next link goes on with."""
        self._awaited: set[str] = set()
        """The next links of pages with several items."""
        self._seen: set[str] = set()
        self._linked: set[str] = set()
        self._asked_for: set[str] = set()
        """Bare pages that the pipeline named, so each was to be a list."""
        self._full_page: tuple[WebPage, Sequence[Match]] | None = None
        self._waiting: list[WebPage] = []
        """Bare pages that have no full one to be compared with yet."""
        self._bare: dict[str, BarePage] = {}
        self._were_full = set(self._last.get("full", ()))

    def add(self, page: WebPage, items: Sequence[Match]) -> None:
        """With the items from which the selectors got anything."""
        if not page.url:
            return
        self._seen.add(address := unquote(page.url))
        name = self._list_at.get(address) or list_of(page.url)
        self._lists[name][page.url] = len(items)
        links = page.links(self.follow) if self.follow else []
        if self.follow:
            self._note_links(page, name, links, items)
        is_start = not self.follow or (self._has_many_starts and not links and address not in self._linked)
        if items:
            self._full_page = page, items
        elif self._repeats and (is_start or self.was_full(page.url)):
            self._asked_for.add(page.url)
            self._waiting.append(page)
        elif self._is_list(name) or (is_start and challenge_fields(page)):
            self._waiting.append(page)  # A crawl that follows links may well come by the site's login.
        while self._full_page and self._waiting:
            bare = self._waiting.pop(0)
            self._bare[str(bare.url)] = BarePage(bare, *self._full_page)

    def was_full(self, url: str) -> bool:
        """Whether a page that links led to gave rows in the last run. Then it is no menu."""
        return _checksum(url) in self._were_full

    def _note_links(self, page: WebPage, name: str, links: Sequence[str], items: Sequence[Match]) -> None:
        onward = next_pages(page, links, items)
        self._list_at |= dict.fromkeys(map(unquote, onward), name)
        if self._has_many_starts:
            self._linked.update(unquote(link.partition("#")[0]) for link in links)
        if len(items) > 1:
            onward = onward or unmarked_next(page)
            self._awaited.update(unquote(link) for link in onward if not leads_back(link, str(page.url)))

    def unread_pages(self, rows: int) -> Iterator[str]:
        """Each with the reason to think that it is not empty. `rows` is how many the step has given."""
        for name, items in self._lists.items():
            if gap := gap_in(items):
                yield f"{gap}, between full pages of its list"
            for url in filter(self._bare.__contains__, items):
                if doubt := self._doubt_about(url, name, rows):
                    yield f"{url}, {doubt}"

    def unreached_page(self, rows: int) -> str | None:
        """One that a next link names, and that has never come: the link redirects, or is no longer followed."""
        if self._may_stop_early or len(self._unreached) <= self._last.get("unreached", 0):
            return None
        return min(self._unreached) if rows < self._last.get("rows", 0) else None

    def remember(self, rows: int) -> None:
        """This is saved only once a target has taken the rows."""
        lists = sorted(name for name, items in self._lists.items() if len(items) > 1 and any(items.values()))
        pages = (page for items in self._lists.values() for page in items.items())
        full = sorted(_checksum(url) for url, count in pages if count and self.follow)
        if not (lists or full or self._bare or self._last):
            return
        looks = dict.fromkeys([*(page.look for page in self._bare.values()), *self._last.get("looks", ())])
        self._run.state[Kind.USUAL][_ENDS] = {
            "rows": rows,
            "lists": lists,
            "full": full,
            "bare": sorted(self._bare),
            "looks": list(looks)[:_LOOKS_KEPT],
            "unreached": len(self._unreached),
        }

    def _doubt_about(self, url: str, name: str, rows: int) -> str | None:
        page, items = self._bare[url], self._lists[name]
        if page.look in self._last.get("looks", ()):
            return None
        if page.is_barrier:
            return "which seems to ask for a login or a captcha"
        if not self._is_list(name):
            is_plain = page.says_no_results or (page.is_of_the_same_kind and not page.shows_items)
            is_doubted = url in self._asked_for and not is_plain and self._is_new(url, rows)
            return _NOT_PLAINLY_EMPTY if is_doubted else None
        has_content = page.shows_items or page.has_a_series
        if has_content and url in bare_end_of(items) and not page.says_no_results:
            return "which seems to list items in another design"
        is_plain = page.says_no_results and not has_content
        is_passed_over = page.is_in_known_design and not is_even(items)
        if is_plain or is_passed_over or not self._is_new(url, rows):
            return None
        if self._last or self._rows_of_last_success:
            return "which is unlike any empty page that its list has had"
        return _NOT_PLAINLY_EMPTY if self._repeats and not page.says_no_results else None

    def _is_new(self, url: str, rows: int) -> bool:
        """Whether no run has succeeded with this page empty."""
        if self._last:
            return url not in self._last["bare"]
        return not 0 < self._rows_of_last_success <= rows

    def _is_list(self, name: str) -> bool:
        return any(self._lists[name].values()) or name in self._last.get("lists", ())

    @property
    def _unreached(self) -> set[str]:
        return self._awaited - self._seen

    @cached_property
    def _rows_of_last_success(self) -> int:
        """After an upgrade, or once the state was cleared, this still tells that a list has become shorter."""
        with self._run.workspace.store.read() as db:
            last = runs.success_before(db, self._run.assignment.run_id)
            counts = {step["id"]: step["rows_out"] for step in last.steps} if last else {}
        return int(counts.get(self._run.node.id, 0))


def _checksum(url: str) -> int:
    return zlib.crc32(unquote(url).encode())
