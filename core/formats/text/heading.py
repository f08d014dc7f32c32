"""Finds where the table starts in delimited text, from a sample of its first lines."""

import codecs
from dataclasses import dataclass
from functools import cached_property

from core.errors import PipedeckError
from core.formats.content import LONGEST_LINE, MB
from core.formats.grid.cells import MOMENT
from core.formats.grid.description import Description, describe, station_labels
from core.formats.grid.layout import Layout, check_header
from core.formats.settings import ReaderSettings
from core.formats.text import dialect
from core.formats.text.lines import TextFile, count_lines, split_lines

# A table that starts within the first sample needs no look at the second, which allows a long preamble.
_SAMPLES = ((64 * 1024, 200), (MB // 2, 3000))
_FEW_ROWS, _FEW_ROWS_BYTES = 10, 32 * 1024
_END_BYTES = 64 * 1024
_PREAMBLE_LINE_BYTES = 1000


@dataclass(frozen=True)
class Heading:
    """All that precedes a file's data, and what it says."""

    delimiter: str
    layout: Layout
    text: bytes
    like: "Heading | None" = None
    """An earlier file's heading, which differs from this one only in its preamble."""

    @cached_property
    def description(self) -> Description:
        if self.like and self.layout.station:
            return Description(self.like.description.hints, station_labels(self.layout))
        return describe(self.layout, " " if len(self.delimiter) > 1 else "\t")

    @cached_property
    def lines(self) -> list[bytes]:
        return self.text.splitlines(keepends=True)

    @cached_property
    def header_text(self) -> bytes:
        """The header's line, without a byte-order mark or its end."""
        if not (self.text and self.layout.header):
            return b""
        return self.lines[self.layout.header.line - 1].removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")


def find_heading(file: TextFile, settings: ReaderSettings, data_start: int = 0) -> Heading | None:
    """`data_start` is where the rows began when the file was last read. If they still do, a few rows suffice."""
    if data_start:
        sample = file.block(0, file.size, data_start + _FEW_ROWS_BYTES).splitlines(keepends=True)
        count = count_lines(file.read(0, data_start)) + _FEW_ROWS
        if len(sample) > count and not settings.last_line:
            lines = split_lines(file.utf8(b"".join(sample[:count])).decode())
            delimiter, layout = dialect.find_dialect(lines, settings.delimiter, settings.header_line)
            text = b"".join(sample[: layout.first_line - 1]) if layout else b""
            if layout and len(text) == data_start and _is_whole(layout):
                return Heading(delimiter, layout, text)
    return _search(file, settings)


def _is_whole(layout: Layout) -> bool:
    """Whether more rows could add nothing to the layout, as the header names every column."""
    return layout.header is not None and layout.header.used == layout.width and not layout.rival


def _search(file: TextFile, settings: ReaderSettings) -> Heading | None:
    for size, count in _SAMPLES:
        block = file.block(
            0, file.size, min(size + (settings.header_line or 0) * _PREAMBLE_LINE_BYTES, LONGEST_LINE)
        )
        raw_lines = block.splitlines(keepends=True)[: count + (settings.header_line or 0)][
            : settings.last_line
        ]
        lines = split_lines(
            file.utf8(b"".join(raw_lines[:-1] if _ends_early(raw_lines) else raw_lines)).decode()
        )
        delimiter, layout = dialect.find_dialect(lines, settings.delimiter, settings.header_line)
        if sum(map(len, raw_lines)) == file.size or (layout and _is_plain(layout, lines, delimiter)):
            break
    else:
        if settings.header_line is None and not settings.last_line:
            _refuse_long_preamble(file, layout)
    if layout is None:
        return None
    check_header(layout)
    return Heading(delimiter, layout, b"".join(raw_lines[: layout.first_line - 1]))


def _ends_early(lines: list[bytes]) -> bool:
    """Whether the last line stops within a character or a quote, or lacks cells, as while it is written."""
    if len(lines) < 2 or lines[-1].endswith((b"\n", b"\r")):
        return False
    above, last = lines[-2:]
    lacks_cells = any(last.count(mark.encode()) < above.count(mark.encode()) for mark in dialect.MARKS)
    return lacks_cells or last[-1] >= 0x80 or last.count(b'"') % 2 > above.count(b'"') % 2


def _is_plain(layout: Layout, lines: list[str], delimiter: str) -> bool:
    """Whether the table is surely the data.

    Two columns with no time may be the names and values of a preamble. A table that ends within the sample may
    be a summary above the readings.
    """
    if layout.station:
        return True
    is_data = layout.model.is_strict and (layout.width > 2 or MOMENT in layout.model.kinds)
    widths = [len(cells or ()) for _, cells in dialect.split_rows(lines[-5:], delimiter)]
    return is_data and layout.first_line < len(lines) / 2 and not layout.next_table and layout.width in widths


def _refuse_long_preamble(file: TextFile, layout: Layout | None) -> None:
    """If the file ends in readings that are unlike its start, the table begins beyond the sample."""
    end = split_lines(file.read(max(file.size - _END_BYTES, 0), file.size).decode("latin-1"))[1:][-50:]
    _, last = dialect.find_dialect(end, None, None)
    has_readings = last and last.model.is_strict and last.first_line < len(end) / 2
    if last and has_readings and (not layout or (last.width != layout.width and not layout.model.is_strict)):
        size, count = _SAMPLES[-1]
        raise PipedeckError(
            f"The table does not start within the first {count:,} lines or {size // 1024} KB.",
            "Set `header_line` to the line that names its columns.",
        )
