"""Finds the headers further down a text file, where files were joined or a logger's program changed."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile

from core.formats.grid.cells import MOMENT, NUMBER, TIME_WORD, TYPED
from core.formats.grid.headers import are_alike
from core.formats.grid.layout import find_layout
from core.formats.grid.rows import GridRow
from core.formats.text.dialect import grid_rows
from core.formats.text.heading import Heading
from core.formats.text.lines import Offset, TextFile, count_lines, last_line_start, split_lines

_SAMPLE_LINES = 30
_MOST_SUBHEADINGS = 10
_SLACK = 1024
"""The bytes by which a later preamble may be longer than twice the first."""


@dataclass(frozen=True)
class Section:
    """The rows under one heading."""

    heading: Heading
    start: Offset
    """Where its preamble starts."""
    header: Offset | None = None
    """Where its header line starts. None for the file's first."""
    has_rows: bool = True

    @property
    def data_start(self) -> Offset:
        text = self.heading.text
        return Offset(self.start.offset + len(text), self.start.lines + count_lines(text), self.header)


class Sections:
    """A later header is known by starting as the first does, up to the name of the time."""

    def __init__(self, file: TextFile, first: Heading) -> None:
        self._file, self._first = file, first
        self._header = first.layout.header
        self._pattern = _header_start(first.header_text)

    def at(self, place: Offset, end: int) -> Section:
        """The section in which reading stopped at this place."""
        found = self._under(place.header, end) if place.header else None
        return found or Section(self._first, Offset())

    def within(self, block: bytes, start: Offset, end: int, current: Section) -> Iterator[Section]:
        """The sections whose headers are in the block. A heading that merely comes again starts none."""
        if not self._pattern:
            return
        counted, lines = 0, start.lines
        for found in self._pattern.finditer(block):
            at = counted + last_line_start(block[counted : found.start()])
            lines, counted = lines + count_lines(block[counted:at]), at
            header = Offset(start.offset + at, lines)
            if header.offset < current.data_start.offset or self._repeats(current, header):
                continue
            if section := self._under(header, end):
                yield (current := section)

    def _repeats(self, current: Section, header: Offset) -> bool:
        layout = current.heading.layout
        if not current.heading.text or layout.header is None or layout.next_table:
            return False
        lines = current.heading.text.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        above, below = b"".join(lines[: layout.header.line - 1]), b"".join(lines[layout.header.line - 1 :])
        is_same = self._file.read(header.offset, header.offset + len(below)) == below
        return is_same and self._preamble(header.offset) in (b"", above)

    def _under(self, header: Offset, end: int) -> Section | None:
        """None if the line is no header after all."""
        assert self._header
        sample = self._file.block(header.offset, end, (len(self._first.text) + _SLACK) * _MOST_SUBHEADINGS)
        lines = sample.splitlines(keepends=True)[:_SAMPLE_LINES]
        rows = self._rows(b"".join(lines))
        if not rows or rows[0].filled < 2 or rows[0].has_values:
            return None
        names, *below = rows
        if not (self._first.layout.station or are_alike(self._header, names)):
            ended = replace(self._first.layout, next_table=header.lines + 1)
            return Section(replace(self._first, layout=ended, text=b""), header, header)
        preamble = self._preamble(header.offset)
        above = count_lines(preamble)
        start = Offset(header.offset - len(preamble), header.lines - above)
        subheadings = list(takewhile(lambda row: not self._is_reading(row), below))
        readings = list(takewhile(self._is_reading, below[len(subheadings) :]))
        if not readings:
            is_last = header.offset + len(sample) >= end and len(below) < _MOST_SUBHEADINGS
            return Section(self._first, start, header, has_rows=False) if is_last else None
        if any(are_alike(names, row) for row in subheadings):
            return None
        text = preamble + b"".join(lines[: readings[-1].line])
        is_toa5 = preamble.lstrip(b'"').startswith(b"TOA5")
        if (layout := find_layout(self._rows(text), None if is_toa5 else above + 1)) is None:
            return None
        heading = b"".join(text.splitlines(keepends=True)[: layout.first_line - 1])
        return Section(Heading(self._first.delimiter, layout, heading), start, header)

    def _preamble(self, header: int) -> bytes:
        """The lines between the last reading and a header: comments, and as many others as the first header has."""
        assert self._header
        floor = len(self._first.text)
        start = max(header - 2 * floor - _SLACK, floor)
        lines = self._file.read(start, header).splitlines(keepends=True)
        if start > floor:
            del lines[:1]
        taken: list[bytes] = []
        for line in reversed(lines):
            rows = self._rows(line)
            is_beyond = len(taken) >= self._header.line - 1
            if any(self._is_reading(row) or (is_beyond and not row.is_comment) for row in rows):
                break
            taken.append(line)
        return b"".join(reversed(taken))

    def _rows(self, text: bytes) -> list[GridRow]:
        return grid_rows(split_lines(self._file.utf8(text).decode()), self._first.delimiter)

    def _is_reading(self, row: GridRow) -> bool:
        layout = self._first.layout
        is_timed = row.kinds[0] in TYPED or (MOMENT in row.kinds and NUMBER in row.kinds)
        fits = len(row.cells) == layout.width and layout.model.fits(row)
        return row.filled > 1 and not row.is_comment and (is_timed or fits)


@lru_cache(256)
def _header_start(header: bytes) -> re.Pattern[bytes] | None:
    line = header.lstrip(b'"')
    words = re.finditer(rb"[A-Za-z]+", line)
    time = next((word for word in words if TIME_WORD.search(word[0].decode())), None)
    if time is None:
        return None
    start = re.escape(line[: time.end()])
    # A pattern that begins with plain text is searched far faster, so the line's start is checked after it.
    return re.compile(start + rb'(?<![^\r\n"\xbf]' + start + rb")")
