"""Reads the sheets of a workbook."""

import io
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from core.errors import PipedeckError
from core.formats.content import check_unpacked, whole
from core.formats.documents.sheets import MOST_CELLS, Grid, find_sheet, read_sheets
from core.formats.raw import RawRows
from core.formats.settings import ReaderSettings


def read_workbook(stream: IO[bytes], settings: ReaderSettings) -> Iterator[RawRows]:
    content = whole(stream)
    try:
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                check_unpacked(sum(member.file_size for member in archive.infolist()), len(content))
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            named = settings.sheet and find_sheet(settings.sheet, book.sheet_names)
            grids = {
                sheet.name: _grid(book.get_sheet_by_name(sheet.name, load_merged_cells=False))
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible or sheet.name == named
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise PipedeckError(
            f"This is not a whole workbook: {error}.", "Save it again as xlsx, or set `format`."
        ) from error
    return read_sheets(grids, settings.model_copy(update={"sheet": named}))


def _grid(sheet: Any) -> Grid:
    """Rows keep their numbers; empty columns to the left of the table are dropped."""
    if sheet.height * sheet.width > MOST_CELLS:
        raise PipedeckError(f"The sheet {sheet.name} has over {MOST_CELLS:,} cells.", "Export it as CSV.")
    empty_rows: Grid = [[None] * sheet.width] * (sheet.start[0] if sheet.start else 0)
    return empty_rows + list(sheet.to_python(preserve_errors=True, empty_as_none=True))
