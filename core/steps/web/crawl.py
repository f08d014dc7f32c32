import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Annotated, Any

import httpx
import pyarrow as pa
from protego import Protego
from pydantic import Field
from w3lib.url import canonicalize_url

from core.connections.http.addresses import UnusableAddress, origin_of, parse_url, shown
from core.connections.http.client import MOST_REDIRECTS, Client, redirect
from core.connections.http.login_pages import LOGOUT
from core.connections.http.messages import Answer, Refused, Request
from core.connections.http.settings import HttpSettings, Rate
from core.engine.context import StepRun
from core.engine.http_client import address_of, client_for
from core.engine.step import Source, Stage
from core.engine.traits import Input, Reads, Repeat, Traits
from core.errors import PipedeckError
from core.roles import Role
from core.scraping.pages import Css, WebPage, parse_selector, place_of, text_of
from core.scraping.per_row import BadRow, is_the_rows_fault
from core.tables.spool import Spool
from core.tables.table import Shape, Table
from core.templates import values_in

ROBOT_NAME = "pipedeck"
_FIRST_PAGE = re.compile(r"(/index\.\w+|/page[/-]?1(\.\w+)?)?/?$")


@dataclass(frozen=True)
class Visit:
    url: str
    body: str | None
    fault: str | None = None


class Crawler:
    def __init__(self, step: "Crawl", client: Client, run: StepRun) -> None:
        self._step, self._client, self._run = step, client, run
        self._follow = parse_selector(step.follow) if step.follow else None
        self._seen: set[str] = set()
        self._robots: dict[object, Protego] = {}
        self._last_asked = 0.0
        self.unvisited = 0
        """Pages that were found, but lay beyond the cap."""

    def visits(self, start: Request) -> Iterator[Visit]:
        """Breadth first. A start page that cannot be had is an error; a broken link is a visit with a fault."""
        if not self._first_sight(start.url) or (first := self._fetch(start, None)) is None:
            self._run.log.count("already visited")
            return
        start, visited = _as_get(first.request), 1
        copies = {_content_of(first)}
        queue: deque[httpx.URL] = deque()
        yield self._read(first, queue)
        while queue and visited < self._step.max_pages:
            url, visited = queue.popleft(), visited + 1
            self._run.log.progress(
                f"page {visited:,}, {len(queue):,} more found", visited, visited + len(queue)
            )
            try:
                answer = self._fetch(start.moved(url), start.url)
                if answer and (content := _content_of(answer)) not in copies:
                    copies.add(content)
                    yield self._read(answer, queue)
            except PipedeckError as error:
                # A site that turns a crawler away says 403, and the pages behind that one would go unread.
                if not is_the_rows_fault(error) or (error.cause and not self._step.partial):
                    raise
                yield Visit(shown(url), None, error.message)
        self.unvisited += len(queue)

    def _read(self, answer: Answer, queue: deque[httpx.URL]) -> Visit:
        kind = answer.headers.get("content-type", "text/html")
        if not any(word in kind for word in ("text", "html", "xml", "json")):
            return Visit(answer.place, None, f"this is {kind}, not a page")
        body = text_of(answer)
        links = WebPage(body, str(answer.request.url)).links(self._follow) if self._follow else []
        for url in _web_addresses(links):
            if not self._first_sight(url):
                continue
            if not _same_site(url, answer.request.url):
                self._run.log.count("links off the site")
            elif self._step.auth and LOGOUT.search(url.raw_path.decode()):
                self._run.log.count("links that log out")
            elif not self._rules(_as_get(answer.request).moved(url)).can_fetch(str(url), ROBOT_NAME):
                self._run.log.count("kept out by robots.txt")
            else:
                queue.append(url)
        return Visit(place_of(answer, self._run.secrets.scrubber), body)

    def _fetch(self, request: Request, site: httpx.URL | None) -> Answer | None:
        """None if it redirects to a page that was seen already."""
        asked = {_identity(request.url)}
        for _ in range(MOST_REDIRECTS):
            self._obey_robots(request)
            answer = self._client.send_once(request)
            self._last_asked = self._run.now().timestamp()
            if (onward := redirect(answer)) is None:
                if not answer.response.is_success:
                    raise answer.refusal()
                return answer
            if site and not _same_site(onward.url, site):
                raise BadRow(f"{answer.place} redirects off the site, to {onward.url.host}.")
            if _identity(onward.url) not in asked and not self._first_sight(onward.url):
                return None
            request = onward
            asked.add(_identity(request.url))
        raise UnusableAddress(f"{shown(request.url)} redirects without end.", "Check the address.")

    def _obey_robots(self, request: Request) -> None:
        rules = self._rules(request)
        if not rules.can_fetch(str(request.url), ROBOT_NAME):
            raise BadRow(
                f"The site's robots.txt forbids {shown(request.url)}.", "Ask its owner, or use its API."
            )
        self._run.check_stop()
        self._run.wait(self._last_asked + (rules.crawl_delay(ROBOT_NAME) or 0) - self._run.now().timestamp())

    def _rules(self, request: Request) -> Protego:
        """As RFC 9309 has it: a 4xx allows everything, and a 5xx nothing, which here fails the run."""
        origin = origin_of(request.url)
        if origin not in self._robots:
            asking = _as_get(request).moved(request.url.join("/robots.txt"))
            try:
                text = self._client.send(asking).content.decode("utf-8-sig", errors="replace")
                self._robots[origin] = Protego.parse(text)
            except Refused as refused:
                if refused.answer.is_throttled or refused.answer.status >= 500:
                    raise
                self._robots[origin] = Protego.parse("")
        return self._robots[origin]

    def _first_sight(self, url: httpx.URL) -> bool:
        known = len(self._seen)
        self._seen.add(_identity(url))
        return len(self._seen) > known


def _as_get(request: Request) -> Request:
    """A crawl may start with a search form, but links are followed without its body."""
    return replace(request, method="GET", content=None)


def _content_of(answer: Answer) -> tuple[str, bytes]:
    """Equal for a list and its own first page, as /shoes and /shoes?page=1 are."""
    return _FIRST_PAGE.sub("", answer.request.url.path), sha256(answer.content).digest()


def _identity(url: httpx.URL) -> str:
    return canonicalize_url(str(url))


def _same_site(first: httpx.URL, second: httpx.URL) -> bool:
    return (first.host.removeprefix("www."), first.port) == (second.host.removeprefix("www."), second.port)


def _web_addresses(links: list[str]) -> Iterator[httpx.URL]:
    for link in links:
        try:
            yield parse_url(link.partition("#")[0])
        except UnusableAddress:  # Such as mailto: and javascript:.
            continue


class Crawl(HttpSettings, Source):
    """Give a row for each page, with its `url` and `body`. It stays on the site, and obeys robots.txt.

    With a column in `url`, as in {{ link }}, it starts from each row of its input and carries that row along.
    A broken link is a reject.
    """

    follow: Css | None = Field(None, description="The links to follow, such as a.next; by default none.")
    max_pages: int = Field(
        1000, ge=1, description="The most pages from one start. Finding more fails the run."
    )
    partial: bool = Field(
        False,
        description="Succeed, with a warning, when `max_pages` cuts the crawl short or a page is forbidden.",
    )
    rate: Rate = Field(1.0, description="The most requests in a second, or as in 20/m.")
    input: Annotated[str | None, Role.INPUT] = Field(
        None, description="The step to start from, if `url` uses a column."
    )

    @property
    def traits(self) -> Traits:
        return Traits(address=address_of(self.url), reads=Reads.ALL, is_costly=True, on_repeat=Repeat.MERGES)

    def wires(self, previous: str | None) -> list[Input]:
        source = self.input or (previous if values_in(self.templates) else None)
        return [Input(source)] if source else []

    def read(self, run: StepRun) -> Iterator[Table]:
        with closing(_Crawling(self, run)) as crawling:
            yield from crawling.pages({}, None)
            crawling.finish({})

    def retry(self, rejects: Table, run: StepRun) -> Iterator[Table]:
        return iter(())  # Every run tries every link.

    def start(self, run: StepRun) -> Stage:
        return _Crawling(self, run)


class _Crawling(Stage):
    def __init__(self, step: Crawl, run: StepRun) -> None:
        self._step, self._run, self._client = step, run, client_for(step, run)
        self._crawler = Crawler(step, self._client, run)

    def receive(self, table: Table) -> Iterator[Table]:
        for row in (table.slice(index, 1) for index in range(len(table))):
            try:
                yield from self.pages(row.records()[0], row)
            except PipedeckError as error:
                if not is_the_rows_fault(error):
                    raise
                self._run.rejects.add(row, error.message)

    def pages(self, values: dict[str, Any], carried: Table | None) -> Iterator[Table]:
        for visit in self._crawler.visits(self._client.build(self._step, self._run.secrets.lookup(values))):
            if visit.fault:
                self._run.rejects.add(self._row(visit, carried), visit.fault)
            else:
                yield self._row(visit, carried)

    def _row(self, visit: Visit, carried: Table | None) -> Table:
        row = carried or Table(pa.table({}), pa.array([self._run.origins.number(visit.url)]))
        row = row.with_column("url", pa.array([visit.url]))
        return row.with_column("body", pa.array([visit.body], pa.string())).with_shape(
            Shape(key=(row.find("url"),))
        )

    def finish(self, held: Mapping[str, Spool]) -> tuple[()]:
        if unvisited := self._crawler.unvisited:
            self._run.log.notes["pages not visited"] = unvisited
            message = (
                f"The crawl is incomplete: there are more pages than max_pages ({self._step.max_pages:,})."
            )
            if not self._step.partial:
                raise PipedeckError(message, "Raise `max_pages`, narrow `follow`, or set `partial: true`.")
            self._run.log.warn(message)
        return ()

    def close(self) -> None:
        self._client.close()
