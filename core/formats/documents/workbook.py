"""Reads the sheets of a workbook."""

import io
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from itertools import chain, pairwise
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from core.errors import PipedeckError
from core.formats.content import check_unpacked, whole
from core.formats.documents.bare_formulas import BareFormula, bare_formulas
from core.formats.documents.sheets import Grid, check_cell_count, find_sheet, read_sheets
from core.formats.raw import RawRows
from core.formats.settings import ReaderSettings

_SAMPLE_ROWS = 200


@contextmanager
def opened_workbook(content: bytes, hint: str) -> Iterator[CalamineWorkbook]:
    """`hint` is what to try if it is damaged."""
    try:
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                check_unpacked(sum(member.file_size for member in archive.infolist()), len(content))
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            yield book
    except (CalamineError, zipfile.BadZipFile) as error:
        raise PipedeckError(f"This is not a whole workbook: {error}.", hint) from error


def read_workbook(stream: IO[bytes], settings: ReaderSettings) -> Iterator[RawRows]:
    content = whole(stream)
    hint = "Save it again as xlsx, or set `format`."
    with opened_workbook(content, hint) as book, ThreadPoolExecutor(1, "formulas") as thread:
        named = settings.sheet and find_sheet(settings.sheet, book.sheet_names)
        names = [
            each.name
            for each in book.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible or each.name == named
        ]
        # calamine leaves the GIL free, so looking meanwhile saves an eighth of the time to read a sheet.
        bare = {name: thread.submit(_bare_in, content, name) for name in ([named] if named else names)}
        grids, margins = {}, {}
        for name in names:
            grids[name], margins[name] = _grid(book, name)
    for rows in read_sheets(grids, settings.model_copy(update={"sheet": named})):
        sheet = rows.layout["sheet"]
        if uncalculated := _uncalculated(rows, bare[sheet].result(), margins[sheet]):
            rows = replace(rows, hints=replace(rows.hints, uncalculated=uncalculated))
        yield rows


def _bare_in(content: bytes, sheet: str) -> list[BareFormula]:
    return list(bare_formulas(content, sheet))


def _uncalculated(rows: RawRows, formulas: list[BareFormula], margin: int) -> dict[str, str]:
    """Those beside the table or in its footer do not count. Rows of nothing else look like no rows at all."""
    if not formulas:
        return {}
    names, lines = dict(enumerate(rows.data.column_names, margin + 1)), set(rows.lines.to_pylist())
    found: dict[str, str] = {}
    for address, line, column in formulas:
        is_data = line in lines if lines else line >= rows.layout["first_data_line"]
        if is_data and column in names:
            found.setdefault(names[column], address)
    return found


def _grid(book: CalamineWorkbook, name: str) -> tuple[Grid, int]:
    """Rows keep their numbers; empty columns to the left of the table are dropped, and counted."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    check_cell_count(sheet.height * sheet.width, f"The sheet {sheet.name}")
    empty_rows: Grid = [[None] * sheet.width] * (sheet.start[0] if sheet.start else 0)
    grid = empty_rows + list(sheet.to_python(preserve_errors=True, empty_as_none=True))
    if _has_gap_under_date(grid):  # Finding the merged cells takes a second reading.
        with suppress(MergedCellsNotSupported):
            _fill_merged_dates(grid, book.get_sheet_by_name(name, load_merged_cells=True))
    return grid, sheet.start[1] if sheet.start else 0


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
