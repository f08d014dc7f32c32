"""How a part of a page is named: in CSS, in XPath, or as a path in its JSON-LD."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Annotated

from lxml import etree
from pydantic import AfterValidator
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

_WRITTEN = re.compile(
    r"\s*(?P<prefix>xpath:|jsonld:)?(?P<path>.*?)"
    r"(?:::(?:text|(?P<html>html)|attr\(\s*['\"]?(?P<attribute>[^)'\"]+?)['\"]?\s*\)))?(?P<all>::all)?\s*",
    re.DOTALL,
)
_XPATH_START = ("/", "./", "..", "(")
_JSON_PATH = re.compile(r"[@\w:-]+(\.[@\w:-]+)*")


class Language(Enum):
    CSS = auto()
    XPATH = auto()
    JSON_LD = auto()


@dataclass(frozen=True)
class Selector:
    language: Language
    path: str
    """Empty for the element itself."""
    html: bool = False
    attribute: str | None = None
    takes_all: bool = False


@lru_cache(maxsize=1024)
def parse_selector(written: str) -> Selector:
    parts = _WRITTEN.fullmatch(written)
    assert parts
    path, language = parts["path"].strip(), Language.CSS
    if parts["prefix"] == "jsonld:":
        language = Language.JSON_LD
    elif parts["prefix"] or path.startswith(_XPATH_START):
        # Within one product, //h3 would be the page's first title for every product.
        path, language = re.sub(r"(^|[(|]\s*)//", r"\1.//", path), Language.XPATH
    return Selector(language, path, bool(parts["html"]), parts["attribute"], bool(parts["all"]))


def check_selector(written: str) -> str:
    """Raises ValueError with what is wrong."""
    selector = parse_selector(written)
    if selector.language is Language.JSON_LD:
        if not _JSON_PATH.fullmatch(selector.path) or selector.html or selector.attribute:
            raise ValueError(f"{written!r} is not a path in JSON-LD, such as jsonld:Product.offers.price")
    elif selector.language is Language.XPATH:
        try:
            etree.Element("p").xpath(selector.path)
        except (etree.XPathError, ValueError) as error:
            raise ValueError(f"{written!r} is not XPath 1.0, such as //a[@rel='next']/@href") from error
    else:
        try:
            LexborHTMLParser("<p>").css(selector.path or "p")
        except SelectolaxError as error:
            raise ValueError(
                f"{written!r} is not a CSS selector, such as h3 a or a.next::attr(href); XPath starts with / or xpath:"
            ) from error
    return written


def _of_elements(written: str) -> str:
    if parse_selector(written).language is Language.JSON_LD:
        raise ValueError("this takes a CSS selector or XPath")
    return written


AnySelector = Annotated[str, AfterValidator(check_selector)]
ElementSelector = Annotated[AnySelector, AfterValidator(_of_elements)]
