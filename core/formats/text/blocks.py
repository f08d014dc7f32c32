"""Parses a block of delimited text. Arrow takes a regular block, and Python one with oddities."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from core.formats.grid.body import TableBody
from core.formats.grid.cells import is_footnote, is_totals
from core.formats.grid.layout import STATION_COLUMNS
from core.formats.raw import Hints, RawRows, may_hold
from core.formats.text import dialect
from core.formats.text.heading import Heading
from core.formats.text.lines import TextFile, count_lines, last_line_start, split_lines
from core.formats.text.shares import Share
from core.tables.arrays import contiguous, owners_of

_SMALL_BYTES = 256 * 1024
_PADDING = (b" ", b"\t", b"\xa0")
_SPACE_AND_QUOTE = re.compile(b' "')
"""Sought in under half the time of the same with a delimiter before it, which every cell would begin."""


class BlockParser:
    """`first` is the file's first heading, which holds for whatever a later one does not say."""

    def __init__(self, file: TextFile, heading: Heading, first: Heading, hints: Hints) -> None:
        self._file, self.hints = file, hints
        self._delimiter, self.layout = heading.delimiter, heading.layout
        self.labels = first.description.labels | heading.description.labels
        self.facts = {
            "encoding": None,
            "delimiter": dialect.describe(self._delimiter),
            **first.layout.describe(),
            **dict(zip(STATION_COLUMNS, self.layout.station, strict=False)),
        }
        self._heading, self._header = heading.text.removeprefix(codecs.BOM_UTF8), heading.header_text
        self.names_station = bool(self.layout.station)
        self.form = (self._delimiter, self.layout.width, *self.layout.names)
        """Blocks of one form can be parsed as one text."""

    def rows(self, block: bytes, first_line: int, is_last: bool) -> "tuple[RawRows | SmallBlock, int]":
        """The rows, and how many lines they take."""
        repeats_header = bool(self._header and self._header in block)
        if repeats_header:
            blank = re.sub(rb"[^\r\n]+", b"", self._heading)
            block = re.sub(rb"(?<![^\r\n])" + re.escape(self._heading), blank, block)
        text = self._file.utf8(block)
        self.facts["encoding"] = self._file.encoding or "ascii"
        if repeats_header or self.layout.next_table or not self._is_regular(text):
            return self._by_python(text, first_line, is_last), count_lines(text)
        if len(text) <= _SMALL_BYTES and text.count(b'"') % 2 == 0:
            count = count_lines(text)
            return SmallBlock(self, text, first_line, count, is_last), count
        return self.regular_rows(text, first_line, is_last)

    def regular_rows(self, text: bytes, first_line: int, is_last: bool) -> tuple[RawRows, int]:
        found = self.by_arrow(text, first_line)
        if found and not (is_last and _has_other_than_data(found[0].data[-1:])):
            return found
        return self._by_python(text, first_line, is_last), count_lines(text)

    def _is_regular(self, text: bytes) -> bool:
        if len(self._delimiter) > 1 or not text or (b"#" in text and (b"\n# " in text or text[:2] == b"# ")):
            return False
        if b'"' not in text:
            return True
        last_line = text[last_line_start(text, len(text) - 2) :]
        is_padded = _SPACE_AND_QUOTE.search(text) and self._delimiter.encode() + b' "' in text
        is_simple = last_line.count(b'"') % 2 == 0 and not is_padded
        return is_simple or dialect.is_strictly_quoted(text, self._delimiter)

    def by_arrow(self, text: bytes, first_line: int) -> tuple[RawRows, int] | None:
        """None if some row has to be reshaped, or if a stray quote may have swallowed lines."""
        misfits: dict[int, str] = {}
        table = _parse(text, self._delimiter, self.layout.width, misfits)
        names = self.layout.names
        may_span_lines = b'"' in text and (
            misfits or any(may_hold(each, b"\n", b"\r") for each in table.columns)
        )
        count = count_lines(text) if may_span_lines else table.num_rows + len(misfits)
        lines = pa.arange(first_line, first_line + count)
        if table.num_rows + len(misfits) != count:
            heights = _heights(table)
            if misfits or pc.sum(heights).as_py() != count:
                return None
            if not dialect.is_strictly_quoted(text, self._delimiter):
                return None
            lines = pc.subtract(pc.cumulative_sum(heights, first_line), heights)
        if any(column.null_count < len(column) for column in table.columns[len(names) :]):
            return None
        body = TableBody(self.layout)
        for number, line in misfits.items():
            body.add(first_line + number - 1, next(dialect.split_rows([line], self._delimiter))[1], line)
        if body.rows:
            return None
        if misfits:
            left_out = pa.array([first_line + number - 1 for number in misfits], pa.int64())
            lines = lines.filter(pc.invert(pc.is_in(lines, left_out)))
        columns = [_trimmed(column) for column in table.columns[: len(names)]]
        columns += [pa.nulls(table.num_rows, pa.string())] * (len(names) - len(columns))
        return _without_blank_rows(self._raw(columns, lines, body)), count

    def _by_python(self, text: bytes, first_line: int, is_last: bool) -> RawRows:
        lines, body = split_lines(text.decode()), TableBody(self.layout)
        header = self._file.utf8(self._header).decode()
        for index, cells in dialect.split_rows(lines, self._delimiter):
            if cells and len(cells) < self.layout.width:
                cells = dialect.aligned_cells(lines[index], header, self._delimiter) or cells
            body.add(first_line + index, cells, lines[index])
        if is_last:
            body.end()
        cells_by_column = zip(*body.rows, strict=True) if body.rows else [()] * len(self.layout.names)
        columns = [_emptied(pa.array(cells, pa.string())) for cells in cells_by_column]
        return self._raw(columns, pa.array(body.lines, pa.int64()), body)

    def _raw(self, columns: list[Any], lines: pa.Array, body: TableBody) -> RawRows:
        data = pa.Table.from_arrays(columns, self.layout.names)
        return RawRows(data, lines, self.hints, body.bad_lines, self.facts, self.labels)


class SmallBlock(NamedTuple):
    """A regular block that is not parsed yet. One call of Arrow costs as much as a hundred wide rows do."""

    parser: BlockParser
    text: bytes
    first_line: int
    line_count: int
    is_last: bool

    @property
    def names(self) -> list[str]:
        return self.parser.layout.names


def parsed(blocks: Sequence[RawRows | SmallBlock]) -> list[RawRows]:
    """The rows of each block."""
    return [share.alone() for share in shares_of(blocks)]


def shares_of(blocks: Sequence[RawRows | SmallBlock]) -> list[Share]:
    """The small blocks of one form are parsed in one call, and share its table."""
    shares = {at: Share.of(block) for at, block in enumerate(blocks) if isinstance(block, RawRows)}
    by_form: dict[object, dict[int, SmallBlock]] = {}
    for at, block in enumerate(blocks):
        if isinstance(block, SmallBlock):
            by_form.setdefault(block.parser.form, {})[at] = block
    for alike in by_form.values():
        shares.update(zip(alike, _parsed_together(list(alike.values())), strict=True))
    return [shares[at] for at in range(len(blocks))]


def _parsed_together(blocks: Sequence[SmallBlock]) -> list[Share]:
    if len(blocks) == 1:
        parser, text, first_line, _, is_last = blocks[0]
        return [Share.of(parser.regular_rows(text, first_line, is_last)[0])]
    ended = (block.text if block.text.endswith(b"\n") else block.text + b"\n" for block in blocks)
    found = blocks[0].parser.by_arrow(b"".join(ended), 0)
    if found and not found[0].bad_lines and (shares := _parted(found[0], blocks)):
        return shares
    half = len(blocks) // 2  # Halving finds the few blocks that need a look of their own.
    return _parsed_together(blocks[:half]) + _parsed_together(blocks[half:])


def _parted(rows: RawRows, blocks: Sequence[SmallBlock]) -> list[Share] | None:
    """None if a block may end in a total or a footnote."""
    starts = list(accumulate((block.line_count for block in blocks), initial=0))
    cuts = pc.search_sorted(rows.lines, pa.array(starts, pa.int64())).to_pylist()
    if _has_other_than_data(rows.data.take(pa.array([cut - 1 for cut in cuts if cut], pa.int64()))):
        return None
    shifts = pa.array(
        [block.first_line - start for block, start in zip(blocks, starts, strict=False)], pa.int64()
    )
    lines = pc.add(
        contiguous(rows.lines), shifts.take(owners_of([end - first for first, end in pairwise(cuts)]))
    )
    return [
        Share(
            rows.data, first, lines.slice(first, end - first), parser.hints, (), parser.facts, parser.labels
        )
        for (parser, *_), (first, end) in zip(blocks, pairwise(cuts), strict=True)
    ]


def _parse(text: bytes, delimiter: str, width: int, misfits: dict[int, str]) -> pa.Table:
    def set_aside(row: Any) -> str:
        misfits[row.number] = row.text
        return "skip"

    names = [str(column) for column in range(width)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(text),
        # Only without threads are rows numbered.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            quote_char='"' if b'"' in text else False,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _heights(table: pa.Table) -> pa.Array:
    """How many lines each row takes."""
    # Splitting is several times as fast as count_substring.
    parts = (pc.split_pattern(column, "\n") for column in table.columns if may_hold(column, b"\n"))
    breaks = (pc.subtract(pc.list_value_length(each), 1).fill_null(0) for each in parts)
    return contiguous(reduce(pc.add, breaks, pa.repeat(1, table.num_rows)))


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return _emptied(pc.utf8_trim_whitespace(column)) if may_hold(column, *_PADDING) else column


def _emptied(column: Any) -> Any:
    is_empty = pc.equal(column, "")
    return pc.if_else(is_empty, None, column) if pc.any(is_empty).as_py() else column


def _without_blank_rows(rows: RawRows) -> RawRows:
    if not all(column.null_count for column in rows.data.columns):
        return rows
    filled = reduce(pc.or_, map(pc.is_valid, rows.data.columns))
    return replace(rows, data=rows.data.filter(filled), lines=rows.lines.filter(filled))


def _has_other_than_data(last_rows: pa.Table) -> bool:
    rows = zip(*(column.to_pylist() for column in last_rows.columns), strict=True)
    return any(is_totals(cells) or is_footnote(cells) for cells in rows)
