"""Reads what was added to one file since its position, or all of it if it has changed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from core.connections.files.listing import File
from core.formats.raw import BadLine, RawRows
from core.formats.reader import Document
from core.formats.text.blocks import SmallBlock
from core.formats.text.delimited import DelimitedText
from core.formats.text.json_lines import JsonLines
from core.formats.text.known_headings import KnownHeadings
from core.formats.text.last_line import Cut
from core.formats.text.lines import QUIET_SECONDS, Offset, TextFile
from core.history.provenance import Provenance, ReadKind
from core.progress.files import FilePosition

_WRITING_SECONDS = 120
"""A file that changed so recently may be in the middle of a line, however whole that looks."""
_STALLED_SECONDS = 600
"""How long an upload may stall, as far as a last line that is only suspect is concerned."""


class Piece(NamedTuple):
    file: File
    provenance: Provenance
    rows: RawRows | SmallBlock | None
    position: FilePosition | None
    """The file's position once these rows are kept; None to leave it as it is."""
    waits: bool = False
    """Whether the file's last line is left until it has its end."""
    ends_rereading: bool = False


@dataclass(frozen=True)
class FileVisit:
    """One look at a file."""

    file: File
    document: Document
    provenance: Provenance
    """For rows from its start."""
    age: float
    """The seconds since it was changed."""
    is_scheduled: bool
    had_rows: bool
    """Whether rows were read under its name before."""
    grows: Callable[[], bool]
    """Watches the file for a moment, if it has only just changed."""
    headings: KnownHeadings

    def additions(self, known: FilePosition | None) -> Iterator[Piece]:
        """`known` is a position that the file's content is known to start with."""
        known = known and known._replace(file=self.provenance.file, stamp="", gone_at=None)
        if not self.document.has_lines:
            if known and known.offset == self.document.file.size:
                return iter(
                    [Piece(self.file, self.provenance, None, known._replace(stamp=self.file.item.stamp))]
                )
            return self._from_start(self._whole(), ReadKind.AGAIN if known else None)
        was_rewritten = known.was_rewritten if known else self.had_rows
        table = self.document.lines(self.headings, known.data_start if known else 0, bool(was_rewritten))
        blank = self._blank._replace(was_rewritten=was_rewritten or None)
        if table is None:
            return iter([Piece(self.file, self.provenance, None, blank._replace(stamp=self.file.item.stamp))])
        blank = blank._replace(data_start=table.start.offset)
        # More rows can show that the table starts elsewhere than its first few suggested.
        if known is None or known.data_start != table.start.offset:
            return self._from_start(self._lines(table, blank, Offset()), ReadKind.AGAIN if known else None)
        if (start := _resume(self.document.file, known)) is None:
            return self._from_start(self._lines(table, blank, Offset()), ReadKind.COMPLETED)
        appended = replace(self.provenance, reading=ReadKind.APPENDED)
        return (piece._replace(provenance=appended) for piece in self._lines(table, known, start))

    def is_half_uploaded(self, former: FilePosition) -> bool:
        """Many loggers upload the whole file anew. Its cut line would pass for a correction, and the rest as gone."""
        content = self.document.file
        if not (self.document.has_lines and (last := content.unended_line())):
            return False
        if former.may_be_cut_to(content):
            return self.age < (QUIET_SECONDS if self.is_scheduled else _STALLED_SECONDS)
        table = self.document.lines(self.headings) if self.age < _STALLED_SECONDS else None
        return table is not None and table.judge_last_line(last) is Cut.PERHAPS

    def delivered(self, known: FilePosition) -> Iterator[Piece]:
        """The rows before a position from before there was a history, which the targets have had."""
        return self._behind(known._replace(file=self.provenance.file), is_delivered=True)

    def again(self, known: FilePosition) -> Iterator[Piece]:
        """The rows before a position, to be compared with what they gave before."""
        return self._behind(known, reading=ReadKind.COMPLETED)

    def _behind(self, known: FilePosition, **how: Any) -> Iterator[Piece]:
        provenance = replace(self.provenance, **how)
        if not self.document.has_lines:
            yield from (Piece(self.file, provenance, rows, None) for rows in self.document.read())
        elif table := self.document.lines(self.headings, known.data_start, bool(known.was_rewritten)):
            known = known._replace(data_start=table.start.offset)
            for rows, _ in table.read(Offset(), known.offset):
                yield Piece(self.file, provenance, rows, None)
        yield Piece(
            self.file, provenance, None, known, ends_rereading=provenance.reading is ReadKind.COMPLETED
        )

    @property
    def _blank(self) -> FilePosition:
        return FilePosition(self.provenance.file, parts=self.file.parts)

    def _from_start(self, pieces: Iterator[Piece], reading: ReadKind | None) -> Iterator[Piece]:
        """A file that is read again is compared as a whole, so its position moves only at its end."""
        provenance = replace(self.provenance, reading=reading) if reading else self.provenance
        if provenance.reading not in (ReadKind.AGAIN, ReadKind.COMPLETED):
            yield from pieces
            return
        for piece in pieces:
            yield Piece(self.file, provenance, piece.rows, None)
        yield piece._replace(provenance=provenance, rows=None, ends_rereading=True)

    def _whole(self) -> Iterator[Piece]:
        content = self.document.file
        position = self._blank.advanced(content, Offset(content.size))
        yield from (Piece(self.file, self.provenance, rows, None) for rows in self.document.read())
        yield Piece(self.file, self.provenance, None, position._replace(stamp=self.file.item.stamp))

    def _lines(
        self, table: DelimitedText | JsonLines, position: FilePosition, start: Offset
    ) -> Iterator[Piece]:
        content = self.document.file
        last = content.unended_line(max(start.offset, table.start.offset))
        cut = table.judge_last_line(last) if last else Cut.NO
        has_ended_its_lines = (
            position.has_rows and not position.unended and position.waited_at != content.size
        )
        waits = bool(last) and self._is_unfinished(position, cut, has_ended_its_lines)
        position = position._replace(waited_at=content.size if waits and not has_ended_its_lines else None)
        end = content.size - len(last) if waits or cut is Cut.SURELY else content.size
        is_empty, reached = True, max(start, table.start)
        for rows, reached in table.read(start, end):
            is_empty = False
            position = position.advanced(content, reached, len(last) if reached.offset == content.size else 0)
            yield Piece(self.file, self.provenance, rows, position)
        if cut is Cut.SURELY and not waits:
            reached = replace(reached, offset=content.size, lines=reached.lines + 1)
            position = position.advanced(content, reached, len(last))
            bad = BadLine(
                reached.lines, last.decode(errors="replace"), "the file ends within this line's last value"
            )
            yield Piece(self.file, self.provenance, replace(table.columns(), bad_lines=[bad]), position)
        columns = table.columns() if is_empty and not position.has_rows else None
        position = position if waits else position._replace(stamp=self.file.item.stamp)
        yield Piece(self.file, self.provenance, columns, position, waits)

    def _is_unfinished(self, position: FilePosition, cut: Cut, has_ended_its_lines: bool) -> bool:
        """Whether to wait for the end of the last line. The stronger the signs, the longer the wait."""
        if has_ended_its_lines or cut in (Cut.SURELY, Cut.MISSHAPEN):
            return self.age < QUIET_SECONDS
        if cut is Cut.PERHAPS:
            return self.age < _STALLED_SECONDS
        # An edited file may have had this very line, which would be withdrawn if it were left out.
        is_edited = self.provenance.reading is ReadKind.AGAIN and not position.has_rows
        return self.age < _WRITING_SECONDS if self.is_scheduled and not is_edited else self.grows()


def _resume(content: TextFile, position: FilePosition) -> Offset | None:
    """Where to go on, past any line end that came late. None if a line that was read without its end has grown."""
    around = content.read(position.offset - 1, position.offset + 2)
    before, after = around[:1], around[1:]
    header = Offset(position.header[0], position.header[1]) if position.header else None
    if not position.unended:
        is_within_line_end = before == b"\r" and after[:1] == b"\n"
        offset = position.offset + 1 if is_within_line_end else position.offset
        return Offset(offset, position.lines, header)
    if after[:1] in (b"", b"\r", b"\n"):
        return Offset(position.offset + (2 if after == b"\r\n" else len(after[:1])), position.lines, header)
    return None
