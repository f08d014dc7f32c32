"""Reads the tables of a page that a logger's program exported, as the sheets of a workbook."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from core.errors import PipedeckError
from core.formats.documents.sheets import MOST_CELLS, Grid, read_sheets
from core.formats.grid.cells import TYPED, kinds_of
from core.formats.raw import RawRows
from core.formats.settings import ReaderSettings

_WIDEST_SPAN = 1000
_TEXT_OUTSIDE_TABLES = "//body//text()[not(ancestor::table or ancestor::script or ancestor::style)]"


def read_html(text: str, settings: ReaderSettings) -> Iterator[RawRows]:
    page: Any = etree.HTML(text.encode(), etree.HTMLParser(encoding="utf-8", huge_tree=True))
    tables = [] if page is None else page.xpath("//table[not(.//table or .//input)]")
    grids = {f"table {number}": _grid(table) for number, table in enumerate(tables, 1)}
    if not any(map(_has_data, grids.values())) and not (grids and settings.format):
        raise PipedeckError("This is a web page, not data.", "It may be a login page or an error page.")
    notes = [note.strip()[:300] for note in page.xpath(_TEXT_OUTSIDE_TABLES)[:1000]]
    return read_sheets(grids, settings, list(filter(None, notes)))


def _has_data(grid: Grid) -> bool:
    """Pages also use tables to lay out their text."""
    return any(len(cells) > 1 and set(kinds_of(cells)) & set(TYPED) for cells in grid[1:1000])


def _grid(table: Any) -> Grid:
    """A cell that spans rows is repeated in each. One that spans columns stands in the first."""
    grid: Grid = []
    spanning: dict[int, tuple[str, int]] = {}
    """By column: the text, and the last row that it reaches."""
    width = 0
    for row, element in enumerate(table.iter("tr")):
        cells: list[str] = []
        for cell in [*element.iterchildren("td", "th"), None]:
            while len(cells) in spanning and spanning[len(cells)][1] >= row:
                cells.append(spanning[len(cells)][0])
            if cell is not None:
                text = " ".join(" ".join(cell.itertext()).split())
                for filled in [text, *[""] * (_span(cell, "colspan") - 1)]:
                    spanning[len(cells)] = filled, row + _span(cell, "rowspan") - 1
                    cells.append(filled)
            width = max(width, len(cells))
            if width * (row + 1) > MOST_CELLS:
                raise PipedeckError(f"A table has over {MOST_CELLS:,} cells.", "Export it as CSV.")
        grid.append(cells)
    return [cells + [""] * (width - len(cells)) for cells in grid]


def _span(cell: Any, attribute: str) -> int:
    written = cell.get(attribute, "")[:9]
    return max(1, min(int(written), _WIDEST_SPAN)) if written.isdecimal() else 1
