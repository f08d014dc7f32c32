"""The one reader: bytes in any format that pipedeck knows, as batches of raw rows."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import IO

from core.errors import PipedeckError
from core.formats.content import decode, start_of, unwrapped, whole
from core.formats.documents.json_documents import parse_json, read_json
from core.formats.raw import RawRows
from core.formats.settings import Format, ReaderSettings
from core.formats.text.delimited import DelimitedText
from core.formats.text.heading import Heading, find_heading
from core.formats.text.json_lines import JsonLines
from core.formats.text.lines import BLOCK, TextFile

_SIGNATURES = {b"PAR1": Format.PARQUET, b"PK\x03\x04": Format.XLSX, b"\xd0\xcf\x11\xe0": Format.XLSX}
_SUFFIXES = {".json": Format.JSON, ".geojson": Format.JSON, ".jsonl": Format.JSONL, ".ndjson": Format.JSONL}
_JSON_START = re.compile(rb'\{\s*["}]|\[\s*([\[{"\]]|[-\d.,\s]+\]\s*$)')
_JSON_LIST = re.compile(rb"\[\s*\{")
_JSON_LINES = re.compile(rb"\{[^\r\n]*\}[ \t]*[\r\n]\s*\{|\[[^\r\n]*\][ \t]*[\r\n]\s*\[")
_XML_START = re.compile(rb"<[?!]|<[A-Za-z_][^>]*>\s*(<|$)|<([\w:]+)[^>]*>[^<]*</")


class Document:
    """One file or answer, unpacked, with its format found."""

    def __init__(self, stream: IO[bytes], encoding: str | None, name: str, settings: ReaderSettings) -> None:
        self.file = TextFile(stream, encoding)
        self.format = settings.format or _format_of(start_of(stream, 64 * 1024), name)
        self.heading: Heading | None = None
        self.waits = False
        """Whether `read` left the last line unread."""
        self._settings = settings

    @property
    def has_lines(self) -> bool:
        """Whether the file can be read from any line on, as a file that grows is."""
        return self.format in (Format.CSV, Format.JSONL)

    def lines(self, like: Heading | None = None) -> DelimitedText | JsonLines | None:
        """None if there is no table yet."""
        if self.format is Format.JSONL:
            return JsonLines(self.file, self._settings)
        self.heading = find_heading(self.file, self._settings, like)
        return DelimitedText(self.file, self.heading, self._settings) if self.heading else None

    def read(self, may_grow: bool = False) -> Iterator[RawRows]:
        """A table with a header and no rows gives one empty batch; an empty file gives none.

        If the file `may_grow`, a last line that is cut short is left unread.
        """
        if self.file.size and not self.has_lines:
            yield from self._read_whole()
        elif self.has_lines and (table := self.lines()):
            above, last = self.file.last_lines(table.start.offset)
            self.waits = may_grow and bool(last) and table.is_cut_short(last, above)
            end = self.file.size - len(last) if self.waits else self.file.size
            yield from (rows for rows, _ in table.read(table.start, end))
            if table.start.offset >= end:
                yield table.columns()

    def _read_whole(self) -> Iterator[RawRows]:
        file, settings = self.file, self._settings
        # The block that the file keeps saves a remote one from being fetched again.
        stream = io.BytesIO(file.read(0, file.size)) if file.size <= BLOCK else file.stream
        # Most runs need none of these libraries, and each takes a while to import.
        if self.format is Format.PARQUET:
            from core.formats.documents.parquet import read_parquet

            return read_parquet(stream)
        if self.format is Format.XLSX:
            from core.formats.documents.workbook import read_workbook

            return read_workbook(stream, settings)
        content = whole(stream)
        if self.format is Format.JSON:
            return read_json(parse_json(decode(content, self.file.encoding)), settings)
        from core.formats.documents.xml_documents import declared_encoding, read_xml

        return read_xml(decode(content, self.file.encoding or declared_encoding(content)), settings)


@contextmanager
def open_document(stream: IO[bytes], name: str, settings: ReaderSettings) -> Iterator[Document]:
    """`name` is the file's name or address. Errors that arise within start with it."""
    try:
        with unwrapped(stream, settings.encoding) as (content, encoding):
            yield Document(content, encoding, name, settings)
    except PipedeckError as error:
        raise PipedeckError(f"{name}: {error.message}", error.hint, error.cause) from error


def _format_of(start: bytes, name: str) -> Format:
    if found := _SIGNATURES.get(start[:4]):
        return found
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    by_name = _SUFFIXES.get(PurePath(name.lower().removesuffix(".gz")).suffix)
    if (by_name is Format.JSONL and not _JSON_LIST.match(text)) or _JSON_LINES.match(text):
        return Format.JSONL
    if by_name or _JSON_START.match(text):
        return Format.JSON
    return Format.XML if _XML_START.match(text) else Format.CSV
