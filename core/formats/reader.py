"""The one reader: bytes in any format that pipedeck knows, as batches of raw rows."""

import codecs
import io
import posixpath
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import IO

from w3lib.encoding import html_body_declared_encoding, resolve_encoding

from core.errors import PipedeckError
from core.formats.archives import is_workbook, members_of, readme_of, unpacked
from core.formats.content import Content, decode, refuse_binary, unwrapped, whole
from core.formats.documents.json_documents import parse_json, read_json
from core.formats.headings import split_heading
from core.formats.notes import notes_in_rows
from core.formats.raw import RawRows
from core.formats.settings import Format, ReaderSettings
from core.formats.text.blocks import parsed
from core.formats.text.delimited import DelimitedText
from core.formats.text.heading import find_heading
from core.formats.text.json_lines import JsonLines
from core.formats.text.known_headings import KnownHeadings
from core.formats.text.last_line import Cut
from core.formats.text.lines import BLOCK, TextFile
from core.formats.values.zone_names import country_of
from core.words import listed

MEMBER = "member"
"""The label that names a file within a zip archive."""

_BINARY_SAMPLE = 8192
_SIGNATURES = {b"PAR1": Format.PARQUET, b"\xd0\xcf\x11\xe0": Format.XLSX}
_SUFFIXES = {".json": Format.JSON, ".geojson": Format.JSON, ".jsonl": Format.JSONL, ".ndjson": Format.JSONL}
_JSON_START = re.compile(rb'\{\s*["}]|\[\s*([\[{"\]]|[-\d.,\s]+\]\s*$)')
_JSON_LIST = re.compile(rb"\[\s*\{")
_JSON_LINES = re.compile(rb"\{[^\r\n]*\}[ \t]*[\r\n]\s*\{|\[[^\r\n]*\][ \t]*[\r\n]\s*\[")
# Loggers also write their notes in angle brackets: <PERIOD: 3600 sec>.
_TAG = rb"""<[A-Za-z_\x80-\xff][^\s<>/]*(\s+[^\s<>=]+\s*=\s*("[^"]*"|'[^']*'))*\s*/?>"""
_XML_START = re.compile(rb"<[?!]|" + _TAG + rb"(\s*(<|$)|[^<]*</)")
_HTML_START = re.compile(
    rb"(<\?xml[^>]*>\s*)?(<!--[^>]*-->\s*)*"
    rb"<(!doctype html|html|head>\s*<(meta|title)|meta |table[^>]*>\s*<(tr|thead|tbody|caption))\b",
    re.I,
)


class Document:
    """One file or answer, unpacked, with its format found."""

    def __init__(self, content: Content, name: str, settings: ReaderSettings, country: str | None) -> None:
        self.file = TextFile(content.stream, content.encoding, country)
        self.format = _format_of(self.file, name, settings.format)
        self.waits = False
        """Whether `read` left the last line unread."""
        self._settings, self._was_emptied = settings, content.was_emptied

    @property
    def has_lines(self) -> bool:
        """Whether the file can be read from any line on, as a file that grows is."""
        return self.format in (Format.CSV, Format.JSONL)

    def lines(
        self, known: KnownHeadings | None = None, data_start: int = 0, was_rewritten: bool = False
    ) -> DelimitedText | JsonLines | None:
        """None if there is no table yet. `data_start` is where its rows began when it was last read."""
        if self.format is Format.JSONL:
            return JsonLines(self.file, self._settings)
        heading = known.find(self.file, data_start) if known else find_heading(self.file, self._settings)
        if heading is None:
            return None
        return DelimitedText(self.file, heading, self._settings, self._was_emptied or was_rewritten)

    def read(self, may_grow: bool = False) -> Iterator[RawRows]:
        """A table with a header and no rows gives one empty batch; an empty file gives none.

        If the file `may_grow`, a last line that is cut short is left unread.
        """
        if self.file.size and not self.has_lines:
            yield from self._read_whole()
        elif self.has_lines and (table := self.lines()):
            last = self.file.unended_line(table.start.offset)
            self.waits = (
                may_grow and bool(last) and table.judge_last_line(last) in (Cut.SURELY, Cut.MISSHAPEN)
            )
            end = self.file.size - len(last) if self.waits else self.file.size
            for rows, _ in table.read(table.start, end):
                yield from parsed([rows])
            if table.start.offset >= end:
                yield table.columns()

    def _read_whole(self) -> Iterator[RawRows]:
        file, settings = self.file, self._settings
        # The block that the file keeps saves a remote one from being fetched again.
        stream = io.BytesIO(file.read(0, file.size)) if file.size <= BLOCK else file.stream
        if self.format is Format.ZIP:
            return self._read_archive(stream)
        # Most runs need none of these libraries, and each takes a while to import.
        if self.format is Format.PARQUET:
            from core.formats.documents.parquet import read_parquet

            return read_parquet(stream)
        if self.format is Format.XLSX:
            from core.formats.documents.workbook import read_workbook

            return read_workbook(stream, settings)
        content = whole(stream)
        text = decode(content, file.encoding or _declared_encoding(content, self.format), file.country)
        if self.format is Format.JSON:
            return read_json(parse_json(text), settings)
        if self.format is Format.HTML:
            from core.formats.documents.html_tables import read_html

            return read_html(text, settings)
        from core.formats.documents.xml_documents import read_xml

        return read_xml(text, settings)

    def _read_archive(self, stream: IO[bytes]) -> Iterator[RawRows]:
        """Unless `member` chooses among them, the files must be alike: notes beside the data are not data."""
        settings = self._settings
        if settings.format is Format.ZIP:
            settings = settings.model_copy(update={"format": None})
        names = members_of(stream, settings.member)
        readme = notes_in_rows([[line] for line in readme_of(stream).decode("latin-1").splitlines()])
        zone = readme.zone and replace(readme.zone, place="the archive's readme")
        first: tuple[str, set[str]] | None = None
        for name, member in unpacked(stream, names):
            for rows in _member_rows(member, name, settings, self.file.country):
                columns = {split_heading(column).name for column in rows.data.column_names}
                first = first or (name, columns)
                if not settings.member and len(columns & first[1]) * 2 <= len(columns | first[1]):
                    raise PipedeckError(
                        f"The archive's files {first[0]} and {name} hold different tables.",
                        f"Set `member` to a name or a pattern. It has {listed(names, 20)}.",
                    )
                yield replace(
                    rows,
                    hints=replace(rows.hints, zone=rows.hints.zone or zone),
                    layout={MEMBER: name, **rows.layout},
                    labels={MEMBER: name, **rows.labels},
                )


def _member_rows(
    member: IO[bytes], name: str, settings: ReaderSettings, country: str | None
) -> Iterator[RawRows]:
    with _opened(member, name, settings, country, settings.encoding) as document:
        if document.format is Format.ZIP:
            raise PipedeckError("This is an archive within an archive.", "Unpack the outer one.")
        yield from document.read()


def open_document(
    stream: IO[bytes], name: str, settings: ReaderSettings, *, zone: str = "UTC", encoding: str | None = None
) -> AbstractContextManager[Document]:
    """`name` is the file's name or address. Errors that arise within start with it.

    `zone` is the workspace's, and tells in which country the text was probably written. `encoding` is a charset
    that came with the content, as in HTTP's Content-Type; a byte-order mark and the settings outrank it.
    """
    stated = resolve_encoding(encoding) if encoding else None
    return _opened(stream, name, settings, country_of(zone), settings.encoding or stated)


@contextmanager
def _opened(
    stream: IO[bytes], name: str, settings: ReaderSettings, country: str | None, encoding: str | None
) -> Iterator[Document]:
    try:
        with unwrapped(stream, encoding) as content:
            yield Document(content, name, settings, country)
    except PipedeckError as error:
        raise PipedeckError(f"{name}: {error.message}", error.hint, error.cause) from error


def _declared_encoding(content: bytes, kind: Format) -> str | None:
    return None if kind is Format.JSON else html_body_declared_encoding(content)


def _format_of(file: TextFile, name: str, setting: Format | None) -> Format:
    """Within a zip archive, `format` is that of its files."""
    start = file.read(0, 64 * 1024)
    if start.startswith(b"PK\x03\x04"):
        return Format.XLSX if is_workbook(file.stream) else Format.ZIP
    if found := setting or _SIGNATURES.get(start[:4]):
        return found
    refuse_binary(start[:_BINARY_SAMPLE])
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    by_name = _SUFFIXES.get(posixpath.splitext(name.lower().removesuffix(".gz"))[1])
    if (by_name is Format.JSONL and not _JSON_LIST.match(text)) or _JSON_LINES.match(text):
        return Format.JSONL
    if by_name or _JSON_START.match(text):
        return Format.JSON
    if text.startswith(b"<") and _HTML_START.match(text):
        return Format.HTML
    return Format.XML if _XML_START.match(text) else Format.CSV
