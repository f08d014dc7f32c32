"""Fetches pages no more often than it must. A run asks whether its copy has changed, and a preview uses the copy."""

import json
import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from email.utils import parsedate_tz
from hashlib import sha256
from itertools import count

import httpx
import humanize

from core.connections.http.messages import Answer, HttpRequest, Refused
from core.connections.http.settings import ClientSettings
from core.engine.context import Mode, StepRun
from core.engine.http_client import client_for
from core.engine.reports import FRESH
from core.scraping.page_store import PageStore, SavedPage
from core.templates import secrets_in
from core.words import counted

PREVIEWS_FOR = timedelta(days=1)
SAVED, UNCHANGED = "from saved pages", "not changed"
_KEPT_HEADERS = ("content-type", "location", "etag", "last-modified", "date")
_BEYOND_REACH = 10_000
"""Requests a second. Such a rate only means no limit, and sharing it through the store would stall each thread."""
_FOR_PREVIEWS = 200
_NOT_MODIFIED = 304
_GONE = (404, 410)

Send = Callable[[HttpRequest], Answer]


class Fetcher:
    """Threads may share it."""

    def __init__(self, settings: ClientSettings, run: StepRun) -> None:
        if (settings.rate or 0) >= _BEYOND_REACH:
            settings = settings.model_copy(update={"rate": None})
        self.client = client_for(settings, run)
        self._run, self._store = run, PageStore(run.workspace, run.secrets.scrubber)
        self._login = settings.model_dump(mode="json", include={"auth", "connection"})
        self._login_secrets = sorted(secrets_in(self._login))
        self._uses_copies = run.mode is Mode.PREVIEW and not run.assignment.options.get(FRESH)
        self._unaskable = count()
        """Numbers the pages whose server cannot say whether they have changed. Only a preview has use for those."""
        self._lock = threading.Lock()
        self._oldest_copy = run.now().timestamp()

    def send(self, request: HttpRequest) -> Answer:
        """As `Client.send` does."""
        answer = self.exchange(request, self._send_to_the_end, "followed")
        if not answer.response.is_success:
            raise answer.refusal()
        return answer

    def exchange(self, request: HttpRequest, send: Send, manner: str = "") -> Answer:
        """What `send` answers or would answer, whatever the status. Each `manner` of sending has its own copy."""
        if request.method != "GET":
            return send(request)
        key, now = self._key(request, manner), self._run.now().timestamp()
        page = self._store.get(key)
        if page and self._uses_copies and now - page.asked_at < PREVIEWS_FOR.total_seconds():
            self._count(SAVED, page.asked_at)
            return _as_answer(page, request)
        answer = self._unless_unchanged(request, send, page)
        if isinstance(answer, SavedPage):
            self._store.put(key, replace(answer, asked_at=now))
            return _as_answer(answer, request)
        if answer.status < 400 or answer.status in _GONE:
            page = _as_saved(answer, now, answer.content)
            if self._run.mode is Mode.PREVIEW or _condition(page) or next(self._unaskable) < _FOR_PREVIEWS:
                self._store.put(key, page)
        return answer

    def derive(
        self, request: HttpRequest, manner: str, make: Callable[[bytes], str], stands: Callable[[str], bool]
    ) -> str:
        """What `make` gives for the content, such as a file's name. Only that is saved, and used while it `stands`."""
        if self._run.mode is Mode.PREVIEW:
            return make(self.send(request).content)
        key, now = self._key(request, manner), self._run.now().timestamp()
        page = self._store.get(key)
        usable = page if page and stands(page.content.decode()) else None
        answer = self._unless_unchanged(request, self._send_to_the_end, usable)
        if isinstance(answer, SavedPage):
            page = replace(answer, asked_at=now)
        elif answer.response.is_success:
            page = _as_saved(answer, now, make(answer.content).encode())
        else:
            raise answer.refusal()
        self._store.put(key, page)
        return page.content.decode()

    def close(self) -> None:
        self.client.close()
        self._store.close()
        if used := self._run.log.notes.get(SAVED):
            age = humanize.naturaldelta(self._run.now().timestamp() - self._oldest_copy)
            self._run.log.info(
                f"used {counted(used, 'saved page')}, up to {age} old; a fresh preview asks again"
            )

    def _unless_unchanged(
        self, request: HttpRequest, send: Send, page: SavedPage | None
    ) -> Answer | SavedPage:
        if page is None or not (condition := _condition(page)):
            return send(request)
        answer = send(request.with_headers(condition))
        if answer.status != _NOT_MODIFIED:
            # A crawl goes on from this request to other pages, which the condition is not about.
            headers = {name: text for name, text in answer.request.headers.items() if name not in condition}
            return replace(answer, request=replace(answer.request, headers=headers))
        if str(answer.request.url) != page.url:  # It is redirected to another page now.
            return send(request)
        self._count(UNCHANGED, self._oldest_copy)
        return page

    def _send_to_the_end(self, request: HttpRequest) -> Answer:
        try:
            return self.client.send(request)
        except Refused as refused:
            if refused.answer.status not in (_NOT_MODIFIED, *_GONE):
                raise
            return refused.answer

    def _key(self, request: HttpRequest, manner: str) -> str:
        """Another login may be shown other prices."""
        secrets = list(map(self._run.secrets.reveal, self._login_secrets))
        asked = json.dumps([manner, str(request.url), request.headers, self._login, secrets])
        return sha256(asked.encode()).hexdigest()[:40]

    def _count(self, note: str, asked_at: float) -> None:
        with self._lock:
            self._run.log.count(note)
            self._oldest_copy = min(self._oldest_copy, asked_at)


def _condition(page: SavedPage) -> dict[str, str]:
    """The header that asks whether the page has changed, if the server can tell."""
    if page.status != 200:
        return {}
    if tag := page.headers.get("etag"):
        return {"if-none-match": tag} if tag.isascii() else {}
    # A page that was fetched in the second of its last change may have changed again within it (RFC 9110, 8.8.2.2).
    changed, sent = (parsedate_tz(page.headers.get(name)) for name in ("last-modified", "date"))
    if changed and sent and changed[:6] < sent[:6] and page.headers["last-modified"].isascii():
        return {"if-modified-since": page.headers["last-modified"]}
    return {}


def _as_saved(answer: Answer, now: float, content: bytes) -> SavedPage:
    headers = {name: text for name, text in answer.headers.items() if name in _KEPT_HEADERS}
    return SavedPage(str(answer.request.url), answer.status, headers, now, content)


def _as_answer(page: SavedPage, request: HttpRequest) -> Answer:
    url = httpx.URL(page.url)
    response = httpx.Response(page.status, headers=httpx.Headers(page.headers, "utf-8"), content=page.content)
    if response.has_redirect_location:
        response.next_request = httpx.Request("GET", url.join(page.headers["location"]))
    return Answer(request.moved(url), response)
