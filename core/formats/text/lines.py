"""Reads a text file in blocks of whole lines, from any line on."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from core.errors import PipedeckError
from core.formats.content import LONGEST_LINE, MB, decode, encoding_of, without_zero_runs

BLOCK = 8 * MB
QUIET_SECONDS = 3600
"""A last line that seems unfinished is taken as it is once its file has been left alone for this long."""
_USUAL_LINE = 64 * 1024
_LOOK_BACK = 256 * 1024
_LONE_RETURN = re.compile(rb"\r(?!\n)")


@dataclass(frozen=True, order=True)
class Offset:
    """A place between two lines."""

    offset: int = 0
    lines: int = 0
    """How many lines come before the offset."""
    header: "Offset | None" = field(default=None, compare=False)
    """Where the header that holds here starts, unless that is the file's first."""


def count_lines(block: bytes) -> int:
    ends = block.count(b"\n")
    if b"\r" in block and _LONE_RETURN.search(block):  # The search takes a third of the time of the counts.
        ends += block.count(b"\r") - block.count(b"\r\n")
    return ends if block[-1:] in (b"", b"\n", b"\r") else ends + 1


def last_line_start(block: bytes, end: int | None = None) -> int:
    """Where the text after the last line end starts."""
    after_feed = block.rfind(b"\n", 0, end) + 1
    return max(after_feed, block.rfind(b"\r", after_feed, end) + 1)


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, this does not split a cell at a form feed."""
    return io.StringIO(text, newline="").readlines()


class TextFile:
    def __init__(self, stream: IO[bytes], encoding: str | None, country: str | None = None) -> None:
        self.stream, self.encoding, self.country = stream, encoding, country
        self.size = stream.seek(0, io.SEEK_END)
        self._kept_at, self._kept = 0, b""

    def read(self, start: int, end: int) -> bytes:
        """The last read is kept, so that a remote file's block is fetched once for its rows and its digest."""
        end = max(min(end, self.size), start)
        if not self._kept_at <= start <= end <= self._kept_at + len(self._kept):
            self.stream.seek(start)
            self._kept_at, self._kept = start, self.stream.read(end - start)
        return self._kept[start - self._kept_at : end - self._kept_at]

    def block(self, start: int, end: int, size: int = BLOCK) -> bytes:
        """About `size` bytes, up to a line end or else to `end`."""
        while True:
            if start + size >= end:
                return self.read(start, end)
            # The cut is sought in a short read, so that the long one needs no copy.
            for first in (start + max(size - _USUAL_LINE, 0), start):
                last = self.read(first, start + size)
                # A carriage return at the very end may be half of a line end.
                certain = len(last) - 1 if last.endswith(b"\r") else len(last)
                if cut := last_line_start(last, certain):
                    return self.read(start, first + cut)
            if len(last) < size:
                return last  # The file has shrunk.
            if size >= LONGEST_LINE:
                raise PipedeckError(
                    f"A line is longer than {LONGEST_LINE // MB} MB.",
                    "Check that the file is a table, and `format`.",
                )
            size = min(size * 4, LONGEST_LINE)

    def blocks(self, start: Offset, end: int) -> Iterator[tuple[Offset, bytes, Offset]]:
        while block := self.block(start.offset, end):
            after = Offset(start.offset + len(block), start.lines + count_lines(block))
            yield start, block, after
            start = after

    def unended_line(self, start: int = 0) -> bytes:
        """The last line, if it has no line end and does not end before `start`."""
        if start >= self.size or self.read(self.size - 1, self.size) in (b"\n", b"\r"):
            return b""
        end = self.read(max(self.size - _LOOK_BACK, 0), self.size)
        return end[last_line_start(end) :]

    def lines_above_last(self, start: int, most: int) -> list[bytes]:
        """The lines from `start` on that come just before an unended one."""
        first = max(self.size - _LOOK_BACK, start)
        lines = self.read(first, self.size).splitlines()[0 if first == start else 1 : -1]
        return [line for line in lines[-most:] if line]

    def utf8(self, block: bytes) -> bytes:
        """Most of a file is ASCII, which says nothing of its encoding and needs no decoding."""
        # 1A is the end-of-file mark of DOS, which old loggers still write.
        block = without_zero_runs(block.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a"))
        if block.isascii():
            return block
        self.encoding = self.encoding or encoding_of(block, self.country)
        return decode(block, self.encoding).encode()
