"""Reads the sheets of a workbook."""

import fnmatch
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache, partial
from itertools import chain, pairwise
from typing import IO, Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from core.errors import PipedeckError
from core.formats.content import MB, check_unpacked, whole
from core.formats.documents.sheets import MOST_CELLS, Grid, find_sheet, read_sheets
from core.formats.raw import RawRows
from core.formats.settings import ReaderSettings

_SAMPLE_ROWS = 200
_BARE_FORMULA = re.compile(rb'(?<!t="str")><f>[^<]*</f>(<v ?/>|<v></v>)?</c>')


def read_workbook(stream: IO[bytes], settings: ReaderSettings) -> Iterator[RawRows]:
    content = whole(stream)
    try:
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                check_unpacked(sum(member.file_size for member in archive.infolist()), len(content))
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            named = settings.sheet and find_sheet(settings.sheet, book.sheet_names)
            grids = {
                sheet.name: _grid(book, sheet.name)
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible or sheet.name == named
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise PipedeckError(
            f"This is not a whole workbook: {error}.", "Save it again as xlsx, or set `format`."
        ) from error
    has_bare_formulas = cache(partial(_has_bare_formulas, content))
    for rows in read_sheets(grids, settings.model_copy(update={"sheet": named})):
        empty = [field.name for field in rows.data.schema if pa.types.is_null(field.type)]
        if empty and rows.data.num_rows and has_bare_formulas():
            rows = replace(rows, layout={**rows.layout, "uncalculated": empty})
        yield rows


def _has_bare_formulas(content: bytes) -> bool:
    """A program that writes a formula often stores no result with it."""
    if not content.startswith(b"PK"):
        return False
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                if _BARE_FORMULA.search(sheet.read(MB)):
                    return True
    return False


def _grid(book: CalamineWorkbook, name: str) -> Grid:
    """Rows keep their numbers; empty columns to the left of the table are dropped."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.height * sheet.width > MOST_CELLS:
        raise PipedeckError(f"The sheet {sheet.name} has over {MOST_CELLS:,} cells.", "Export it as CSV.")
    empty_rows: Grid = [[None] * sheet.width] * (sheet.start[0] if sheet.start else 0)
    grid = empty_rows + list(sheet.to_python(preserve_errors=True, empty_as_none=True))
    if _has_gap_under_date(grid):  # Finding the merged cells takes a second reading.
        with suppress(MergedCellsNotSupported):
            _fill_merged_dates(grid, book.get_sheet_by_name(name, load_merged_cells=True))
    return grid


def _has_gap_under_date(grid: Grid) -> bool:
    pairs = (zip(above, row, strict=True) for above, row in pairwise(grid[:_SAMPLE_ROWS]))
    return any(type(above) is date and cell is None for above, cell in chain.from_iterable(pairs))


def _fill_merged_dates(grid: Grid, sheet: Any) -> None:
    """A date that is merged downwards is that of each of its rows."""
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        column, rows = left - sheet.start[1], grid[top : bottom + 1]
        if rows and 0 <= column < sheet.width and isinstance(rows[0][column], date):
            for row in rows[1:]:
                row[column] = rows[0][column]
