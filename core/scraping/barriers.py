"""Tells a page that stands in a visitor's way, such as a captcha, from one of the site's own that lists nothing."""

import re

from core.scraping.pages import WebPage

_CHALLENGE = re.compile(
    r"captcha|are you (?:an? )?(?:human|robot|bot)|not a (?:ro)?bot|(?:verify|confirm|prove) (?:that )?you"
    r"|unusual (?:traffic|activity)|access (?:is )?denied|just a moment|checking your browser|attention required"
    r"|too many requests|rate limit|(?:been|request) blocked|security check|under maintenance",
    re.I,
)
_NOTHING_LISTED = re.compile(r"\b(?:no|0) (?:\w+ ){0,2}\w+s\b|\b(?:empty|nothing|none|end|sold out)\b", re.I)
_LONGEST_NOTICE = 1500
"""In characters. A longer page is content, even if its footer mentions a captcha."""
_LONGEST_FRAME = 200


def challenges(text: str) -> bool:
    return bool(_CHALLENGE.search(text))


def needs_javascript(page: WebPage) -> bool:
    """For a page on which nothing matched: it is an empty frame for scripts to fill, or says that it needs them."""
    if not page.select('script:not([type*="json" i])'):
        return False
    return len(page.text) < _LONGEST_FRAME or any(
        "javascript" in note.text().lower() for note in page.select("noscript")
    )


class SiteLook:
    """Learns from the pages on which the selectors matched."""

    def __init__(self) -> None:
        self._classes: set[str] = set()
        self._has_links = False

    def learn(self, page: WebPage) -> None:
        if not self._classes:
            self._classes = page.classes
        self._has_links = self._has_links or bool(page.select("a[href]"))

    def is_barrier(self, page: WebPage) -> bool:
        """For a page on which nothing matched: it challenges the visitor, or is a dead end in another design."""
        text = page.text
        if not text or len(text) > _LONGEST_NOTICE:
            return not text and bool(page.select("script, iframe")) and self._is_foreign(page)
        return challenges(text) or (self._is_foreign(page) and not _NOTHING_LISTED.search(text))

    def _is_foreign(self, page: WebPage) -> bool:
        return self._has_links and not page.select("a[href]") and self._classes.isdisjoint(page.classes)
