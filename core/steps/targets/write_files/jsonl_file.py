"""JSON Lines: an object on each line. Stored, every value is its JSON text."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.formats.raw import BATCH_BYTES, may_hold
from core.steps.targets.write_files.file_format import BATCH_ROWS, FileFormat, write_lines
from core.tables.spelling import as_text, is_number, to_json

_ESCAPED = ["\\", '"', *map(chr, range(0x20))]
"""The backslash comes first, since every escape adds one."""
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=json.loads).encode


class JsonLinesFile(FileFormat):
    suffix = "jsonl"

    def encode(self, rows: pa.Table) -> pa.Table:
        return pa.table([_as_json(values) for values in rows.columns], rows.column_names)

    def parse(self, path: Path) -> Iterator[pa.Table]:
        # Numbers arrive as bytes, so that they keep their spelling.
        decode = json.JSONDecoder(parse_float=str.encode, parse_int=str.encode).decode
        with path.open(encoding="utf-8-sig") as file:
            while lines := file.readlines(BATCH_BYTES):
                records = decode(f"[{','.join(filter(str.strip, lines))}]")
                if set(map(type, records)) - {dict}:
                    raise ValueError("a line is not an object")
                names = dict.fromkeys(chain.from_iterable(records))
                yield pa.table({name: _as_read([record.get(name) for record in records]) for name in names})

    def write(self, path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        labels = [f"{',' if number else '{'}{to_json(name)}:" for number, name in enumerate(schema.names)]
        with path.open("wb") as file:
            for table in tables:
                for batch in table.to_batches(BATCH_ROWS):
                    pairs = zip(labels, batch.columns, strict=True)
                    parts = [part for label, values in pairs for part in (label, values.fill_null("null"))]
                    write_lines(file, pc.binary_join_element_wise(*parts, "}", ""))


def _as_json(values: pa.ChunkedArray) -> pa.ChunkedArray:
    text, kind = as_text(values), values.type
    if pa.types.is_floating(kind) and pc.any(pc.is_inf(values)).as_py():
        return pc.if_else(pc.is_inf(values), _in_quotes(text), text)
    if is_number(kind) or pa.types.is_boolean(kind) or pa.types.is_nested(kind):
        return text
    if pc.any(pc.match_substring_regex(text, r'["\\\x00-\x1f]')).as_py():
        for character in _ESCAPED:
            if may_hold(text, character.encode()):
                text = pc.replace_substring(text, character, _encode(character)[1:-1])
    return _in_quotes(text)


def _in_quotes(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join_element_wise('"', text, '"', "")


def _as_read(values: list[Any]) -> pa.ChunkedArray:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {str}:
        return _as_json(pa.chunked_array([values], pa.string()))
    return pa.chunked_array([values if kinds == {bytes} else list(map(_spelled, values))], pa.string())


def _spelled(value: Any) -> str | bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    return _encode(value)
