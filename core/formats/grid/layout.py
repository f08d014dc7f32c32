"""Finds the table among titles, notes and units, by the shape of the rows. Text files and sheets share it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile
from typing import Any

from core.errors import PipedeckError
from core.formats.grid.cells import EMPTY, MOMENT, NUMBER, TEXT, TIME_WORD, TYPED, is_unit
from core.formats.grid.headers import (
    are_alike,
    choose_header,
    looks_like_header,
    names_time,
    rival_header,
    skip_subheadings,
)
from core.formats.grid.rows import GridRow, Model
from core.formats.raw import unique_names

STATION_COLUMNS = ("station", "table_name")

_AMES_START = re.compile(r"(?P<lines>\d+)[ ,]+1001\b.{0,20}")


@dataclass(frozen=True)
class Layout:
    header: GridRow | None
    first_line: int
    width: int
    """How many cells a row of the table has."""
    model: Model
    above: Sequence[GridRow]
    """Every row before the first line, the header included."""
    next_table: int | None = None
    """The line at which another table starts."""
    rival: GridRow | None = None
    """A row that may be the header, if the one that was taken for it is a title."""

    @cached_property
    def names(self) -> list[str]:
        return _column_names(self.header, self.model.used)

    @cached_property
    def headings(self) -> set[tuple[str, ...]]:
        """The header and its unit lines, which come again where files were joined end to end."""
        start = self.header.line if self.header else self.first_line
        return {tuple(row.cells[: row.used]) for row in self.above if row.line >= start or self.station}

    @cached_property
    def station(self) -> list[str]:
        """The station and the table that a Campbell TOA5 file names."""
        return [self.above[0].cells[1], self.above[0].cells[7]] if _is_toa5(self.above) else []

    @property
    def is_ames(self) -> bool:
        """Whether it is a NASA Ames or ICARTT file with one independent variable."""
        return _ames_lines(self.above) is not None

    def describe(self) -> dict[str, Any]:
        facts = {"header_line": self.header and self.header.line, "first_data_line": self.first_line}
        return facts | dict(zip(STATION_COLUMNS, self.station, strict=False))


@lru_cache(256)
def _column_names(header: GridRow | None, used: int) -> list[str]:
    """Kept, since thousands of files may share one header."""
    written = header.names if header else []
    return unique_names([*written, *[""] * (used - len(written))])


def find_layout(rows: Sequence[GridRow], header_line: int | None = None) -> Layout | None:
    """`rows` are the first that are not blank. None means that there is no table yet."""
    if not rows:
        return None
    if header_line is None and _is_toa5(rows):
        return _toa5(rows)
    if header_line is None and (last := _ames_lines(rows)):
        return _ames(rows, last)
    if header_line is not None:
        return _under_line(rows, header_line)
    width, model = _dominant_shape(rows)
    if (log := _closing_log(rows)) and (MOMENT not in model.kinds or _is_list(rows, width, model, log)):
        width, model = _dominant_shape(log)
    if not model.typed:
        return _of_words(rows, width, model)
    tables = _tables(rows, width, model)
    chosen = max(tables, key=lambda table: (sum(row.weight for row in table), table[0].line))
    layout = _headed(rows, chosen, width, model)
    if later := [table for table in tables if table[0].line > chosen[0].line]:
        between = [row for row in rows if row.line > chosen[-1].line]
        layout = replace(layout, next_table=min(between[0].line, later[0][0].line))
    return _from_first_header(layout)


def _is_toa5(rows: Sequence[GridRow]) -> bool:
    return bool(rows) and rows[0].cells[0] == "TOA5" and len(rows[0].cells) >= 8


def _toa5(rows: Sequence[GridRow]) -> Layout | None:
    if len(rows) < 3:
        return None
    header = rows[1]
    return _starting(rows, header, header.line + 3, len(header.cells), Model(TEXT * header.used))


def _ames_lines(rows: Sequence[GridRow]) -> int | None:
    """How many lines come before the data, as the first line of a NASA Ames file says."""
    found = _AMES_START.fullmatch(" ".join(rows[0].cells).strip()) if rows else None
    is_sound = found and int(found["lines"]) >= 15 and any(TEXT in row.kinds for row in rows[1:5])
    return int(found["lines"]) if found and is_sound else None


def _ames(rows: Sequence[GridRow], last: int) -> Layout | None:
    """The last lines before the data may name the columns, and give their units."""
    if not (body := [row for row in rows if row.line > last]):
        return None
    width, model = _dominant_shape(body)
    if (
        miscounted := next((row for row in rows if row.line == last), None)
    ) and miscounted.kinds == model.kinds:
        last, body = last - 1, [miscounted, *body]
    header = choose_header([row for row in rows if last - 2 < row.line <= last], body, model)
    return _starting(rows, None if header in body else header, body[0].line, width, model)


def _of_words(rows: Sequence[GridRow], width: int, model: Model) -> Layout:
    """A table with no numbers or times, or no rows yet: the first full row names the columns."""
    header = max(
        rows[:50],
        key=lambda row: (len(row.cells) == width, not row.is_comment, min(row.filled, model.filled)),
    )
    is_log = any(map(TIME_WORD.search, header.cells))
    below = (row for row in rows if row.line > header.line)
    units = takewhile(lambda row: is_log and all(is_unit(cell) for cell in row.cells if cell), below)
    return _starting(rows, header, max(row.line for row in (header, *units)) + 1, width, model)


def _under_line(rows: Sequence[GridRow], header_line: int) -> Layout:
    header = next((row for row in rows if row.line == header_line), None)
    if header_line and header is None:
        raise PipedeckError(f"Line {header_line} is empty or past the end.", "Check `header_line`.")
    below = [row for row in rows if row.line > header_line]
    width, model = _dominant_shape(below or rows[-1:])
    first = skip_subheadings(below, model) if header else next(iter(below), None)
    return _starting(rows, header, first.line if first else rows[-1].line + 1, width, model)


def _starting(
    rows: Sequence[GridRow], header: GridRow | None, first_line: int, width: int, model: Model
) -> Layout:
    body = [row for row in rows if row.line >= first_line and len(row.cells) == width]
    model = Model(model.kinds.ljust(width)[:width], max((row.used for row in body), default=0))
    return Layout(header, first_line, width, model, [row for row in rows if row.line < first_line])


def _dominant_shape(rows: Sequence[GridRow]) -> tuple[int, Model]:
    """The width and the kinds of cell that carry the most data. Wide rows of readings outweigh a preamble."""
    widths: Counter[int] = Counter()
    for row in rows:
        widths[len(row.cells)] += 1 if row.is_comment else row.weight * min(row.filled, 8)
    for width in {len(row.cells) for row in rows if row.filled > 1 and not row.has_values}:
        widths[width] *= 2
    width = max(widths, key=lambda width: widths[width])
    shapes: Counter[str] = Counter()
    for row in rows:
        if len(row.cells) == width:
            shapes[row.kinds] += row.weight
    # Of shapes that weigh the same, the later is less likely to be a header.
    commonest, *others = sorted(shapes, key=lambda kinds: shapes[kinds])[::-1]
    model = Model(commonest)
    for kinds in others[:50]:
        model = model.completed_by(kinds)
    return width, model


def _is_reading(row: GridRow) -> bool:
    has_count = row.cells[0].isdecimal() and len(row.cells[0]) in (10, 12, 13, 14)  # Unix or compact time.
    return NUMBER in row.kinds[1:] if has_count else MOMENT in row.kinds and NUMBER in row.kinds


def _closing_log(rows: Sequence[GridRow]) -> Sequence[GridRow]:
    """Timed readings under their own header at the end. A log that has just begun is lighter than its preamble."""
    log = list(takewhile(_is_reading, reversed(rows)))
    above = rows[: len(rows) - len(log)][-3:]
    is_headed = log and any(
        row.used >= log[0].used and looks_like_header(row, Model(log[0].kinds)) for row in above
    )
    return log if is_headed else []


def _is_list(rows: Sequence[GridRow], width: int, model: Model, log: Sequence[GridRow]) -> bool:
    """Whether the dominant rows are a list above the log, such as instruments with their calibration dates."""
    listed = [row for row in rows if len(row.cells) == width and model.fits(row) and row not in log]
    has_clock = any(":" in cell for row in listed for cell in row.cells)
    return bool(listed) and model.kinds[0] != MOMENT and log[0].kinds[0] == MOMENT and not has_clock


def _tables(rows: Sequence[GridRow], width: int, model: Model) -> list[list[GridRow]]:
    """Runs of rows that fit. Only a new header ends a run, so a remark or a bad row cannot hide what is above."""
    tables: list[list[GridRow]] = []
    gap: list[GridRow] = []
    headers: list[GridRow] = []
    for row in rows:
        if not (model.fits(row) and model.spans(row, width)):
            gap.append(row)
            continue
        found = [other for other in gap if looks_like_header(other, model)]
        if not tables or (found and _starts_table(found, headers, _is_break(gap, tables[-1][-1]), model)):
            tables.append([])
            headers = found
        tables[-1].append(row)
        gap = []
    return tables or [[row for row in rows if len(row.cells) == width]]


def _is_break(gap: Sequence[GridRow], last: GridRow) -> bool:
    """Whether a blank line or a title comes after the last row of data."""
    return gap[-1].line > last.line + len(gap) or gap[0].filled == 1


def _starts_table(
    found: Sequence[GridRow], current: Sequence[GridRow], after_break: bool, model: Model
) -> bool:
    """Whether rows of words among the data are a new header, and not the same one again or a remark."""
    if any(row.cells == header.cells for row in found for header in current):
        return False
    known = {name for header in current for name in header.names}
    return any(
        names_time(row, model)
        or len(known.intersection(row.names)) > 1
        or (not row.is_comment and len(set(row.names)) > 1 and (after_break or not current))
        for row in found
    )


def _headed(rows: Sequence[GridRow], body: Sequence[GridRow], width: int, model: Model) -> Layout:
    first = body[0]
    earlier = [row for row in rows if row.line < first.line]
    above = list(takewhile(lambda row: not model.fits(row), reversed(earlier)))[::-1] or earlier
    header = choose_header(above, body, model)
    if header is None or header is first:
        data_line = first.line + 1 if header else first.line
        return _starting(rows, header, data_line, width, model)
    data = skip_subheadings([row for row in above if row.line > header.line], model) or first
    layout = _starting(rows, header, data.line, width, model)
    return replace(layout, rival=rival_header(header, rows, model))


def _from_first_header(layout: Layout) -> Layout:
    """A logger that changes its columns in mid-file writes a second header. The rows before it are data too."""
    if layout.header is None:
        return layout
    before = [row for row in layout.above if row.line < layout.header.line]
    headers = [row for row in before if are_alike(layout.header, row)]
    for header, following in pairwise([*headers, layout.header]):
        rows = [row for row in before if row.line < following.line]
        below = [row for row in rows if row.line > header.line]
        first = next((row for row in below[:4] if row.has_values), None)
        if first and len(first.cells) >= header.used and _has_readings(first):
            earlier = _under_line(rows, header.line)
            return replace(earlier, next_table=following.line)
    return layout


def _has_readings(row: GridRow) -> bool:
    return NUMBER in (row.kinds[1:] if row.used > 2 else row.kinds)  # Not just a line's number.


def check_header(layout: Layout) -> None:
    """Refuse a header that leaves doubt about which name belongs to which column."""
    header = layout.header
    if header and (rival := layout.rival):
        first, second = (f"line {row.line} ({', '.join(row.names)})" for row in (header, rival))
        raise PipedeckError(
            f"The columns could be named by {first} or by {second}.",
            f"Set `header_line` to {header.line} or {rival.line}.",
        )
    if header and len(header.cells) < layout.model.used:
        raise PipedeckError(
            f"Line {header.line} names {len(header.cells)} columns, but the rows have {layout.model.used} cells.",
            "Set `delimiter`, or `header_line` (0 if the table has no header). Decimal commas need quotes or "
            "another delimiter.",
        )


def typed_share(rows: Sequence[GridRow]) -> float:
    kinds = "".join(row.kinds for row in rows).replace(EMPTY, "")
    return sum(map(kinds.count, TYPED)) / max(len(kinds), 1)
