"""Parses a block of delimited text. Arrow takes a regular block, and Python one with oddities."""

import codecs
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from core.formats.grid.body import TableBody
from core.formats.grid.cells import is_footnote, is_totals
from core.formats.grid.layout import STATION_COLUMNS
from core.formats.raw import Hints, RawRows, contiguous, may_hold
from core.formats.text import dialect
from core.formats.text.heading import Heading
from core.formats.text.lines import TextFile, count_lines, last_line_start, split_lines

_PADDING = (b" ", b"\t", b"\xa0")


class BlockParser:
    """`first` is the file's first heading, which holds for whatever a later one does not say."""

    def __init__(self, file: TextFile, heading: Heading, first: Heading, hints: Hints) -> None:
        self._file, self._hints = file, hints
        self._delimiter, self._layout = heading.delimiter, heading.layout
        self._labels = first.description.labels | heading.description.labels
        self._facts = first.layout.describe() | dict(zip(STATION_COLUMNS, self._layout.station, strict=False))
        self._heading, self._header = heading.text.removeprefix(codecs.BOM_UTF8), b""
        if self._heading and (header := self._layout.header):
            self._header = self._heading.splitlines()[header.line - 1]

    def rows(self, block: bytes, first_line: int, is_last: bool) -> tuple[RawRows, int]:
        """The rows, and how many lines they take."""
        repeats_header = bool(self._header and self._header in block)
        if repeats_header:
            blank = re.sub(rb"[^\r\n]+", b"", self._heading)
            block = re.sub(rb"(?<![^\r\n])" + re.escape(self._heading), blank, block)
        text = self._file.utf8(block)
        is_strict = cache(partial(dialect.is_strictly_quoted, text, self._delimiter))
        is_odd = repeats_header or self._layout.next_table or not self._is_regular(text, is_strict)
        found = None if is_odd else self._by_arrow(text, first_line, is_strict)
        if found and not (is_last and _ends_in_other_than_data(found[0].data)):
            return found
        return self._by_python(text, first_line, is_last), count_lines(text)

    def _is_regular(self, text: bytes, is_strict: Callable[[], bool]) -> bool:
        if len(self._delimiter) > 1 or not text or (b"#" in text and (b"\n# " in text or text[:2] == b"# ")):
            return False
        if b'"' not in text:
            return True
        last_line = text[last_line_start(text, len(text) - 2) :]
        is_simple = last_line.count(b'"') % 2 == 0 and self._delimiter.encode() + b' "' not in text
        return is_simple or is_strict()

    def _by_arrow(
        self, text: bytes, first_line: int, is_strict: Callable[[], bool]
    ) -> tuple[RawRows, int] | None:
        """None if some row has to be reshaped, or if a stray quote may have swallowed lines."""
        misfits: dict[int, str] = {}
        table = _parse(text, self._delimiter, self._layout.width, misfits)
        names = self._layout.names
        count = count_lines(text) if b'"' in text else table.num_rows + len(misfits)
        lines = pa.arange(first_line, first_line + count)
        if table.num_rows + len(misfits) != count:
            heights = _heights(table)
            if misfits or pc.sum(heights).as_py() != count or not is_strict():
                return None
            lines = pc.subtract(pc.cumulative_sum(heights, first_line), heights)
        if any(column.null_count < len(column) for column in table.columns[len(names) :]):
            return None
        body = TableBody(self._layout)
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
        lines, body = split_lines(text.decode()), TableBody(self._layout)
        for index, cells in dialect.split_rows(lines, self._delimiter):
            body.add(first_line + index, cells, lines[index])
        if is_last:
            body.end()
        cells_by_column = zip(*body.rows, strict=True) if body.rows else [()] * len(self._layout.names)
        columns = [_emptied(pa.array(cells, pa.string())) for cells in cells_by_column]
        return self._raw(columns, pa.array(body.lines, pa.int64()), body)

    def _raw(self, columns: list[Any], lines: pa.Array, body: TableBody) -> RawRows:
        facts = {"encoding": self._file.encoding or "ascii", "delimiter": dialect.describe(self._delimiter)}
        data = pa.Table.from_arrays(columns, self._layout.names)
        return RawRows(data, lines, self._hints, body.bad_lines, facts | self._facts, self._labels)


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
    filled = pc.is_valid(rows.data[0])
    for column in rows.data.columns[1:]:
        filled = pc.or_(filled, pc.is_valid(column))
    return replace(rows, data=rows.data.filter(filled), lines=rows.lines.filter(filled))


def _ends_in_other_than_data(data: pa.Table) -> bool:
    last = [column[-1].as_py() for column in data.columns] if data.num_rows else []
    return is_totals(last) or is_footnote(last)
