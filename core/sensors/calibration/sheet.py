"""A small table that a person keeps by hand, as cells that know their places."""

import csv
import io
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, tzinfo
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros
from core.errors import PipedeckError
from core.formats.content import decode
from core.formats.documents.bare_formulas import bare_formulas, no_result
from core.formats.documents.sheets import find_sheet
from core.formats.values import numbers

Cell = str | float
MOST_BYTES = 20 * 10**6
MOST_CELLS = 5 * 10**6
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4})(?: +(.+))?")
_YEAR_FIRST = re.compile(r"(\d{4})([./-])(\d{1,2})\2(\d{1,2})(?: +(.+))?")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")


def read_content(path: Path) -> bytes:
    if path.stat().st_size > MOST_BYTES:
        raise PipedeckError(
            f"{path} is larger than {MOST_BYTES // 10**6} MB.", "Check that it is the right file."
        )
    return path.read_bytes()


def is_workbook(content: bytes) -> bool:
    return content.startswith(_WORKBOOK_STARTS)


def cells_in(content: bytes, sheet: str | None = None) -> list[list[Cell]]:
    if is_workbook(content):
        return _workbook_cells(content, sheet)
    text = decode(content, None).removeprefix("\ufeff")
    try:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter_of(text), skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error as error:
        raise PipedeckError(f"This is not a CSV file: {error}.", "Save it as CSV or xlsx.") from error


def delimiter_of(text: str) -> str:
    lines = text[:20_000].splitlines()
    heading = next(
        (line for line in lines if "sensor" in line.lower() and re.search("[,;\t]", line)), text[:200]
    )
    return max(",;\t", key=heading.count)


def address(row: int, column: int) -> str:
    """As a spreadsheet names a cell. Both count from zero."""
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def as_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"{cell:.15g}"


class NumberCells:
    """The numbers among some cells, which share one decimal mark."""

    def __init__(self, cells: Iterable[Cell]) -> None:
        written = pa.array({cell for cell in cells if isinstance(cell, str)}, pa.string())
        texts = numbers.tidy(written)
        mark = numbers.evident_mark(texts)
        if mark is None:  # 9,082 may be about nine or about nine thousand.
            texts = pc.if_else(pc.match_substring(texts, ","), None, texts)
        values = numbers.cast_any(texts, mark or ".", whole_first=False).to_pylist()
        self._values: dict[str, float | None] = dict(zip(written.to_pylist(), values, strict=True))

    def get(self, cell: Cell) -> float | None:
        return self._values.get(cell) if isinstance(cell, str) else cell


class TimeCells:
    """The times among some cells, which share one order of day and month."""

    def __init__(self, cells: Iterable[Cell], zone: tzinfo) -> None:
        self._dates = [found for cell in cells if (found := _DATE.fullmatch(as_text(cell)))]
        self._zone = zone

    def parse(self, cell: Cell) -> int:
        """In microseconds. Raises a ValueError that says what is wrong."""
        text = as_text(cell)
        if found := _DATE.fullmatch(text):
            first, second = int(found[1]), int(found[3])
            if self._is_day_first is None and first != second:
                raise ValueError(f"{text} may have its day or its month first; write it as {found[4]}-MM-DD")
            day, month = (first, second) if self._is_day_first else (second, first)
            written = f"{found[4]}-{month:02}-{day:02} {_clock(found[5])}"
        elif found := _YEAR_FIRST.fullmatch(text):
            written = f"{found[1]}-{found[3]:0>2}-{found[4]:0>2} {_clock(found[5])}"
        else:
            written = text
        try:
            time = datetime.fromisoformat(written.upper().replace(" UTC", "Z"))
        except ValueError:
            raise ValueError(f"{text} is not a time such as 2026-06-01 or 2026-06-01 14:00") from None
        return micros(time if time.tzinfo else time.replace(tzinfo=self._zone))

    @cached_property
    def _is_day_first(self) -> bool | None:
        day_first = any(found[2] == "." or int(found[1]) > 12 for found in self._dates)
        month_first = any(int(found[3]) > 12 for found in self._dates)
        return None if day_first == month_first and not day_first else day_first


def _clock(text: str | None) -> str:
    for pattern in _CLOCKS:
        with suppress(ValueError):
            return f"{datetime.strptime(text or '0:00', pattern):%H:%M:%S}"
    return str(text)


def _workbook_cells(content: bytes, name: str | None) -> list[list[Cell]]:
    from python_calamine import MergedCellsNotSupported

    from core.formats.documents.workbook import opened_workbook

    with opened_workbook(content, "Save it again as xlsx.") as book:
        name = find_sheet(name, book.sheet_names) if name else book.sheet_names[0]
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.total_height * sheet.total_width > MOST_CELLS:
            raise PipedeckError(f"The sheet has over {MOST_CELLS:,} cells.", "Delete those that are unused.")
        if bare := next(bare_formulas(content, name), None):
            raise no_result(f"cell {bare.address}")
        values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows = [list(map(_cell, row)) for row in values]
        with suppress(MergedCellsNotSupported):
            merged = book.get_sheet_by_name(name, load_merged_cells=True).merged_cell_ranges
            _fill_merged(rows, merged or ())
    return rows


def _fill_merged(rows: list[list[Cell]], ranges: Iterable[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """A cell that is merged downwards is that of each of its rows. A row with nothing of its own stays empty."""
    is_used = [any(cell != "" for cell in row) for row in rows]
    for (top, left), (bottom, _) in ranges:
        for at in range(top + 1, min(bottom + 1, len(rows))):
            if is_used[at] and left < len(rows[at]):
                rows[at][left] = rows[top][left]


def _cell(value: object) -> Cell:
    if isinstance(value, date):
        return value.isoformat()
    return float(value) if type(value) in (int, float) else str(value).strip()  # type: ignore[arg-type]
