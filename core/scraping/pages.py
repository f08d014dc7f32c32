"""Web pages: their text, and CSS selectors on them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated
from urllib.parse import urljoin

from pydantic import AfterValidator
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError
from w3lib.encoding import html_to_unicode

from core.connections.http.messages import Answer

_LINK_ATTRIBUTES = {"href", "src", "action", "poster", "data-src", "data-href"}
_BREAKS = "br, p, div, li, dt, dd, td, th, h1, h2, h3, h4, h5, h6, option, section, blockquote"
_TWO_DIGITS = re.compile(r"\d\d")
_PRICE = re.compile(r"[$€£¥₹₽₺]|\b(?:EUR|USD|GBP|CHF|PLN|CZK|[SND][EOK]K|kr|zł|Kč)\b")
_PRICE_MARKUP = re.compile(r'(?:class|itemprop)="[^"]*(?:price|cents?\b|fraction|decimal)', re.I)
_CENTS, _POWER = "\ufdd0", "\ufdd1"
"""Unicode's non-characters, which mark an element's start in the text."""
_ENDING = re.compile(r"(.*?)(?:::(?:text|(html)|attr\(\s*['\"]?([^)'\"]+?)['\"]?\s*\)))?\s*", re.DOTALL)


def text_of(answer: Answer) -> str:
    return html_to_unicode(answer.headers.get("content-type"), answer.content)[1]


def place_of(answer: Answer, scrub: Callable[[str], str]) -> str:
    """The address as a column's value. A page's path is not masked, since relative links start from it."""
    path, mark, query = answer.place.partition("?")
    is_page = "html" in answer.headers.get("content-type", "html")
    return (path if is_page else scrub(path)) + mark + scrub(query)


@dataclass(frozen=True)
class Selector:
    css: str
    """Empty for the element itself."""
    html: bool
    attribute: str | None


@lru_cache(maxsize=1024)
def parse_selector(written: str) -> Selector:
    parts = _ENDING.fullmatch(written)
    assert parts
    return Selector(parts[1].strip(), bool(parts[2]), parts[3])


def _valid(written: str) -> str:
    try:
        LexborHTMLParser("<p>").css(parse_selector(written).css or "p")
    except SelectolaxError as error:
        raise ValueError(f"{written!r} is not a CSS selector, such as h3 a or a.next::attr(href)") from error
    return written


Css = Annotated[str, AfterValidator(_valid)]


class WebPage:
    def __init__(self, html: str, url: str | None) -> None:
        self._tree = LexborHTMLParser(html)
        self._tree.strip_tags(["style"])
        self._base = url or ""
        if base := self._tree.css_first("base[href]"):
            self._base = self.absolute(base.attrs.get("href") or "")

    def select(self, css: str | None) -> list[LexborNode]:
        """The matching elements, or the whole page."""
        return self._tree.css(css or ":root")

    @property
    def text(self) -> str:
        return " ".join(_visible_text(self.select(None)[0]).split())

    @property
    def classes(self) -> set[str]:
        return {name for node in self.select("[class]") for name in (node.attrs.get("class") or "").split()}

    def value(self, within: LexborNode, selector: Selector) -> str | None:
        """The first match's value. Text has its white space folded, and a link is absolute."""
        node = within.css_first(selector.css) if selector.css else within
        if node is None:
            return None
        if selector.html:
            return node.inner_html
        if not selector.attribute:
            return " ".join(_visible_text(node).split())
        value = node.attrs.get(selector.attribute)
        return self.absolute(value) if value and selector.attribute in _LINK_ATTRIBUTES else value

    def links(self, selector: Selector) -> list[str]:
        """Where the matching elements lead, or the links inside them."""
        attribute = selector.attribute or "href"
        nodes = [link for node in self.select(selector.css) for link in node.css(f"[{attribute}]")]
        return [self.absolute(target) for node in nodes if (target := node.attrs.get(attribute))]

    def absolute(self, link: str) -> str:
        try:
            return urljoin(self._base, link.strip())
        except ValueError:  # Not an address, so it stays as the page has it.
            return link


def _visible_text(node: LexborNode) -> str:
    """As a browser shows it: without scripts, and with a space between lines and between cells."""
    if not any(child.is_element_node for child in node.iter()):
        return node.text()
    copy = node.clone()
    copy.strip_tags(["script", "template"])
    for element in copy.css(_BREAKS):
        if element.parent:
            element.insert_before(" ")
            element.insert_after(" ")
    text = copy.text()
    return _with_raised_digits(copy, text) if _TWO_DIGITS.search(text) else text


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
