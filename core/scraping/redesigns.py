"""Tells a page that lists its items in another design from one that lists nothing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode

from core.scraping.pages import Match, WebPage, visible_text
from core.scraping.paging import list_of

_NO_RESULTS = re.compile(
    r"\b(?:no|0) (?:\w+ ){0,2}\w+s\b|\b(?:empty|nothing|no more|not found|end of|keine?|aucune?|geen|nessun\w?)\b",
    re.I,
)
_Design = tuple[str | None, ...]


def is_redesigned(page: WebPage, full_page: WebPage, items: Sequence[Match]) -> bool:
    """For a page on which nothing matched: markup that the full page lacks holds what looks like its `items`.

    A page that says that it has no results is believed, whatever it recommends instead.
    """
    known = set(map(_design_of, full_page.select("body *")))
    new: defaultdict[_Design, list[LexborNode]] = defaultdict(list)
    for node in page.select("body *:not(script, nav, nav *)"):
        if (design := _design_of(node)) not in known:
            new[design].append(node)
    if any(len(nodes) == 1 and _NO_RESULTS.search(nodes[0].text(deep=False)) for nodes in new.values()):
        return False
    elements = [item for item in items if isinstance(item, LexborNode)]
    if folders := set(map(_folder_of, _links_in(full_page, elements))):
        links = set(_links_in(page, (node for nodes in new.values() for node in nodes)))
        return any(
            _folder_of(link) in folders for link in links - set(_links_in(full_page, [full_page.root]))
        )
    return any(map(_are_figures, new.values()))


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


def _folder_of(link: str) -> str:
    """The first folder, which the addresses of a site's items share."""
    try:
        return "".join(urlsplit(link).path.strip("/").split("/")[:-1][:1])
    except ValueError:
        return link


def _are_figures(nodes: Sequence[LexborNode]) -> bool:
    """Items with no links show in prices or readings, which differ. A bare whole number may be a page's."""
    texts = {visible_text(node) for node in nodes if not node.css_first("a[href]")}
    return sum(bool(re.search(r"\d", text)) and not text.isdecimal() for text in texts) > 1
