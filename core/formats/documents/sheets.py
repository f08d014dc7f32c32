"""Chooses among a workbook's sheets or a web page's tables, and reads the table in the chosen one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.errors import PipedeckError, suggest
from core.formats.grid.body import TableBody
from core.formats.grid.cells import MOMENT
from core.formats.grid.description import Description, describe
from core.formats.grid.layout import Layout, check_header, find_layout
from core.formats.grid.rows import GridRow
from core.formats.notes import notes_in_rows
from core.formats.raw import BATCH_ROWS, RawRows, column_of
from core.formats.settings import ReaderSettings
from core.formats.values.numbers import are_whole
from core.tables.spelling import spell_times
from core.words import listed

MOST_CELLS = 50_000_000
_SAMPLE_ROWS = 1000
_NOTE_ROWS = 100
_TEXT_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d\d")

Grid = list[list[Any]]
"""Its rows are equally wide."""


@dataclass(frozen=True)
class _Sheet:
    name: str
    grid: Grid
    layout: Layout
    weight: float
    """How much data the sheet's table holds."""

    @property
    def height(self) -> int:
        return len(self.grid) - self.layout.first_line + 1

    @property
    def has_readings(self) -> bool:
        return MOMENT in self.layout.model.kinds and self.layout.model.is_strict


def check_cell_count(count: int, holder: str) -> None:
    if count > MOST_CELLS:
        raise PipedeckError(f"{holder} has over {MOST_CELLS:,} cells.", "Export it as CSV.")


def find_sheet(wanted: str, names: Sequence[str]) -> str:
    by_name = {str(number): name for number, name in enumerate(names, 1)}
    by_name |= {name.strip().casefold(): name for name in names}
    if wanted.strip().casefold() not in by_name:
        raise PipedeckError(f"There is no sheet {wanted}.", suggest(wanted, names))
    return by_name[wanted.strip().casefold()]


def read_sheets(
    grids: Mapping[str, Grid], settings: ReaderSettings, notes: Sequence[str] = ()
) -> Iterator[RawRows]:
    """`notes` is any text that stands outside the grids."""
    names = [find_sheet(settings.sheet, list(grids))] if settings.sheet else list(grids)
    sheets = [sheet for name in names if (sheet := _sheet(name, grids[name][: settings.last_line], settings))]
    if not sheets:
        return
    chosen = _choose(sheets)
    layout = chosen.layout
    check_header(layout)
    others = [name for name in grids if name != chosen.name]
    elsewhere = [line for name in others for line in _notes(grids[name])]
    description = describe(layout, elsewhere=[*notes, *elsewhere])
    facts = {"sheet": chosen.name, "other_sheets": others} | layout.describe()
    for start in range(layout.first_line - 1, max(len(chosen.grid), layout.first_line), BATCH_ROWS):
        yield _batch(chosen, start, description, facts)


def _choose(sheets: Sequence[_Sheet]) -> _Sheet:
    """The largest table, where readings count tenfold. A sheet for each month or station leaves no choice."""
    chosen = max(sheets, key=lambda sheet: sheet.weight * (10 if sheet.has_readings else 1))
    twins = [s.name for s in sheets if s.weight and s.layout.header and s.layout.names == chosen.layout.names]
    rivals = [
        s.name for s in sheets if s.has_readings and chosen.has_readings and s.height * 2 > chosen.height
    ]
    for names, likeness in ((twins, "have the same columns"), (rivals, "each hold readings")):
        if len(names) > 1:
            raise PipedeckError(
                f"The sheets {listed(names)} {likeness}.",
                "Set `sheet`. To load several, give each a step of its own.",
            )
    return chosen


def _rows(grid: Grid) -> list[GridRow]:
    texts = ([_text(_value(cell)) for cell in cells] for cells in grid)
    return [GridRow(line, cells) for line, cells in enumerate(texts, 1) if any(cells)]


def _sheet(name: str, grid: Grid, settings: ReaderSettings) -> _Sheet | None:
    rows = _rows(grid[:_SAMPLE_ROWS])
    lacks_header = settings.header_line and not any(row.line == settings.header_line for row in rows)
    if lacks_header and not settings.sheet:
        return None
    if (layout := find_layout(rows, settings.header_line)) is None:
        return None
    weight = sum(row.weight * min(row.filled, 4) for row in rows if row.line >= layout.first_line)
    return _Sheet(name, grid, layout, weight * max(len(grid) / _SAMPLE_ROWS, 1))


def _notes(grid: Grid) -> Sequence[str]:
    """A sheet of settings speaks for the whole workbook. One with readings speaks only for itself."""
    rows = _rows(grid[:_NOTE_ROWS])
    is_data = sum(MOMENT in row.kinds for row in rows) * 2 > len(rows) > 2
    return () if is_data else notes_in_rows([row.cells for row in rows]).lines


def _batch(sheet: _Sheet, start: int, description: Description, facts: dict[str, Any]) -> RawRows:
    """Only the rows that may be no data are looked at one by one."""
    body, names = TableBody(sheet.layout), sheet.layout.names
    rows = sheet.grid[start : start + BATCH_ROWS]
    lines = pa.arange(start + 1, start + 1 + len(rows))
    columns = _columns(rows, len(sheet.grid[-1]))
    doubtful = lines.filter(body.doubtful(columns, lines))
    for line in doubtful.to_pylist():
        texts = [_text(_value(cell)) for cell in sheet.grid[line - 1]]
        body.add(line, texts, ", ".join(texts))
    if start + BATCH_ROWS >= len(sheet.grid):
        body.end()
    if len(body.lines) < len(doubtful):
        is_passed = pc.is_in(lines, pa.array(body.lines, pa.int64()))
        lines = lines.filter(pc.or_(is_passed, pc.invert(pc.is_in(lines, doubtful))))
        columns = _columns([sheet.grid[line - 1] for line in lines.to_pylist()], len(columns))
    data = pa.Table.from_arrays(columns[: len(names)], names)
    return RawRows(data, lines, description.hints, body.bad_lines, facts, description.labels)


def by_column(rows: Grid, width: int) -> list[list[Any]]:
    """Slices of one flat list, which take a seventh of the time of zip(*rows)."""
    cells = list(chain.from_iterable(rows))
    return [cells[column::width] for column in range(width)]


def _columns(rows: Grid, width: int) -> list[pa.Array]:
    return [_column(cells) for cells in by_column(rows, width)]


def _column(cells: list[Any]) -> pa.Array:
    """What `_value` makes of each cell, without a call for each where they are of one kind."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {float}:
        numbers = pa.array(cells, pa.float64())
        return numbers if are_whole(numbers).false_count else numbers.cast(pa.int64())
    if kinds == {str}:
        texts = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
        texts = pc.if_else(pc.equal(texts, ""), None, texts)
        return texts if texts.null_count < len(texts) else pa.nulls(len(texts))
    if kinds and kinds <= {date, datetime}:
        # Arrow spells times in a fifth of the time. A cell at midnight comes as a date.
        times = pa.array([cell if type(cell) is datetime else None for cell in cells], pa.timestamp("us"))
        days = pa.array([cell if type(cell) is date else None for cell in cells], pa.date32())
        return pc.coalesce(spell_times(times, zone=""), days.cast(pa.string()))
    if str in kinds and kinds & {date, datetime}:
        _refuse_swapped_dates(cells)
    return column_of(list(map(_value, cells)))


def _refuse_swapped_dates(cells: Sequence[Any]) -> None:
    """A spreadsheet that expects the other order swaps day and month where it can, and leaves the rest as text."""
    dates = [cell for cell in cells if isinstance(cell, date)]
    texts = [found for cell in cells if isinstance(cell, str) and (found := _TEXT_DATE.match(cell))]
    pairs = [sorted(map(int, found.groups())) for found in texts]
    if any(each.day > 12 for each in dates) or any(day <= 12 for _, day in pairs):
        return
    months = {month for month, _ in pairs}
    if sum(each.day in months for each in dates) > sum(each.month in months for each in dates):
        swapped = next(each for each in dates if each.day in months and each.month not in months)
        raise PipedeckError(
            f"The spreadsheet seems to have swapped day and month: it has {swapped.day} {swapped:%B %Y} as a date "
            f"and {texts[0].string} as text.",
            "Read the file that it was made from, or correct the column so that all its cells are dates.",
        )


def _value(cell: Any) -> Any:
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if type(cell) is str:
        return cell.strip() or None
    if isinstance(cell, date | time):
        return cell.isoformat()
    return getattr(cell, "value", cell)  # An error such as #DIV/0! has its text there.


def _text(value: Any) -> str:
    return "" if value is None else str(value)
