"""What sites allow a crawler, and how often."""

import threading
from dataclasses import dataclass, replace

from protego import Protego

from core.connections.http.addresses import Origin, origin_of, shown
from core.connections.http.messages import Answer, HttpRequest, Refused
from core.connections.http.pacing import LocalPacer
from core.engine.context import StepRun
from core.scraping.fetcher import Fetcher
from core.scraping.per_row import BadRow

ROBOT_NAME = "pipedeck"


@dataclass(frozen=True)
class _Site:
    rules: Protego
    delay: float
    pacer: LocalPacer


class Robots:
    """Threads may share it."""

    def __init__(self, fetcher: Fetcher, run: StepRun) -> None:
        self._fetcher, self._run = fetcher, run
        self._sites: dict[Origin, _Site] = {}
        self._lock = threading.Lock()

    def allows(self, request: HttpRequest) -> bool:
        return bool(self._site(request).rules.can_fetch(str(request.url), ROBOT_NAME))

    def require_allowed(self, request: HttpRequest) -> None:
        if not self.allows(request):
            raise BadRow(
                f"The site's robots.txt forbids {shown(request.url)}.", "Ask its owner, or use its API."
            )

    def send_in_turn(self, request: HttpRequest) -> Answer:
        """The site's crawl delay lies between two requests, and also after each answer."""
        site, host = self._site(request), request.url.host
        if not site.delay:
            return self._fetcher.client.send_once(request)
        self._run.wait(site.pacer.take_turn(host))
        answer = self._fetcher.client.send_once(request)
        site.pacer.hold(host, site.delay)
        return answer

    def _site(self, request: HttpRequest) -> _Site:
        origin = origin_of(request.url)
        with self._lock:
            if origin not in self._sites:
                rules = Protego.parse(self._text(request))
                delay = rules.crawl_delay(ROBOT_NAME) or 0
                pacer = LocalPacer(1 / delay if delay else None, self._run.workspace.clock)
                self._sites[origin] = _Site(rules, delay, pacer)
            return self._sites[origin]

    def _text(self, request: HttpRequest) -> str:
        """As RFC 9309 has it: a 4xx allows everything, and a 5xx nothing, which here fails the run."""
        asking = as_get(request).moved(request.url.join("/robots.txt"))
        try:
            return self._fetcher.send(asking).content.decode("utf-8-sig", errors="replace")
        except Refused as refused:
            if refused.answer.is_throttled or refused.answer.status >= 500:
                raise
            return ""


def as_get(request: HttpRequest) -> HttpRequest:
    """A crawl may start with a search form, but links are followed without its body."""
    return replace(request, method="GET", content=None)
