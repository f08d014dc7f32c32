"""Walks a site breadth first. Threads fetch ahead, and all decisions are taken in order, so timing changes no row."""

import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from hashlib import sha256

import httpx
from w3lib.url import canonicalize_url

from core.connections.http.addresses import UnusableAddress, parse_url, shown
from core.connections.http.client import MOST_REDIRECTS, redirect
from core.connections.http.login_pages import LOGOUT
from core.connections.http.messages import Answer, HttpRequest
from core.connections.http.stand_ins import visit_of
from core.engine.context import StepRun
from core.errors import PipedeckError
from core.scraping.fetcher import Fetcher
from core.scraping.pages import WebPage, place_of, text_of
from core.scraping.paging import is_later_page, marked_as_next
from core.scraping.per_row import AHEAD, BadRow, is_the_rows_fault
from core.scraping.selectors import parse_selector
from core.steps.web.crawl.robots import Robots, as_get
from core.steps.web.crawl.settings import CrawlSettings

PAGES_IN_A_SAMPLE = 10
_FIRST_PAGE = re.compile(r"(/index\.\w+|/page[/-]?1(\.\w+)?)?/?$")


@dataclass(frozen=True)
class Visit:
    url: str
    body: str | None
    fault: str | None = None


@dataclass
class _Fetched:
    redirects: list[str] = field(default_factory=list)
    """The identities of the other addresses that it led through."""
    result: Answer | PipedeckError | None = None


class Crawler:
    def __init__(self, step: CrawlSettings, fetcher: Fetcher, run: StepRun) -> None:
        self._step, self._fetcher, self._run = step, fetcher, run
        self._robots, self._threads = Robots(fetcher, run), ThreadPoolExecutor(step.parallel, "crawl")
        self._follow = parse_selector(step.follow) if step.follow else None
        self._seen: set[str] = set()
        self._links: set[str] = set()
        """As they were written. Most of a page's links are on every page, and need no second look."""
        self._starts: dict[str, Future[_Fetched]] = {}
        self._list_pages: set[httpx.URL] = set()
        """Those that go on with the list of the page that links to them."""
        self._fetched = self._failed = 0
        self.is_sample = run.assignment.row_limit is not None and step.max_pages > PAGES_IN_A_SAMPLE
        self.unvisited = 0
        """Pages that were found, but lay beyond the cap."""

    def prepare(self, start: HttpRequest) -> None:
        """Fetch a later start ahead, unless links from an earlier one could get there first."""
        identity = _identity(start.url)
        if not (self._follow or identity in self._seen or identity in self._starts):
            self._starts[identity] = self._threads.submit(self._fetch, start, None)

    def visits(self, start: HttpRequest) -> Iterator[Visit]:
        """A start page that cannot be had is an error; a broken link is a visit with a fault."""
        prepared = self._starts.pop(identity := _identity(start.url), None)
        is_new = self._first_sight(identity)
        if not (
            is_new and (first := self._taken(prepared.result() if prepared else self._fetch(start, None)))
        ):
            self._run.log.count("already visited")
            return
        start, copies = as_get(first.request), {_content_of(first)}
        found: deque[HttpRequest] = deque()
        begun: deque[tuple[HttpRequest, Future[_Fetched]]] = deque()
        pages_left = (PAGES_IN_A_SAMPLE if self.is_sample else self._step.max_pages) - 1
        yield self._read(first, start, found)
        while begun or (found and pages_left):
            while found and pages_left and len(begun) < self._step.parallel * AHEAD:
                request, pages_left = found.popleft(), pages_left - 1
                begun.append((request, self._threads.submit(self._fetch, request, start.url)))
            self._show_progress(len(found) + len(begun))
            request, future = begun.popleft()
            try:
                answer = self._taken(fetched := future.result())
                if answer and fetched.redirects and (stand_in := visit_of(request, answer).fault):
                    raise BadRow(f"{shown(request.url)} redirects to {stand_in}, at {answer.place}.")
                if answer and (content := _content_of(answer)) not in copies:
                    copies.add(content)
                    yield self._read(answer, start, found)
            except PipedeckError as error:
                if not self.is_broken_link(error):
                    raise
                if request.url in self._list_pages and not self._step.partial:
                    raise PipedeckError(
                        f"The list is incomplete: {error.message}",
                        "The next run asks again. If its last page always links to nothing, set `partial: true`.",
                    ) from error
                self._failed += 1
                yield Visit(shown(request.url), None, error.message)
        self.unvisited += len(found)

    def is_broken_link(self, error: PipedeckError) -> bool:
        """A site that turns a crawler away says 403, and such a page is not gone."""
        return is_the_rows_fault(error) and (self._step.partial or not error.cause)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _show_progress(self, left: int) -> None:
        done = self._fetched + self._failed
        self._run.log.progress(
            f"{self._fetched:,} fetched, {self._failed:,} failed, {left:,} to go", done, done + left
        )

    def _read(self, answer: Answer, start: HttpRequest, found: deque[HttpRequest]) -> Visit:
        self._fetched += 1
        kind = answer.headers.get("content-type", "text/html")
        if not any(word in kind for word in ("text", "html", "xml", "json")):
            return Visit(answer.place, None, f"this is {kind}, not a page")
        body = text_of(answer)
        page = WebPage(body, str(answer.request.url)) if self._follow else None
        links = page.links(self._follow) if page and self._follow else []
        if self._follow and not links and self._fetched == 1:
            self._run.log.warn(f"{self._step.follow} finds no link on the first page")
        marked = marked_as_next(page) if page and links else set()
        # A list's next page goes before its items, or all threads would idle at the end of each page.
        own = _without_numbers(answer.request.url)
        for url in sorted(self._new_addresses(links), key=lambda url: _without_numbers(url) != own):
            if not _same_site(url, answer.request.url):
                self._run.log.count("links off the site")
            elif self._step.auth and LOGOUT.search(url.raw_path.decode()):
                self._run.log.count("links that log out")
            elif not self._robots.allows(request := start.moved(url)):
                self._run.log.count("kept out by robots.txt")
            else:
                found.append(request)
                if str(url) in marked or is_later_page(str(url), str(answer.request.url)):
                    self._list_pages.add(request.url)
        return Visit(place_of(answer, self._run.secrets.scrubber.exactly), body)

    def _new_addresses(self, links: list[str]) -> Iterator[httpx.URL]:
        for link in (link.partition("#")[0] for link in links):
            if link in self._links:
                continue
            self._links.add(link)
            try:
                url = parse_url(link)
            except UnusableAddress:  # Such as mailto: and javascript:.
                continue
            if self._first_sight(_identity(url)):
                yield url

    def _taken(self, fetched: _Fetched) -> Answer | None:
        """None if it redirects to a page that was seen already."""
        if not all(map(self._first_sight, fetched.redirects)):
            return None
        if isinstance(fetched.result, PipedeckError):
            raise fetched.result
        return fetched.result

    def _fetch(self, request: HttpRequest, site: httpx.URL | None) -> _Fetched:
        """Called in a thread, so it adds nothing to what was seen."""
        fetched = _Fetched()
        try:
            fetched.result = self._to_the_end(request, site, fetched.redirects)
        except PipedeckError as error:
            fetched.result = error
        return fetched

    def _to_the_end(
        self, request: HttpRequest, site: httpx.URL | None, redirects: list[str]
    ) -> Answer | None:
        first = request.url
        for _ in range(MOST_REDIRECTS):
            self._robots.require_allowed(request)
            self._run.check_stop()
            answer = self._fetcher.exchange(request, self._robots.send_in_turn)
            if (onward := redirect(answer)) is None:
                if not answer.response.is_success:
                    raise answer.refusal()
                return answer
            if site and not _same_site(onward.url, site):
                raise BadRow(f"{answer.place} redirects off the site, to {onward.url.host}.")
            if (identity := _identity(onward.url)) not in (_identity(first), *redirects):
                redirects.append(identity)
                if identity in self._seen:
                    return None
            request = onward
        raise UnusableAddress(f"{shown(request.url)} redirects without end.", "Check the address.")

    def _first_sight(self, identity: str) -> bool:
        known = len(self._seen)
        self._seen.add(identity)
        return len(self._seen) > known


def _content_of(answer: Answer) -> tuple[str, bytes]:
    """Equal for a list and its own first page, as /shoes and /shoes?page=1 are."""
    return _FIRST_PAGE.sub("", answer.request.url.path), sha256(answer.content).digest()


def _without_numbers(url: httpx.URL) -> bytes:
    return url.raw_path.translate(None, b"0123456789")


def _identity(url: httpx.URL) -> str:
    return canonicalize_url(str(url))


def _same_site(first: httpx.URL, second: httpx.URL) -> bool:
    return (first.host.removeprefix("www."), first.port) == (second.host.removeprefix("www."), second.port)
