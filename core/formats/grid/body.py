"""Sorts the rows under a header into data, lines to pass over and bad lines. Text files and sheets share it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.grid.cells import is_footnote, is_totals
from core.formats.grid.layout import Layout
from core.formats.grid.rows import used_width
from core.formats.raw import BadLine

_COMMENTS = ("#", "//", "```")


@dataclass
class TableBody:
    layout: Layout
    lines: list[int] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    bad_lines: list[BadLine] = field(default_factory=list)

    def add(self, line: int, cells: list[str] | None, text: str) -> None:
        if cells is not None and self._is_filler(cells):
            return
        if fault := self._fault(line, cells):
            self.bad_lines.append(BadLine(line, text.rstrip("\r\n"), fault))
        elif cells is not None:
            width = len(self.layout.names)
            self.lines.append(line)
            self.rows.append(cells[:width] + [""] * (width - len(cells)))

    def doubtful(self, columns: Sequence[pa.Array], lines: pa.Array) -> pa.Array:
        """Which rows of a sheet `add` and `end` must see. All the others are data."""
        width, first = len(self.layout.names), columns[0].cast(pa.string()).fill_null("")
        heading_starts = pa.array([heading[0] for heading in self.layout.headings if heading], pa.string())
        signs = [
            reduce(pc.and_, (column.is_null() for column in columns[1:width] or columns[:1])),
            *(column.is_valid() for column in columns[width:]),
            *(pc.starts_with(first, mark) for mark in _COMMENTS),
            pc.is_in(first, heading_starts),
        ]
        if self.layout.next_table:
            signs.append(pc.greater_equal(lines, self.layout.next_table))
        is_doubtful = reduce(pc.or_, signs)
        last_plain = pc.max(lines.filter(pc.invert(is_doubtful)))  # It may be a row of totals.
        return pc.or_(is_doubtful, pc.equal(lines, last_plain).fill_null(False))

    def end(self) -> None:
        """At the end of the file, set footnotes aside, and a row of totals: as data it would double every sum."""
        while self.rows and self.layout.model.is_strict and is_footnote(self.rows[-1]):
            self.bad_lines.append(
                BadLine(self.lines.pop(), self.rows.pop()[0], "it is a note under the table")
            )
        if self.rows and is_totals(self.rows[-1]):
            self.bad_lines.append(
                BadLine(self.lines.pop(), ", ".join(self.rows.pop()), "it is a row of totals")
            )

    def _is_filler(self, cells: Sequence[str]) -> bool:
        used = used_width(cells)
        if not used or tuple(cells[:used]) in self.layout.headings:
            return True
        # A row of data may start with # too, as an order number or a colour does.
        is_marked = cells[0].startswith(_COMMENTS) and (len(cells) != self.layout.width or cells[0] == "#")
        is_misfit = used < len(self.layout.names) or 0 in self.layout.model.typed
        return is_marked or (cells[0].startswith("# ") and is_misfit)

    def _fault(self, line: int, cells: Sequence[str] | None) -> str | None:
        layout, width = self.layout, len(self.layout.names)
        if layout.next_table and line >= layout.next_table:
            return (
                f"another table starts on line {layout.next_table}; `header_line` or `last_line` chooses one"
            )
        if cells is None:
            return "a quote is never closed"
        if len(cells) < min(layout.width, width) or used_width(cells) > width:
            return f"it has {len(cells)} {'cell' if len(cells) == 1 else 'cells'}, and the table has {width} columns"
        return None
