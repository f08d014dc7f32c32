"""Reads the table in a workbook."""

import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time
from typing import IO, Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from core.errors import PipedeckError, suggest
from core.formats.content import check_unpacked, whole
from core.formats.grid.body import TableBody
from core.formats.grid.layout import Layout, check_header, find_layout
from core.formats.grid.rows import GridRow
from core.formats.raw import BATCH_ROWS, Hints, RawRows, column_of
from core.formats.settings import ReaderSettings
from core.words import listed

_SAMPLE_ROWS = 1000
_MOST_CELLS = 50_000_000

Grid = list[list[Any]]


def read_workbook(stream: IO[bytes], settings: ReaderSettings) -> Iterator[RawRows]:
    try:
        sheets = _sheets(whole(stream), settings)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise PipedeckError(
            f"This is not a whole workbook: {error}.", "Save it again as xlsx, or set `format`."
        ) from error
    tables = [(name, grid, *found) for name, grid in sheets.items() if (found := _table_in(grid, settings))]
    if tables:
        name, grid, layout, _ = max(tables, key=lambda table: table[3])
        check_header(layout)
        _refuse_twins({sheet: other for sheet, _, other, weight in tables if weight}, name)
        facts = {
            "sheet": name,
            "other_sheets": [other for other in sheets if other != name],
        } | layout.describe()
        for start in range(layout.first_line - 1, max(len(grid), layout.first_line), BATCH_ROWS):
            yield _batch(grid, start, layout, facts)


def _refuse_twins(layouts: Mapping[str, Layout], chosen: str) -> None:
    """With a sheet for each month or station, the largest is no more the table than the others are."""
    names = layouts[chosen].names if chosen in layouts else None
    twins = [sheet for sheet, layout in layouts.items() if layout.header and layout.names == names]
    if len(twins) > 1:
        raise PipedeckError(
            f"The sheets {listed(twins)} have the same columns.",
            "Set `sheet`. To load several, give each a step of its own.",
        )


def _sheets(content: bytes, settings: ReaderSettings) -> dict[str, Grid]:
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_unpacked(sum(member.file_size for member in archive.infolist()), len(content))
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        names = [_find_sheet(settings.sheet, book.sheet_names)] if settings.sheet else shown
        return {
            name: _grid(book.get_sheet_by_name(name, load_merged_cells=False), settings.last_line)
            for name in names
        }


def _find_sheet(wanted: str, names: Sequence[str]) -> str:
    by_name = {str(number): name for number, name in enumerate(names, 1)}
    by_name |= {name.strip().casefold(): name for name in names}
    if wanted.strip().casefold() not in by_name:
        raise PipedeckError(f"There is no sheet {wanted}.", suggest(wanted, names))
    return by_name[wanted.strip().casefold()]


def _grid(sheet: Any, last_line: int | None) -> Grid:
    """Rows keep their numbers; empty columns to the left of the table are dropped."""
    if sheet.height * sheet.width > _MOST_CELLS:
        raise PipedeckError(f"The sheet {sheet.name} has over {_MOST_CELLS:,} cells.", "Export it as CSV.")
    return ([[]] * (sheet.start[0] if sheet.start else 0) + sheet.to_python(preserve_errors=True))[:last_line]  # type: ignore[no-any-return]


def _table_in(grid: Grid, settings: ReaderSettings) -> tuple[Layout, float] | None:
    """The sheet's table, and how much data it holds."""
    texts = ([_text(_value(cell)) for cell in cells] for cells in grid[:_SAMPLE_ROWS])
    rows = [GridRow(line, cells) for line, cells in enumerate(texts, 1) if any(cells)]
    if (
        settings.header_line
        and not any(row.line == settings.header_line for row in rows)
        and not settings.sheet
    ):
        return None
    if (layout := find_layout(rows, settings.header_line)) is None:
        return None
    weight = sum(row.weight * min(row.filled, 4) for row in rows if row.line >= layout.first_line)
    return layout, weight * max(len(grid) / _SAMPLE_ROWS, 1)


def _batch(grid: Grid, start: int, layout: Layout, facts: dict[str, Any]) -> RawRows:
    body = TableBody(layout)
    values = [[_value(cell) for cell in cells] for cells in grid[start : start + BATCH_ROWS]]
    for line, cells in enumerate(values, start + 1):
        texts = list(map(_text, cells))
        body.add(line, texts, ", ".join(texts))
    if start + BATCH_ROWS >= len(grid):
        body.end()
    kept = [values[line - start - 1] for line in body.lines]
    columns = [column_of([cells[column] for cells in kept]) for column in range(len(layout.names))]
    data = pa.Table.from_arrays(columns, layout.names)
    return RawRows(data, pa.array(body.lines, pa.int64()), Hints(offset=layout.offset), body.bad_lines, facts)


def _value(cell: Any) -> Any:
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if type(cell) is str:
        return cell.strip() or None
    if type(cell) is CellError:
        return cell.value
    return cell.isoformat() if isinstance(cell, date | time) else cell


def _text(value: Any) -> str:
    return "" if value is None else str(value)
