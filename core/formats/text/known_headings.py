"""The headings that a run has met. The files of one logger program share a header, which spares the search."""

from dataclasses import replace

from core.formats.grid.rows import GridRow
from core.formats.settings import ReaderSettings
from core.formats.text.dialect import grid_rows
from core.formats.text.heading import Heading, find_heading
from core.formats.text.lines import TextFile, split_lines

_LONGEST_FIRST_ROW = 16 * 1024
_SLACK = 1024
"""The bytes by which a preamble may be longer than the known ones."""


class KnownHeadings:
    def __init__(self, settings: ReaderSettings) -> None:
        self._settings = settings
        self._by_place: dict[int, dict[bytes, Heading]] = {}
        """By the number of lines above the header, and then by the header's line."""
        self._longest = 0

    def find(self, file: TextFile, data_start: int = 0) -> Heading | None:
        if heading := self._recognise(file):
            return heading
        heading = find_heading(file, self._settings, data_start)
        if heading and heading.header_text and heading.layout.header and not heading.layout.next_table:
            above = heading.layout.header.line - 1
            self._by_place.setdefault(above, {})[heading.lines[above]] = heading
            self._longest = max(self._longest, len(heading.text))
        return heading

    def _recognise(self, file: TextFile) -> Heading | None:
        lines = file.read(0, self._longest + _SLACK).splitlines(keepends=True)
        for above, by_header in self._by_place.items():
            known = by_header.get(lines[above]) if above < len(lines) else None
            if known and lines[above : len(known.lines)] == known.lines[above:]:
                heading = _under_preamble(known, lines[:above], file)
                if heading and _has_rows_next(heading, file):
                    return heading
        return None


def _under_preamble(known: Heading, preamble: list[bytes], file: TextFile) -> Heading | None:
    """None if the preamble has another form than the known one's."""
    if preamble == known.lines[: len(preamble)]:
        return known
    rows, above = _rows(b"".join(preamble), known, file), known.layout.above
    if [row.line for row in rows] != [row.line for row in above if row.line <= len(preamble)]:
        return None
    layout = replace(known.layout, above=[*rows, *above[len(rows) :]])
    if bool(layout.station) != bool(known.layout.station) or any(map(layout.model.fits, rows)):
        return None
    return Heading(known.delimiter, layout, b"".join(preamble + known.lines[len(preamble) :]), known)


def _has_rows_next(heading: Heading, file: TextFile) -> bool:
    """Whether no further line of units or names follows."""
    model, start = heading.layout.model, len(heading.text)
    if not model.typed:
        return True
    first = file.read(start, start + _LONGEST_FIRST_ROW).partition(b"\n")[0]
    return all(map(model.fits, _rows(first, heading, file)[:1]))


def _rows(text: bytes, heading: Heading, file: TextFile) -> list[GridRow]:
    return grid_rows(split_lines(file.utf8(text).decode()), heading.delimiter)
