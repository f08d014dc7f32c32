"""CSV in UTF-8, with commas. Stored, every cell is text, and an empty one is missing."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from core.formats.raw import may_hold
from core.steps.targets.write_files.file_format import BATCH_ROWS, FileFormat, write_lines
from core.tables.spelling import as_text, is_moment, is_number

FORMULA = r"^(?:[\t\r]|[\s\x00-\x1f]*[=+\-@＝＋－＠])"
SIGNED_NUMBER = r"^-\d+(?:\.\d+)?$"
BLOCK_BYTES = 8 * 2**20
"""A row must fit in one, and Arrow reads 32 ahead."""


class CsvFile(FileFormat):
    suffix = "csv"

    def __init__(self, *, exact: bool) -> None:
        self._exact = exact

    def encode(self, rows: pa.Table) -> pa.Table:
        names = self._cells(pa.chunked_array([rows.column_names])).fill_null("")
        return pa.table([self._cells(values) for values in rows.columns], names.to_pylist())

    def _cells(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        text = as_text(values)
        if is_number(values.type) or is_moment(values.type):
            return text
        if not self._exact and pc.any(formula := pc.match_substring_regex(text, FORMULA)).as_py():
            formula = pc.and_not(formula, pc.match_substring_regex(text, SIGNED_NUMBER))
            text = pc.if_else(formula, pc.binary_replace_slice(text, 0, 0, "'"), text)
        empty = pc.equal(text, "")
        return pc.if_else(empty, None, text) if pc.any(empty).as_py() else text

    def parse(self, path: Path) -> Iterator[pa.Table]:
        reading = csv.ReadOptions(block_size=BLOCK_BYTES), csv.ParseOptions(newlines_in_values=True)
        cells = csv.ConvertOptions(
            default_column_type=pa.string(), null_values=[""], strings_can_be_null=True
        )
        with csv.open_csv(path, *reading, cells) as batches:
            yield batches.schema.empty_table()
            yield from (pa.table(batch) for batch in batches)

    def write(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        with path.open("wb") as file:
            write_lines(file, _lines([pa.array([name]) for name in schema.names]))
            for table in tables:
                for batch in table.to_batches(BATCH_ROWS):
                    write_lines(file, _lines(batch.columns))


def _lines(columns: list[pa.Array]) -> pa.Array:
    cells = [_quoted(values) for values in columns]
    # A row of one empty cell would be a blank line, which readers skip.
    empty = '""' if len(cells) == 1 else ""
    return pc.binary_join_element_wise(*cells, ",", null_handling="replace", null_replacement=empty)


def _quoted(values: pa.Array) -> pa.Array:
    """Arrow's own writer would put quotes around the numbers too."""
    if not may_hold(values, b'"', b",", b";", b"\t", b"\r", b"\n"):
        return values
    # Spreadsheets in some countries split at a semicolon, where a formula could then begin.
    special = pc.match_substring_regex(values, r'[",;\t\r\n]')
    quote = pc.if_else(special, '"', "")
    return pc.binary_join_element_wise(quote, pc.replace_substring(values, '"', '""'), quote, "")
