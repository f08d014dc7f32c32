"""Each selector's matches on sample pages."""

from collections.abc import Mapping, Sequence
from typing import Any

from core.engine.probe import Finding, Probe
from core.errors import PipedeckError
from core.scraping.barriers import needs_javascript
from core.scraping.pages import WebPage
from core.scraping.selectors import check_selector, parse_selector
from core.steps.web.extract.items import NEEDS_JAVASCRIPT, WITHOUT_JAVASCRIPT, PagePart, items_of, pages_in
from core.tables.table import Table
from core.words import counted

_SAMPLES = 10
_MOST_ITEMS = 1000

Found = list[tuple[WebPage, PagePart]]


def probe_selectors(settings: Mapping[str, Any], rows: Table) -> Probe:
    pages = list(filter(None, pages_in(rows, str(settings.get("column") or "body"))))
    setting = "table" if settings.get("table") else "each"
    written = str(settings.get(setting) or "")
    try:
        check_selector(written)
        each, table = (None, written) if setting == "table" else (written, None)
        found = [(page, item) for page in pages for item in items_of(page, each, table)]
    except (ValueError, PipedeckError):
        return Probe([Finding(setting, "not a selector", is_amiss=True)])
    findings = [_of_items(setting, found, len(pages))] if written else []
    found = found[:_MOST_ITEMS]
    for name in dict.fromkeys(name for _, item in found for name in item.cells):
        findings.append(_of_values(name, [item.cells.get(name) for _, item in found]))
    fields = settings.get("fields")
    if isinstance(fields, dict):
        for name, selector in fields.items():
            findings.append(_of_field(str(name), selector, found))
    is_bare = all(finding.is_amiss for finding in findings) and findings
    if is_bare and any(map(needs_javascript, pages)):
        return Probe(findings, f"{NEEDS_JAVASCRIPT} {WITHOUT_JAVASCRIPT}")
    return Probe(findings)


def _of_items(setting: str, found: Found, pages: int) -> Finding:
    matching = len({id(page) for page, _ in found})
    count = f"{len(found):,} on {counted(pages, 'page')}"
    if 0 < matching < pages:
        count = f"{len(found):,} on {matching:,} of {pages:,} pages"
    texts = [page.value(item.match, parse_selector("")) for page, item in found[:_SAMPLES]]
    return Finding(setting, count, [str(text) for text in texts if text], not found)


def _of_field(name: str, written: object, found: Found) -> Finding:
    if not isinstance(written, str):
        return Finding(name, "not a selector", is_amiss=True)
    try:
        selector = parse_selector(check_selector(written))
        return _of_values(name, [page.value(item.match, selector) for page, item in found])
    except (ValueError, PipedeckError):
        return Finding(name, "not a selector", is_amiss=True)


def _of_values(name: str, values: Sequence[str | list[str] | None]) -> Finding:
    filled = [value if isinstance(value, str) else f"[{', '.join(value)}]" for value in values if value]
    return Finding(name, f"{len(filled):,} of {len(values):,}", filled[:_SAMPLES], not filled)
