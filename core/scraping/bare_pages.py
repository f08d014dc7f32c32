"""Tells a page that lists its items in another design, or asks for a login, from one that lists nothing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode

from core.scraping.barriers import challenges
from core.scraping.pages import Match, WebPage, visible_text
from core.scraping.paging import list_of

_NO_RESULTS = re.compile(
    r"\b(?:no|0) (?:\w+ ){0,2}\w+s\b|\b(?:empty|nothing|no more|not found|end of|keine?|aucune?|geen|nessun\w?)\b",
    re.I,
)
_NOT_OF_THE_LIST = re.compile(
    r"cart|basket|\bbag\b|warenkorb|panier|account|konto|cookie|review|\b(?:log|sign)[ -]?in|page not found",
    re.I,
)
_ELEMENTS = "body, body *:not(script, noscript, nav, nav *)"
_CHALLENGES = (
    "input[type=password i], [class*=captcha i], [id*=captcha i], [src*=captcha i], [class*=turnstile i]"
)
_Design = tuple[str | None, ...]


class BarePage:
    """A page of a list on which nothing matched, seen beside a full page with its `items`."""

    def __init__(self, page: WebPage, full_page: WebPage, items: Sequence[Match]) -> None:
        known = {(_design_of(node), _wording_of(node)) for node in full_page.select("body, body *")}
        designs = {design for design, _ in known}
        own: defaultdict[_Design, list[LexborNode]] = defaultdict(list)
        for node in page.select(_ELEMENTS):
            if (_design_of(node), _wording_of(node)) not in known:
                own[_design_of(node)].append(node)
        new = {design: nodes for design, nodes in own.items() if design not in designs}
        notices = sorted(_wording_of(nodes[0]) for nodes in own.values() if len(nodes) == 1)

        self.look = sha256(repr((sorted(map(repr, new)), notices)).encode()).hexdigest()[:16]
        """The same from day to day, whatever the page's number and its recommendations."""
        self.is_barrier = challenge_fields(page) > challenge_fields(full_page) or any(
            map(challenges, notices)
        )
        self.says_no_results = any(
            _NO_RESULTS.search(notice) and not _NOT_OF_THE_LIST.search(notice) for notice in notices
        )
        self.has_a_series = any(map(_are_a_series, new.values()))
        """Whether it lists anything in markup that the full page lacks."""
        self.shows_items = _shows_items(page, new.values(), full_page, items)
        worded = [design for design, nodes in own.items() if any(map(_wording_of, nodes))]
        self.is_of_the_same_kind = 2 * sum(design in designs for design in worded) > len(worded)
        """Whether most of what it says stands in the full page's markup, as on a product with no reviews."""
        self.is_in_known_design = bool(own) and not any(_wording_of(nodes[0]) for nodes in new.values())


def challenge_fields(page: WebPage) -> int:
    return len(page.select(_CHALLENGES))


def is_challenge(page: WebPage) -> bool:
    """For a page that came with a refusal: it sets the visitor a task, which a plain error page does not."""
    return challenges(page.text) or bool(page.select(f"{_CHALLENGES}, form, iframe, script"))


def _shows_items(
    page: WebPage, new: Iterable[list[LexborNode]], full_page: WebPage, items: Sequence[Match]
) -> bool:
    """Whether the markup that is `new` holds links or figures like those of the `items`."""
    elements = [item for item in items if isinstance(item, LexborNode)]
    if folders := set(map(folder_of, _links_in(full_page, elements))):
        links = set(_links_in(page, (node for nodes in new for node in nodes)))
        return any(folder_of(link) in folders for link in links - set(_links_in(full_page, [full_page.root])))
    return any(map(_are_figures, new))


def _wording_of(node: LexborNode) -> str:
    return " ".join(re.sub(r"[1-9]\d*", "1", node.text(deep=False)).split())


def _are_a_series(nodes: Sequence[LexborNode]) -> bool:
    """Links are left out, as those of a menu or a pager are a series too."""
    return len({_wording_of(node) for node in nodes if node.tag != "a"} - {""}) > 1


def _design_of(node: LexborNode) -> _Design:
    parent = node.parent or node
    return parent.tag, parent.attributes.get("class"), node.tag, node.attributes.get("class")


def _links_in(page: WebPage, nodes: Iterable[LexborNode]) -> Iterator[str]:
    """Without those to the pages of its own list."""
    for node in nodes:
        for anchor in node.css("a[href]"):
            link = page.absolute(anchor.attributes["href"] or "").partition("#")[0]
            if list_of(link) != list_of(page.url or ""):
                yield link


def folder_of(link: str) -> str:
    """The first folder, which the addresses of a site's items share."""
    try:
        return "".join(urlsplit(link).path.strip("/").split("/")[:-1][:1])
    except ValueError:
        return link


def _are_figures(nodes: Sequence[LexborNode]) -> bool:
    """Items with no links show in prices or readings, which differ. A bare whole number may be a page's."""
    texts = {visible_text(node) for node in nodes if not node.css_first("a[href]")}
    return sum(bool(re.search(r"\d", text)) and not text.isdecimal() for text in texts) > 1
