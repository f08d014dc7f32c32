"""What becomes a row: the page, each match of a selector, or each row of a table."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from core.scraping.pages import Match, WebPage
from core.scraping.selectors import parse_selector
from core.scraping.tables import table_rows
from core.tables.table import Table, match_column

NEEDS_JAVASCRIPT = "The page seems to be filled in by JavaScript, which pipedeck does not run."
WITHOUT_JAVASCRIPT = "Try its JSON-LD, or `read_http` on the address that its scripts ask."


class PagePart(NamedTuple):
    match: Match
    cells: Mapping[str, str] = {}


def items_of(page: WebPage, each: str | None, table: str | None) -> list[PagePart]:
    if not table:
        return list(map(PagePart, page.find(parse_selector(each or ""))))
    found = (
        match.css_first("table")
        for match in page.find(parse_selector(table))
        if isinstance(match, LexborNode)
    )
    tables = {element.mem_id: element for element in found if element}
    return [PagePart(*row) for element in tables.values() for row in table_rows(element)]


def pages_in(rows: Table, column: str) -> Iterator[WebPage | None]:
    """None for a row that has no page."""
    address = requested_from(rows, column) or match_column("url", rows.columns)
    urls = rows.data[address].to_pylist() if address else [None] * len(rows)
    for html, url in zip(rows.column(column), urls, strict=True):
        yield WebPage(str(html.as_py()), url) if html.is_valid else None


def requested_from(rows: Table, column: str) -> str | None:
    """The column in which `request` has put each page's address."""
    return match_column(f"{rows.find(column)}_url", rows.columns)
