"""Web pages: their text, and what selectors find on them."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from html import unescape
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode
from w3lib.encoding import html_to_unicode

from core.connections.http.messages import Answer
from core.scraping.json_ld import Item, LinkedData, as_text
from core.scraping.selectors import Language, Selector
from core.scraping.xpath import Twin

_LINK_PROPERTIES = {"url", "image", "logo", "contentUrl", "thumbnailUrl"}
_LINK_ATTRIBUTES = {"href", "src", "action", "poster", "data-src", "data-href"}
_BREAKS = "br, p, div, li, dt, dd, td, th, h1, h2, h3, h4, h5, h6, option, section, blockquote"
_HIDDEN = '[hidden], [style*="display:none" i], [style*="display: none" i]'
_TWO_DIGITS = re.compile(r"\d\d")
_PRICE = re.compile(r"[$€£¥₹₽₺]|\b(?:EUR|USD|GBP|CHF|PLN|CZK|[SND][EOK]K|kr|zł|Kč)\b")
_PRICE_MARKUP = re.compile(r'(?:class|itemprop)="[^"]*(?:price|cents?\b|fraction|decimal)', re.I)
_CENTS, _POWER = "\ufdd0", "\ufdd1"
"""Unicode's non-characters, which mark an element's start in the text."""
_ENTITY = re.compile(r"&#?\w+;")
"""Sites escape their JSON-LD as if it were HTML."""


def text_of(answer: Answer) -> str:
    return html_to_unicode(answer.headers.get("content-type"), answer.content)[1]


def place_of(answer: Answer, scrub: Callable[[str], str]) -> str:
    """The address as a column's value. A page's path is not masked, since relative links start from it."""
    path, mark, query = answer.place.partition("?")
    is_page = "html" in answer.headers.get("content-type", "html")
    return (path if is_page else scrub(path)) + mark + scrub(query)


Match = LexborNode | Item | str
"""An element, an item of JSON-LD, or a text."""


class WebPage:
    def __init__(self, html: str, url: str | None) -> None:
        self._tree, self.url = LexborHTMLParser(html), url
        self._tree.strip_tags(["style"])
        assert self._tree.root
        self.root = self._tree.root

    @cached_property
    def _base(self) -> str:
        stated = (base.attrs.get("href") for base in self._tree.tags("base"))
        return _joined(self.url or "", next(filter(None, stated), ""))

    @cached_property
    def _twin(self) -> Twin:
        return Twin(self.root)

    @cached_property
    def _linked_data(self) -> LinkedData:
        return _linked_data_in(self.root)

    def select(self, css: str) -> list[LexborNode]:
        return self._tree.css(css)

    @cached_property
    def text(self) -> str:
        return " ".join(_as_shown(self.root).text().split())

    @property
    def classes(self) -> set[str]:
        return {name for node in self.select("[class]") for name in (node.attrs.get("class") or "").split()}

    def find(self, selector: Selector, within: Match | None = None) -> Sequence[Match]:
        """Within an item of JSON-LD, a selector with no prefix is a path."""
        within = self.root if within is None else within
        if not selector.path:
            return [within]
        if isinstance(within, dict) and selector.language is not Language.XPATH:
            return self._linked_data.find(selector.path, within)
        node = within if isinstance(within, LexborNode) else self.root
        if selector.language is Language.XPATH:
            return self._twin.find(node, selector.path)
        if selector.language is Language.JSON_LD:
            return (self._linked_data if node is self.root else _linked_data_in(node)).find(selector.path)
        return node.css(selector.path) if node is within else []

    def value(self, within: Match, selector: Selector) -> str | list[str] | None:
        """The first match's value, or those of all. None if nothing matches."""
        found = self.find(selector, within)
        if selector.takes_all:
            return [value for match in found if (value := self._value_of(match, selector))] if found else None
        return self._value_of(found[0], selector) if found else None

    def links(self, selector: Selector) -> list[str]:
        """Where the matching elements lead, or the links inside them."""
        attribute = selector.attribute or "href"
        targets: list[str | None] = []
        for match in self.find(selector):
            if isinstance(match, LexborNode):
                targets += (link.attrs.get(attribute) for link in match.css(f"[{attribute}]"))
            else:
                targets.append(str(match))
        return [self.absolute(target) for target in targets if target]

    def absolute(self, link: str) -> str:
        return _joined(self._base, link)

    def _value_of(self, match: Match, selector: Selector) -> str | None:
        """Text has its white space folded, and a link is absolute."""
        attribute = selector.attribute
        if isinstance(match, LexborNode) and not attribute:
            return match.inner_html if selector.html else visible_text(match)
        if isinstance(match, LexborNode):
            value = match.attrs.get(attribute or "")
        elif hasattr(match, "attrname"):
            value, attribute = " ".join(str(match).split()), match.attrname
        else:
            value = " ".join(_ENTITY.sub(lambda found: unescape(found[0]), as_text(match)).split())
            attribute = "href" if selector.path.rpartition(".")[2] in _LINK_PROPERTIES else None
        return self.absolute(value) if value and attribute in _LINK_ATTRIBUTES else value


def _linked_data_in(node: LexborNode) -> LinkedData:
    return LinkedData(script.text() for script in node.css('script[type*="ld+json" i]'))


def _joined(base: str, link: str) -> str:
    try:
        return urljoin(base, link.strip())
    except ValueError:  # Not an address, so it stays as the page has it.
        return link


def visible_text(node: LexborNode) -> str:
    return " ".join(_shown_text(node).split())


def _shown_text(node: LexborNode) -> str:
    if not any(child.is_element_node for child in node.iter()):
        return node.text()
    copy = _as_shown(node)
    text = copy.text()
    return _with_raised_digits(copy, text) if _TWO_DIGITS.search(text) else text


def _as_shown(node: LexborNode) -> LexborNode:
    """A copy as a browser shows it: without scripts or hidden parts, and with a space between lines and cells.

    An element that is itself hidden keeps its text, since a selector has asked for it.
    """
    copy = node.clone()
    copy.strip_tags(["script", "template"])
    for element in reversed(copy.css(_HIDDEN)):
        if element.parent:
            element.decompose()
    for element in copy.css(_BREAKS):
        if element.parent:
            element.insert_before(" ")
            element.insert_after(" ")
    return copy


def _with_raised_digits(node: LexborNode, text: str) -> str:
    """Run together, 12<sup>99</sup> € would be 1299. It becomes 12.99, and 10<sup>3</sup> becomes 10^3."""
    is_price = bool(_PRICE.search(text) or _PRICE_MARKUP.search(node.html or ""))
    for element in node.css("*"):
        if element.parent and is_price and _TWO_DIGITS.fullmatch(element.text().strip(" \xa0€$£*")):
            element.insert_before(_CENTS)
        elif element.parent and element.tag == "sup":
            element.insert_before(_POWER)
    text = re.sub(rf"(\d\.\d{{3}}){_CENTS}+(?=\d)", r"\1,", node.text())
    text = re.sub(rf"(?<=\d){_CENTS}+(?=\d)", ".", text)
    text = re.sub(rf"(?<=\d){_POWER}(?=\d)", "^", text)
    return text.replace(_CENTS, "").replace(_POWER, "")
