"""Reads JSON Lines, block by block. Arrow parses a block whose lines are alike; Python takes any other."""

import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from core.errors import PipedeckError
from core.formats.content import MB
from core.formats.documents.json_documents import json_records, parse_json
from core.formats.documents.records import table_of
from core.formats.raw import BadLine, RawRows, Values, unique_names
from core.formats.settings import ReaderSettings
from core.formats.text.last_line import Cut
from core.formats.text.lines import Offset, TextFile

_SAMPLE_BYTES = 64 * 1024


class JsonLines:
    start = Offset()

    def __init__(self, file: TextFile, settings: ReaderSettings) -> None:
        self._file, self._settings = file, settings

    def read(self, start: Offset, end: int) -> Iterator[tuple[RawRows, Offset]]:
        for before, block, after in self._file.blocks(start, end):
            text, lines = self._file.utf8(block), pa.arange(before.lines + 1, after.lines + 1)
            data = None if self._settings.records or len(text) <= _SAMPLE_BYTES else _by_arrow(text)
            if data is not None and data.num_rows == len(lines):
                yield RawRows(data, lines), after
            else:
                yield self._by_python(text, before.lines + 1), after

    def columns(self) -> RawRows:
        return self._by_python(b"", 1)

    def judge_last_line(self, line: bytes) -> Cut:
        return Cut.MISSHAPEN if self._by_python(line.decode("latin-1").encode(), 1).bad_lines else Cut.NO

    def _by_python(self, block: bytes, first_line: int) -> RawRows:
        records, lines, bad_lines = [], [], []
        for line, content in enumerate(block.splitlines(), first_line):
            if not (text := content.decode().strip()):
                continue
            try:
                value = parse_json(text)
                found = json_records(value, self._settings)[0] if self._settings.records else [value]
            except PipedeckError as error:
                bad_lines.append(BadLine(line, text, error.message))
            else:
                records += found
                lines += [line] * len(found)
        return RawRows(table_of(records), pa.array(lines, pa.int64()), bad_lines=bad_lines)


def _by_arrow(text: bytes) -> pa.Table | None:
    """None unless every line has the fields and types of the first few. Arrow's own guess would rewrite times."""
    try:
        sample = [parse_json(line.decode()) for line in io.BytesIO(text).readlines(_SAMPLE_BYTES)]
        if not all(isinstance(record, dict) for record in sample):
            return None
        table_of(sample)  # Holds the limits on depth and width.
        data = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(block_size=max(len(text) // 4, MB)),
            pyarrow.json.ParseOptions(pa.schema(pa.array(sample).type), unexpected_field_behavior="error"),
        )
        data.validate(full=True)
    except (PipedeckError, pa.ArrowException, OverflowError, UnicodeError):
        return None
    columns = [flat for name in data.column_names for flat in _flattened(name, data[name])]
    return pa.table([column for _, column in columns], unique_names(name for name, _ in columns))


def _flattened(name: str, values: Values) -> Iterator[tuple[str, Values]]:
    if not pa.types.is_struct(values.type):
        yield name, values
        return
    for index, field in enumerate(values.type):
        yield from _flattened(f"{name}_{field.name}", pc.struct_field(values, index))
