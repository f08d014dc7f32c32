"""Reads the sheets of a workbook that was saved as Excel 2003 XML."""

from typing import Any

from core.formats.documents.sheets import Grid, check_cell_count

_NAMESPACE = "{urn:schemas-microsoft-com:office:spreadsheet}"
WORKBOOK_TAG = f"{_NAMESPACE}Workbook"
_DAY_OF_CLOCKS = "1899-12-31T"


def grids_of(workbook: Any) -> dict[str, Grid]:
    sheets = enumerate(workbook.iterchildren(f"{_NAMESPACE}Worksheet"), 1)
    return {sheet.get(f"{_NAMESPACE}Name", str(number)): _grid(sheet) for number, sheet in sheets}


def _grid(sheet: Any) -> Grid:
    """Empty rows and cells are left out of the file, and the next one has its `Index`."""
    cells: dict[tuple[int, int], Any] = {}
    height = width = 0
    for row in sheet.iter(f"{_NAMESPACE}Row"):
        height, column = max(_count(row, "Index"), height + 1), 0
        for cell in row.iterchildren(f"{_NAMESPACE}Cell"):
            column = max(_count(cell, "Index"), column + 1)
            cells[height, column] = _value(cell.find(f"{_NAMESPACE}Data"))
            width, column = max(width, column), column + _count(cell, "MergeAcross")
    check_cell_count(height * max(width, 1), "A sheet")
    return [[cells.get((row, column)) for column in range(1, width + 1)] for row in range(1, height + 1)]


def _count(element: Any, attribute: str) -> int:
    written = element.get(f"{_NAMESPACE}{attribute}", "")[:9]
    return int(written) if written.isdecimal() else 0


def _value(data: Any) -> str | float | None:
    if data is None:
        return None
    text, kind = "".join(data.itertext()), data.get(f"{_NAMESPACE}Type")
    if kind == "DateTime":
        return text.removeprefix(_DAY_OF_CLOCKS).removesuffix(".000")
    try:
        return float(text) if kind == "Number" else text
    except ValueError:
        return text
