"""Adds an entry to a dictionary's file, and leaves the rest of the file as it is."""

import codecs
import csv
import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from core.errors import RequestError
from core.formats.content import decode
from core.formats.documents.json_documents import parse_json
from core.formats.reader import open_document
from core.formats.settings import Format, ReaderSettings
from core.formats.text.heading import find_heading
from core.steps.tables.lookup.dictionary import from_file, key_and_value
from core.system.disk import locked, sync
from core.system.privacy import copy_permissions

_NOT_APPENDABLE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"\x1f\x8b")
"""UTF-16 and gzip."""


def add_to_file(path: Path, columns: tuple[str | None, str | None], key: str, value: str, zone: str) -> None:
    """The file is swapped only if it reads back as before, with the entry at its end."""
    with locked(path.parent), TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        keys = from_file(path, *columns, zone).keys.to_pylist()
        draft = Path(folder, path.name)
        is_json = path.suffix.lower() == ".json"
        draft.write_bytes(_with_field(path, key, value) if is_json else _with_line(path, columns, key, value))
        if from_file(draft, *columns, zone).keys.to_pylist() != [*keys, key]:
            raise _by_hand(path, "the entry would not be read back as it was given")
        copy_permissions(path, draft)
        sync(draft)
        draft.replace(path)


def _with_field(path: Path, key: str, value: str) -> bytes:
    entries = parse_json(decode(path.read_bytes(), None))
    if not isinstance(entries, dict) or any(isinstance(entry, list | dict) for entry in entries.values()):
        raise _by_hand(path, "it is not one object of values by key")
    entries[key] = like(list(entries.values()), value)
    return json.dumps(entries, ensure_ascii=False, indent=2).encode() + b"\n"


def like(values: list[object], typed: str) -> object:
    """Among numbers a typed number is a number, as text would turn the whole column into text."""
    if any(isinstance(value, str) for value in values):
        return typed
    try:
        return json.loads(typed)
    except ValueError:
        return typed


def _with_line(path: Path, columns: tuple[str | None, str | None], key: str, value: str) -> bytes:
    content = path.read_bytes()
    with open_document(io.BytesIO(content), str(path), ReaderSettings()) as document:
        is_text = document.format is Format.CSV and not content.startswith(_NOT_APPENDABLE)
        names = next(document.read()).data.column_names
        heading = find_heading(document.file, ReaderSettings()) if is_text else None
        encoding = document.file.encoding or "utf-8"
    if not (heading and len(heading.delimiter) == 1):
        raise _by_hand(path, "only plain CSV and JSON can be added to")
    cells = dict(zip(key_and_value(names, *columns), (key, value), strict=True))
    ending = "\r\n" if b"\r\n" in content else "\n"
    line = io.StringIO()
    if not content.endswith((b"\n", b"\r")):
        line.write(ending)
    csv.writer(line, delimiter=heading.delimiter, lineterminator=ending).writerow(map(cells.get, names))
    try:
        return content + line.getvalue().encode(encoding.removesuffix("-sig"))
    except UnicodeEncodeError as error:
        raise _by_hand(path, f"its encoding, {encoding}, lacks a letter of the entry") from error


def _by_hand(path: Path, reason: str) -> RequestError:
    return RequestError(f"{path.name} was left as it is: {reason}.", "Add the entry there by hand.")
