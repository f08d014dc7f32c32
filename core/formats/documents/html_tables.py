"""Reads the tables of a page that a logger's program exported, as the sheets of a workbook."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lxml import etree

from core.errors import PipedeckError
from core.formats.documents.sheets import Grid, check_cell_count, read_sheets
from core.formats.grid.cells import TYPED, kinds_of
from core.formats.raw import RawRows
from core.formats.settings import ReaderSettings

_WIDEST_SPAN = 1000
_TEXT_OUTSIDE_TABLES = "//body//text()[not(ancestor::table or ancestor::script or ancestor::style)]"


class Cell(NamedTuple):
    text: str
    attributes: Mapping[str, str | None]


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
    """A cell that spans columns stands in the first."""
    rows = (
        [
            Cell(" ".join(" ".join(cell.itertext()).split()), cell.attrib)
            for cell in row.iterchildren("td", "th")
        ]
        for row in table.iter("tr")
    )
    return lay_out(rows, fills_columns=False)


def lay_out(rows: Iterable[Sequence[Cell]], fills_columns: bool) -> Grid:
    """A cell that spans rows is repeated in each, and with `fills_columns` also one that spans columns."""
    grid: Grid = []
    spanning: dict[int, tuple[str, float]] = {}
    """By column: the text, and the last row that it reaches."""
    width = 0
    for number, row in enumerate(rows):
        texts = {column: text for column, (text, last) in spanning.items() if last >= number}
        column = 0
        for cell in row:
            while column in texts:
                column += 1
            # HTML's rowspan of 0 reaches to the end.
            last = number + (_span(cell, "rowspan") or math.inf) - 1
            for offset in range(_span(cell, "colspan") or 1):
                texts[column] = cell.text if fills_columns or not offset else ""
                spanning[column] = texts[column], last
                column += 1
            width = max(width, column)
            check_cell_count(width * (number + 1), "A table")
        grid.append([texts.get(column, "") for column in range(width)])
    return [cells + [""] * (width - len(cells)) for cells in grid]


def _span(cell: Cell, attribute: str) -> int:
    written = (cell.attributes.get(attribute) or "").strip()[:9]
    return min(int(written), _WIDEST_SPAN) if written.isdecimal() else 1
