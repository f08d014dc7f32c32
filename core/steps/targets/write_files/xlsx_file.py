"""An Excel workbook of one sheet. Stored, each cell is a letter for its type, and then its value."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
import xlsxwriter
from python_calamine import CalamineError, CalamineWorkbook

from core.errors import PipedeckError
from core.steps.targets.write_files.file_format import BATCH_ROWS, FileFormat, Unreadable
from core.tables.spelling import plain

MOST_ROWS = 1_048_575  # And the heading.
MOST_COLUMNS = 16_384
LONGEST_TEXT = 32_767
EXACT_DIGITS = 15
FIRST_TRUE_DAY = datetime(1900, 3, 1)  # Excel counts a 29 February 1900 that never was.
TEXT, NUMBER, TRUTH, TIME = "s", "n", "b", "t"


class XlsxFile(FileFormat):
    suffix = "xlsx"
    read_errors = (ValueError, CalamineError, BadZipFile)

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def encode(self, rows: pa.Table) -> pa.Table:
        cells = [_column(plain(values).to_pylist()) for values in rows.columns]
        return pa.table(cells, rows.column_names)

    def check_size(self, path: Path, rows: int, columns: int) -> None:
        if rows > MOST_ROWS or columns > MOST_COLUMNS:
            raise PipedeckError(
                f"{path.name} would have at least {rows:,} rows and {columns:,} columns, but a sheet holds "
                f"{MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns.",
                "Write CSV or Parquet, or filter or aggregate the rows first.",
            )

    def parse(self, path: Path) -> Iterator[pa.Table]:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        if len(workbook.sheet_names) > 1:
            raise Unreadable(path, "it has several sheets, and only one would be kept")
        if _has_formulas(path):
            raise Unreadable(path, "it has formulas, and only their results would be kept")
        sheet = workbook.get_sheet_by_index(0, load_merged_cells=False)
        if not sheet.height:
            return
        rows = sheet.iter_rows()
        names = [str(name) for name in next(rows)]
        yield pa.table([_column([])] * len(names), names)
        while batch := list(islice(rows, BATCH_ROWS)):
            yield pa.table([_column(map(_as_read, values)) for values in zip(*batch, strict=True)], names)

    def write(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        with path.open("wb") as file:
            options = {"constant_memory": True, "tmpdir": self._scratch, "use_zip64": True}
            with xlsxwriter.Workbook(file, options) as workbook:
                sheet = _Sheet(workbook, schema.names)
                for table in tables:
                    for batch in table.to_batches(BATCH_ROWS):
                        sheet.add([values.to_pylist() for values in batch.columns])


class _Sheet:
    def __init__(self, workbook: Any, names: list[str]) -> None:
        self._sheet, self._names, self._row = workbook.add_worksheet(), names, 0
        self._day = workbook.add_format({"num_format": "yyyy-mm-dd"})
        self._moment = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_column(0, len(names) - 1, 20)  # Wide enough for a time, which else shows as ####.
        bold = workbook.add_format({"bold": True})
        for column, name in enumerate(names):
            self._write_text(column, name, bold)

    def add(self, columns: list[list[str | None]]) -> None:
        looks = [self._moment if any(map(_has_time_of_day, cells)) else self._day for cells in columns]
        for cells in zip(*columns, strict=True):
            self._row += 1
            for column, cell in enumerate(cells):
                if cell is not None:
                    self._write(column, cell[0], cell[1:], looks[column])

    def _write(self, column: int, kind: str, value: str, time_look: Any) -> None:
        if kind == NUMBER:
            self._sheet.write_number(self._row, column, float(value))
        elif kind == TIME:
            self._sheet.write_datetime(self._row, column, datetime.fromisoformat(value), time_look)
        elif kind == TRUTH:
            self._sheet.write_boolean(self._row, column, value == "True")
        else:
            self._write_text(column, value)

    def _write_text(self, column: int, text: str, look: Any = None) -> None:
        if len(text) > LONGEST_TEXT:
            raise PipedeckError(
                f"Row {self._row:,} has {len(text):,} characters in {self._names[column]}, "
                f"but a cell holds {LONGEST_TEXT:,}.",
                "Drop or shorten that column, or write another format.",
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup and copy it into the sheet unescaped.
            self._sheet.write_rich_string(self._row, column, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(self._row, column, text, look)


def _has_formulas(path: Path) -> bool:
    """Calamine gives only their results."""
    with ZipFile(path) as archive:
        sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        return any(re.search(rb"<f[ >]", archive.read(name)) for name in sheets)


def _has_time_of_day(cell: str | None) -> bool:
    return cell is not None and cell[0] == TIME and not cell.endswith("T00:00:00")


def _column(values: Iterable[Any]) -> pa.Array:
    return pa.array(map(_cell, values), pa.string())


def _cell(value: Any) -> str | None:
    """A value that a spreadsheet would round, such as a long id, becomes text."""
    match value:
        case None | "":
            return None
        case str():
            return TEXT + value
        case bool():
            return f"{TRUTH}{value}"
        case float() if value - value == 0:
            return f"{NUMBER}{value:.16G}"
        case int() | Decimal() if (
            Decimal(f"{value:.{EXACT_DIGITS}G}") == value and abs(value) < 10**EXACT_DIGITS
        ):
            return _cell(float(value))
        case datetime():
            moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
            exact = moment >= FIRST_TRUE_DAY and moment.microsecond % 1000 == 0
            return f"{TIME}{moment.isoformat()}" if exact else f"{TEXT}{moment.isoformat()}Z"
        case date() if value >= FIRST_TRUE_DAY.date():
            return _cell(datetime.combine(value, time()))
        case bytes():
            return TEXT + value.hex()
    return f"{TEXT}{value}"


def _as_read(value: Any) -> Any:
    """A sheet holds a time as a fraction of a day, which is true to the millisecond."""
    if not isinstance(value, datetime):
        return value
    return value.replace(microsecond=0) + timedelta(milliseconds=round(value.microsecond / 1000))
