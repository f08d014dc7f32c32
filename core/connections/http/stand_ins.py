"""Tells by shape, in any language, a page that stands in for the answer, as a login or a captcha does."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import httpx
from selectolax.lexbor import LexborHTMLParser

from core.connections.http.login_pages import is_login_page
from core.connections.http.messages import Answer, Request

_RECEIPT = re.compile(r"\W*(?:ok|success(?:ful)?|done|saved|received|accepted|created|true|\d*)[\W\d]*", re.I)
_DATA_FILE = re.compile(r"\.(?:json|jsonl|geojson|csv|tsv|xml|txt|dat)$", re.I)
_WORD = re.compile(r"[^\W_]+")


def is_page_for_people(answer: Answer) -> bool:
    """A web page is no receipt for what a program sent, unless it only says OK."""
    if not answer.is_web_page:
        return False
    page = LexborHTMLParser(answer.text)
    leads_on = page.css_first("form, input, script, iframe, img, meta[http-equiv=refresh i]") is not None
    return leads_on or not _RECEIPT.fullmatch(_text_of(page))


class Visit(NamedTuple):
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


def visit_of(request: Request, answer: Answer) -> Visit:
    asked, reached = request.url, answer.request.url
    if not answer.is_web_page:
        return Visit(asked.host, is_json=answer.is_json)
    visit = Visit(asked.host, is_page=True, asked=hash((asked.raw_path, request.content)))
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
    is_parent = was_moved and _path_of(asked).startswith(_path_of(reached)) and not asks_for_password
    return visit._replace(suspect=hash((reached.host, text)), is_parent=is_parent)


class StandIns:
    """Compares the answers that one step gets."""

    def __init__(self, json_hosts: Collection[str]) -> None:
        self.json_hosts = set(json_hosts)
        self._seen: set[tuple[int, int]] = set()
        self._requests = Counter[int]()

    def faults(self, visits: Sequence[Visit]) -> list[str | None]:
        """For each, what it was answered with if that is a stand-in."""
        self.json_hosts.update(visit.host for visit in visits if visit.is_json)
        new = {(visit.suspect, visit.asked) for visit in visits if visit.suspect is not None} - self._seen
        self._seen |= new
        self._requests.update(page for page, _ in new)
        return list(map(self._fault, visits))

    def _fault(self, visit: Visit) -> str | None:
        if visit.suspect is not None and self._requests[visit.suspect] > 1:
            return "the same page as for other requests"
        if visit.is_page and visit.host in self.json_hosts:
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
