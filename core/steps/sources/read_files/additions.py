"""Reads what was added to one file since the ledger's entry for it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from core.connections.files.listing import File
from core.formats.raw import RawRows
from core.formats.reader import Document
from core.formats.text.delimited import DelimitedText
from core.formats.text.heading import Heading
from core.formats.text.json_lines import JsonLines
from core.formats.text.lines import QUIET_SECONDS, Offset, TextFile
from core.progress.files import FilePosition


@dataclass(frozen=True)
class Piece:
    file: File
    rows: RawRows | None
    entry: FilePosition | None
    """What the ledger should say once these rows are delivered; None to leave it as it is."""
    waits: bool = False
    """Whether the file's last line is left until it has its end."""


def read_additions(
    file: File, document: Document, known: FilePosition | None, like: Heading | None, now: float
) -> Iterator[Piece]:
    blank = FilePosition(parts=file.parts)
    known = known and replace(known, stamp="", gone_at=None)
    if not document.has_lines:
        yield from _whole(file, document, known, blank)
    elif (table := document.lines(like)) is None:
        yield Piece(file, None, replace(blank, stamp=file.item.stamp))
    else:
        # More rows can show that the table starts elsewhere than its first few suggested.
        is_resumed = known and known.data_start == table.start.offset
        entry = known if known and is_resumed else replace(blank, data_start=table.start.offset)
        yield from _lines(
            file, document.file, table, entry, may_grow=now - file.item.modified < QUIET_SECONDS
        )


def _whole(
    file: File, document: Document, known: FilePosition | None, blank: FilePosition
) -> Iterator[Piece]:
    if known is None or known.offset != document.file.size:
        known = blank.advanced(document.file, Offset(document.file.size))
        yield from (Piece(file, rows, None) for rows in document.read())
    yield Piece(file, None, replace(known, stamp=file.item.stamp))


def _lines(
    file: File, content: TextFile, table: DelimitedText | JsonLines, entry: FilePosition, may_grow: bool
) -> Iterator[Piece]:
    start = _resume(content, entry)
    above, last = content.last_lines(max(start.offset, table.start.offset))
    is_growing = entry.has_rows and not entry.unended
    waits = bool(last) and may_grow and (is_growing or table.is_cut_short(last, above))
    end = content.size - len(last) * waits
    is_empty = True
    for rows, mark in table.read(start, end):
        is_empty, entry = (
            False,
            entry.advanced(content, mark, len(last) if mark.offset == content.size else 0),
        )
        yield Piece(file, rows, entry)
    rows_if_none = table.columns() if is_empty and not entry.has_rows else None
    yield Piece(file, rows_if_none, entry if waits else replace(entry, stamp=file.item.stamp), waits)


def _resume(content: TextFile, entry: FilePosition) -> Offset:
    """A line that was read without its end is read again if it has grown. An end that came later is skipped."""
    if not entry.has_rows:
        return Offset()
    around = content.read(entry.offset - 1, entry.offset + 2)
    before, after = around[:1], around[1:]
    if not entry.unended:
        return Offset(entry.offset + (before == b"\r" and after[:1] == b"\n"), entry.lines)
    if after[:1] in (b"", b"\r", b"\n"):
        return Offset(entry.offset + (2 if after == b"\r\n" else len(after[:1])), entry.lines)
    return Offset(entry.offset - entry.unended, entry.lines - 1)
