"""Splits lines into cells, and finds the delimiter under which a text makes the most sense as a table."""

import csv
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.content import LONGEST_LINE
from core.formats.grid.layout import Layout, find_layout, typed_share
from core.formats.grid.rows import GridRow
from core.formats.settings import SPACES

MARKS = (",", ";", "\t", "|")
ONE_COLUMN = "\x1f"
_TIMES_WHOLE, _WIDE_GAPS = "spaces, but not within a time", "two or more spaces"
_CLOCKS_WHOLE = "spaces, but not before AM or PM"
_WORDS = {
    SPACES: re.compile(r'"[^"]*"(?!\S)|\S+'),
    _TIMES_WHOLE: re.compile(r'"[^"]*"(?!\S)|\d+[-/.]\w+[-/.]\d+ \d\d?:\S+(?: [AP]M\b)?|\S+'),
    _CLOCKS_WHOLE: re.compile(r'"[^"]*"(?!\S)|\d\d?:\S+ [AaPp][Mm]\b|\S+'),
    _WIDE_GAPS: re.compile(r'"[^"]*"(?!\S)|\S+(?: \S+)*'),
}
_EXCEL_NOTE = re.compile(r'"?sep=(.)"?\s*$', re.I)

csv.field_size_limit(LONGEST_LINE)


def split_rows(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str] | None]]:
    """Each row's index among the lines, and its cells. None stands for a quote that is never closed."""
    if words := _WORDS.get(delimiter):
        for index, line in enumerate(lines):
            plain = delimiter == SPACES and '"' not in line
            yield index, line.split() if plain else [word.strip('"') for word in words.findall(line)]
        return
    index = 0
    while index < len(lines):
        line = lines[index]
        found, taken = _quoted_row(lines, index, delimiter) if '"' in line else (line.split(delimiter), 1)
        yield index, found and [cell.strip() for cell in found]
        index += taken


def aligned_cells(line: str, header: str, delimiter: str) -> list[str] | None:
    """The cells of a line with blanks among its columns, if each word stands under just one name.

    A line that lacks its last cell may have been cut short, so it has none.
    """
    if (words := _WORDS.get(delimiter)) is None or "\t" in line + header:
        return None
    names = [name.span() for name in words.finditer(header)]
    cells = [""] * len(names)
    for word in words.finditer(line):
        above = [at for at, (start, end) in enumerate(names) if start < word.end() and word.start() < end]
        if len(above) != 1 or cells[above[0]]:
            return None
        cells[above[0]] = word[0].strip('"')
    return cells if cells and cells[0] and cells[-1] else None


def _quoted_row(lines: Sequence[str], index: int, delimiter: str) -> tuple[list[str] | None, int]:
    """A row with a stray quote costs only its own line: the lines that it would swallow are read afresh."""
    following = (lines[at] for at in range(index, len(lines)))
    reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        if lines[index].count('"') % 2:
            return None, 1
        return next(csv.reader([lines[index]], delimiter=delimiter, skipinitialspace=True)), 1


def is_strictly_quoted(text: bytes, delimiter: str) -> bool:
    """Whether every quote opens a cell, closes one or is doubled within one. All parsers agree on such a text."""
    ends = rf"\x{ord(delimiter):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{ends}]*)'
    return bool(pc.match_substring_regex(pa.scalar(text), rf"^{cell}(?:[{ends}]{cell})*$").as_py())


def find_dialect(
    lines: Sequence[str], delimiter: str | None, header_line: int | None
) -> tuple[str, Layout | None]:
    if delimiter is None and lines and (note := _EXCEL_NOTE.match(lines[0])):
        delimiter = note[1]
    if delimiter is None and lines and lines[0].startswith(('"TOA5",', "TOA5,")):
        delimiter = ","
    if delimiter and delimiter != SPACES:
        return delimiter, find_layout(grid_rows(lines, delimiter), header_line)
    text = "".join(lines)
    marks = [] if delimiter else [mark for mark in MARKS if mark in text]
    trials = [_trial(lines, mark, header_line) for mark in marks]
    if max((score for score, *_ in trials), default=0) < len(text.replace(" ", "")):
        if delimiter or " " in text:
            trials += [_trial(lines, spacing, header_line) for spacing in _WORDS]
        if not delimiter:
            trials.append(_trial(lines, ONE_COLUMN, header_line))
    _, delimiter, layout = max(trials, key=lambda trial: trial[0], default=(0, ",", None))
    return delimiter, layout


def grid_rows(lines: Sequence[str], delimiter: str) -> list[GridRow]:
    rows = []
    for index, found in split_rows(lines, delimiter):
        cells = [lines[index]] if found is None else found
        if any(cells) and not (_EXCEL_NOTE.match(lines[index]) or cells[0].startswith("```")):
            has_comment_mark = cells[0] == "#" and delimiter in _WORDS and any(cells[1:])
            rows.append(GridRow(index + 1, cells[1:] if has_comment_mark else cells))
    return rows


def _trial(lines: Sequence[str], delimiter: str, header_line: int | None) -> tuple[float, str, Layout | None]:
    """The score is the text that the table takes in, weighed by how clean its cells are."""
    rows = grid_rows(lines, delimiter)
    layout = find_layout(rows, header_line)
    if layout is None or (layout.width == 1 and delimiter != ONE_COLUMN):
        return 0, delimiter, layout
    header = layout.header
    body = [row for row in rows if row.line >= layout.first_line and len(row.cells) == layout.width]
    named = (
        header is not None
        and layout.model.used <= len(header.cells)
        and (delimiter in MARKS or header.used <= layout.width)
    )
    typed = typed_share(body)
    if delimiter in _WORDS and typed < (0.2 if named else 0.6):
        return 0, delimiter, layout
    table = [header, *body] if header and named else body
    explains_all = named and typed >= 0.5 and delimiter in MARKS and body[-1] is rows[-1]
    explained = rows if explains_all else table
    size = sum(len(",".join(row.cells).replace(" ", "")) + 1 for row in explained)
    base = 0.1 if delimiter == ONE_COLUMN else 0.5
    if delimiter == ONE_COLUMN and header and any(mark in header.cells[0] for mark in MARKS):
        typed = 0  # 1,2 is two cells, not a decimal, under a header with commas.
    score = size * (base + typed) * (2 if named else 1)
    if _has_other_delimiter(body if delimiter in _WORDS else table, delimiter):
        score /= 5
    return score, delimiter, layout


def _has_other_delimiter(rows: Sequence[GridRow], delimiter: str) -> bool:
    """Whether another delimiter is left in the cells of nearly every row."""
    texts = ["".join(row.cells) for row in rows[:50]]
    others = (mark for mark in MARKS[1:] if mark != delimiter)
    return any(sum(mark in text for text in texts) > 0.9 * len(texts) for mark in others)


def describe(delimiter: str) -> str | None:
    return {ONE_COLUMN: None, "\t": "tab"}.get(delimiter, delimiter)
