"""Tells by shape, in any language, a page that stands in for the answer, as a login or a captcha does."""

import re
import zlib
from collections import Counter
from collections.abc import MutableMapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import httpx
from selectolax.lexbor import LexborHTMLParser

from core.connections.http.login_pages import is_login_page
from core.connections.http.messages import Answer, HttpRequest

_RECEIPT = re.compile(r"\W*(?:ok|success(?:ful)?|done|saved|received|accepted|created|true|\d*)[\W\d]*", re.I)
_DATA_FILE = re.compile(r"\.(?:json|jsonl|geojson|csv|tsv|xml|txt|dat)$", re.I)
_WORD = re.compile(r"[^\W_]+")
_JSON_HOSTS, _SUSPECTS = "hosts that answer with JSON", "pages that may be stand-ins"
_SUSPECTS_KEPT = 50


def is_page_for_people(answer: Answer) -> bool:
    """A web page is no receipt for what a program sent, unless it only says OK."""
    if not answer.is_web_page:
        return False
    page = LexborHTMLParser(answer.text)
    leads_on = page.css_first("form, input, script, iframe, img, meta[http-equiv=refresh i]") is not None
    return leads_on or not _RECEIPT.fullmatch(_text_of(page))


class RequestOutcome(NamedTuple):
    """What came of one request, with no more than it takes to compare it with others."""

    host: str
    is_json: bool = False
    is_page: bool = False
    fault: str | None = None
    """Why it is a stand-in, whatever the others were."""
    asked: int = 0
    suspect: int | None = None
    """The page's text, if it is a stand-in should another request get it too."""
    is_parent: bool = False
    """Whether it lies above the address that was asked for, as a shop's home page does."""


def visit_of(request: HttpRequest, answer: Answer) -> RequestOutcome:
    asked, reached = request.url, answer.request.url
    if not answer.is_web_page:
        return RequestOutcome(asked.host, is_json=answer.is_json)
    visit = RequestOutcome(
        asked.host, is_page=True, asked=zlib.crc32(asked.raw_path + (request.content or b""))
    )
    if _DATA_FILE.search(asked.path) or "json" in request.headers.get("accept", "").partition(",")[0]:
        return visit._replace(fault="a web page in place of data")
    was_moved = _path_of(asked) != _path_of(reached)
    if was_moved and _path_of(asked) != "/" and asked.path in unquote(reached.query.decode()):
        return visit._replace(fault="a page that stands before the one that was asked for")
    asks_for_password = is_login_page(answer)
    if not (was_moved or asks_for_password):
        return visit
    text = _text_of(LexborHTMLParser(answer.text))
    # Two addresses of one product lead to one page too, but that page has their last word.
    if was_moved and _last_word(asked) in _WORD.findall(f"{reached.path} {text}".lower()):
        return visit
    if was_moved and asks_for_password:
        return visit._replace(fault="a login page")
    is_parent = was_moved and _path_of(asked).startswith(_path_of(reached))
    return visit._replace(suspect=zlib.crc32(f"{reached.host} {text}".encode()), is_parent=is_parent)


class StandIns:
    """Compares the answers that one step gets. `memory` lasts from run to run."""

    def __init__(self, memory: MutableMapping[str, Any]) -> None:
        self._memory = memory
        self._json_hosts = set(memory.get(_JSON_HOSTS, ()))
        self._seen = {(page, asked) for page, asked in memory.get(_SUSPECTS, ())}
        self._requests = Counter(page for page, _ in self._seen)

    def faults(self, visits: Sequence[RequestOutcome]) -> list[str | None]:
        """For each, what it was answered with if that is a stand-in."""
        if hosts := {visit.host for visit in visits if visit.is_json} - self._json_hosts:
            self._json_hosts |= hosts
            self._memory[_JSON_HOSTS] = sorted(self._json_hosts)
        if (
            new := {(visit.suspect, visit.asked) for visit in visits if visit.suspect is not None}
            - self._seen
        ):
            self._seen |= new
            self._requests.update(page for page, _ in new)
            self._memory[_SUSPECTS] = [*self._memory.get(_SUSPECTS, ()), *map(list, new)][-_SUSPECTS_KEPT:]
        return list(map(self._fault, visits))

    def _fault(self, visit: RequestOutcome) -> str | None:
        if visit.suspect is not None and self._requests[visit.suspect] > 1:
            return "the same page as for other requests"
        if visit.is_page and visit.host in self._json_hosts:
            return "a web page in place of JSON"
        return visit.fault


def _path_of(url: httpx.URL) -> str:
    return url.path.lower().rstrip("/") + "/"


def _last_word(url: httpx.URL) -> str:
    """Of its path, without an ending such as .html."""
    return "".join(_WORD.findall(re.sub(r"\.\w+$", "", url.path).lower())[-1:])


def _text_of(page: LexborHTMLParser) -> str:
    page.strip_tags(["head", "script", "style", "template"])
    return " ".join(page.text(separator=" ").split())
