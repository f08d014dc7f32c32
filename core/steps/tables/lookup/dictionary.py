"""A dictionary, from the settings, a file or a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from core.errors import PipedeckError
from core.formats.content import decode
from core.formats.documents.bare_formulas import no_result
from core.formats.documents.json_documents import parse_json
from core.formats.raw import column_of
from core.formats.reader import open_document
from core.formats.settings import ReaderSettings
from core.intake.conversion import Converter
from core.intake.settings import TypeSettings
from core.tables.table import find_column, match_column
from core.workspace import Workspace


@dataclass(frozen=True)
class Dictionary:
    keys: pa.Array
    """Text, so that 7 and "7" are one key."""
    values: pa.Array


def from_mapping(entries: Mapping[str, Any]) -> Dictionary:
    return Dictionary(pa.array(list(entries), pa.string()), column_of(list(entries.values())))


def from_file(path: Path, key: str | None, value: str | None, zone: str) -> Dictionary:
    if not path.exists():
        raise PipedeckError(
            f"There is no file {path}.", "Check the path. A dataset's name goes in `dataset`."
        )
    if path.suffix.lower() == ".json" and not (key or value):
        entries = parse_json(decode(path.read_bytes(), None))
        if isinstance(entries, dict) and not any(isinstance(entry, list) for entry in entries.values()):
            return from_mapping(entries)
    with path.open("rb") as file, open_document(file, str(path), ReaderSettings(), zone=zone) as document:
        batches = list(document.read())
        for bad in (bad for batch in batches for bad in batch.bad_lines):
            raise PipedeckError(f"Line {bad.line} does not fit the dictionary: {bad.reason}.", "Mend it.")
        pairs = _pairs([batch.data for batch in batches], key, value)
        for column, cell in (each for batch in batches for each in batch.hints.uncalculated.items()):
            if not (key and value) or match_column(column, [key, value]):
                raise no_result(f"cell {cell} of {path.name}")
        converter = Converter(TypeSettings(), ReaderSettings(), {}, "UTC", lambda _: None)
        try:
            typed = converter.convert(pairs.select(["value"]), batches[0].hints, None, None)
        except PipedeckError as error:
            hint = "Write it plainly, or read the file with `read_files`, which has settings for this, and `join` it."
            raise PipedeckError(error.message, hint) from error
    values = typed.data["value"] if typed.reasons is None else pairs["value"]
    return Dictionary(pairs["key"].combine_chunks(), values.combine_chunks())


def from_dataset(workspace: Workspace, name: str, key: str | None, value: str | None) -> Dictionary:
    from core.datasets.rows import read_rows

    pairs = _pairs(list(read_rows(workspace, name)), key, value)
    return Dictionary(pairs["key"].combine_chunks(), pairs["value"].combine_chunks())


def key_and_value(names: list[str], key: str | None, value: str | None) -> tuple[str, str]:
    """The columns, by default the first two."""
    key = find_column(key, names) if key else names[0]
    return key, find_column(value, names) if value else next(name for name in names if name != key)


def _pairs(tables: list[pa.Table], key: str | None, value: str | None) -> pa.Table:
    if not tables or tables[0].num_columns < 2:
        raise PipedeckError(
            "The dictionary is empty, or has one column.", "It needs a column of keys and one of values."
        )
    rows = pa.concat_tables(tables, promote_options="permissive")
    key, value = key_and_value(rows.column_names, key, value)
    return pa.table({"key": rows[key].cast(pa.string()), "value": rows[value]}).filter(rows[key].is_valid())
