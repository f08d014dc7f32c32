"""A page's tables as records, with spans filled in and several rows of headings joined."""

from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from core.formats.documents.html_tables import Cell, lay_out
from core.formats.raw import unique_names
from core.scraping.pages import visible_text


class TableRow(NamedTuple):
    element: LexborNode
    cells: dict[str, str]


class _Line(NamedTuple):
    element: LexborNode
    texts: list[str]
    is_heading: bool


def table_rows(table: LexborNode) -> list[TableRow]:
    """Without the footer, which holds totals, and without headings that are repeated further down."""
    lines = [line for line in _lines(table) if any(line.texts) or line.element.css_first("a, img")]
    headings = [line.texts for line in takewhile(lambda line: line.is_heading, lines)]
    width = max((len(line.texts) for line in lines), default=0)
    # A title across the whole table names no column.
    naming = [texts for texts in headings if width == 1 or texts != texts[:1] * width]
    names = unique_names(
        _name([texts[column] for texts in naming if column < len(texts)]) for column in range(width)
    )
    return [
        TableRow(line.element, dict(zip(names, line.texts, strict=False)))
        for line in lines
        if line.texts not in headings
    ]


def _name(headings: list[str]) -> str:
    """Price above Net is `Price Net`."""
    return " ".join(text for text, _ in groupby(filter(None, headings)))


def _lines(table: LexborNode) -> Iterator[_Line]:
    """No cell spans past its section."""
    for section in [*_children(table, "thead"), *_children(table, "tbody")]:
        rows = _children(section, "tr")
        cells = [_children(row, "td", "th") for row in rows]
        grid = lay_out(([Cell(visible_text(cell), cell.attributes) for cell in row] for row in cells), True)
        for row, own, texts in zip(rows, cells, grid, strict=True):
            yield _Line(row, texts, section.tag == "thead" or _are_headings(own))


def _are_headings(cells: list[LexborNode]) -> bool:
    """The corner above the rows' own headings is often an empty `td`."""
    if len(cells) > 1 and not cells[0].text(strip=True):
        cells = cells[1:]
    return all(cell.tag == "th" for cell in cells)


def _children(node: LexborNode, *tags: str) -> list[LexborNode]:
    return [child for child in node.iter() if child.tag in tags]
