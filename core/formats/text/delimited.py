"""Reads delimited text block by block, each row under the heading above it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from core.formats.content import MB
from core.formats.raw import NamesFrom, RawRows
from core.formats.settings import ReaderSettings
from core.formats.text import dialect
from core.formats.text.blocks import BlockParser, SmallBlock, parsed
from core.formats.text.heading import Heading
from core.formats.text.last_line import Cut, judge_cell
from core.formats.text.lines import Offset, TextFile, count_lines
from core.formats.text.sections import Sections

_COMPARED_LINES = 100
_COORDINATE = re.compile(r"-?\d{1,3}\.\d{4,}")


class DelimitedText:
    def __init__(self, file: TextFile, heading: Heading, settings: ReaderSettings, was_emptied: bool) -> None:
        self._file, self._last_line = file, settings.last_line
        self._first, self._delimiter, self._layout = heading, heading.delimiter, heading.layout
        self._sections = Sections(file, heading)
        self._is_header_set = settings.header_line is not None
        self.start = Offset(len(heading.text), len(heading.lines))
        self._names_from = NamesFrom.HEADER if self._layout.header else None
        if was_emptied and not heading.text and not self._is_header_set:
            self._names_from = NamesFrom.LOST_HEADER

    def read(self, start: Offset, end: int) -> Iterator[tuple[RawRows | SmallBlock, Offset]]:
        """Give the rows from `start` to the offset `end`, each batch with the offset after it."""
        start = max(start, self.start)
        section = self._sections.at(start, end)
        parser = self._parser(section.heading)
        while block := self._file.block(start.offset, end):
            is_last = start.offset + len(block) >= end
            block = block if is_last else _outside_quotes(block)
            is_cut = False
            if self._last_line and start.lines + count_lines(block) >= self._last_line:
                block = b"".join(block.splitlines(keepends=True)[: max(self._last_line - start.lines, 0)])
                is_cut = True
            base = start.offset
            for following in self._sections.within(block, start, end, section):
                if following.start > start:
                    above = block[start.offset - base : following.start.offset - base]
                    rows, _ = parser.rows(above, start.lines + 1, True)
                    yield rows, replace(following.start, header=section.header)
                if not following.has_rows:
                    return  # Its units may be still to come.
                section, start, parser = following, following.data_start, self._parser(following.heading)
            rest = block[start.offset - base :]
            rows, count = parser.rows(rest, start.lines + 1, is_last or is_cut)
            start = Offset(end if is_cut else start.offset + len(rest), start.lines + count, section.header)
            yield rows, start

    def columns(self) -> RawRows:
        return parsed([self._parser(self._first).rows(b"", 1, False)[0]])[0]

    def judge_last_line(self, line: bytes) -> Cut:
        """Whether a last line with no line end lacks something that the lines above it have."""
        lines = [*self._file.lines_above_last(self.start.offset, _COMPARED_LINES), line]
        *above, cells = (
            next(dialect.split_rows([each.decode("latin-1")], self._delimiter))[1] for each in lines
        )
        if above and above[-1] is None:
            return Cut.NO  # The line ends a quoted cell that has line breaks.
        width = min(self._layout.width, len(above[-1] or [])) if above else 0
        if self.start.offset + len(line) == self._file.size:
            width = self._layout.width  # The only row has the header to compare with.
        if cells is None or len(cells) < width:
            return Cut.MISSHAPEN
        if not cells or line.endswith((b'"', b"\x1a")):
            return Cut.NO
        return judge_cell(
            cells[-1].strip(), [row[-1].strip() for row in above if row and len(row) == len(cells)]
        )

    @property
    def _usual_decimal(self) -> str | None:
        """A number such as 52.1320 in the preamble says more than the delimiter does."""
        if any(map(_COORDINATE.fullmatch, self._first.description.labels.values())):
            return "."
        return {",": ".", ";": ","}.get(self._delimiter)

    def _parser(self, heading: Heading) -> BlockParser:
        first, own = self._first.description.hints, heading.description.hints
        hints = replace(
            own,
            decimal=self._usual_decimal,
            zone=own.zone or first.zone,
            start=own.start or first.start,
            missing=own.missing or first.missing,
            names_from=self._names_from,
            namesakes=None if self._is_header_set else _namesakes(heading),
        )
        return BlockParser(self._file, heading, self._first, hints)


def _namesakes(heading: Heading) -> dict[str, int]:
    layout = heading.layout
    if heading.description.hints.titles:
        return {}
    if layout.header is None:
        return dict.fromkeys(layout.names, layout.width)
    if layout.names == layout.header.names:
        return {}
    counts = Counter(filter(None, layout.header.names))
    columns = zip(layout.names, layout.header.names, strict=False)
    return {name: counts[written] for name, written in columns if counts[written] > 1}


def _outside_quotes(block: bytes) -> bytes:
    """Cut a block so that it does not end within a quoted cell that has line breaks."""
    if b'"' not in block or block.count(b'"') % 2 == 0:
        return block
    cut = len(block)
    for line in reversed(block[-MB:].splitlines(keepends=True)[1:]):
        cut -= len(line)
        if line.count(b'"') % 2:
            return block[:cut]
    return block
