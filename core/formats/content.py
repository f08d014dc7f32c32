"""A file's content: unpacked, within limits, and as text."""

import codecs
import gzip
import io
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

import chardetng_py
from w3lib.encoding import resolve_encoding

from core.errors import PipedeckError
from core.formats import tob1

MB = 2**20
LONGEST_LINE = 16 * MB
LARGEST_DOCUMENT = 512 * MB
"""For formats that must be held in memory whole."""
_UNPACKED_FREELY, _HIGHEST_RATIO = 128 * MB, 200

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_JUDGED_BYTES = 256 * 1024
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]")
_CONTROLS = bytes([0, *range(4, 9), *range(14, 26), *range(28, 32)])
"""Bytes that text does not hold. Instruments do frame their lines with 01 to 03."""
_BINARY_STARTS = (b"%PDF", b"SQLite format", b'"TOB2"', b'"TOB3"', b"CDF\x01", b"CDF\x02")


def _marked_encoding(start: bytes) -> str | None:
    return next((name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), None)


def encoding_of(data: bytes, country: str | None) -> str:
    """`country` is the ISO code of the country in which the text was probably written."""
    first = _BEYOND_ASCII.search(data)
    start = max(first.start() - 100, 0) if first else 0
    detector = chardetng_py.EncodingDetector()
    detector.feed(data[start : start + _JUDGED_BYTES], last=start + _JUDGED_BYTES >= len(data))
    name = detector.guess(tld=country.lower().encode() if country else None, allow_utf8=True)
    return resolve_encoding(name) or name


def without_zero_runs(text: bytes) -> bytes:
    """A card that loses power while it is written keeps runs of zeros."""
    return re.sub(rb"\0{2,}", b"", text) if b"\0" in text else text


def refuse_binary(start: bytes) -> None:
    text = without_zero_runs(start)
    controls = len(text) - len(text.translate(None, _CONTROLS))
    if start.startswith(_BINARY_STARTS) or controls > max(len(text) / 50, 2):
        is_wide = text.count(0) * 3 > len(text) and text.count(0) == controls
        if is_wide:
            order = "le" if text[0] else "be"
            raise PipedeckError(
                "This seems to be UTF-16 text without a byte-order mark.",
                f"Set `encoding` to utf-16-{order}.",
            )
        raise PipedeckError(
            "This is a binary file, in a format that pipedeck does not read.",
            "Export it as CSV with its maker's program, or narrow `path` so that it is left out.",
        )


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 40, 0) : error.end + 10].decode(error.encoding, "replace")
        raise PipedeckError(
            f"The text cannot be decoded near {near!r}.", "Check `encoding`, or mend the file at that place."
        ) from error
    except (UnicodeError, LookupError) as error:
        raise PipedeckError(f"The text cannot be decoded: {error}.", "Check `encoding`.") from error


def decode(data: bytes, encoding: str | None, country: str | None = None) -> str:
    with _decoding():
        return data.decode(encoding or _marked_encoding(data) or encoding_of(data, country))


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > max(_UNPACKED_FREELY, packed * _HIGHEST_RATIO):
        raise PipedeckError(
            f"The file unpacks to over {_UNPACKED_FREELY // MB} MB and {_HIGHEST_RATIO} times its size.",
            "If it is sound, unpack it and read the result.",
        )


def whole(stream: IO[bytes]) -> bytes:
    if stream.seek(0, io.SEEK_END) > LARGEST_DOCUMENT:
        raise PipedeckError(
            f"The document is larger than {LARGEST_DOCUMENT // MB} MB.",
            "Split it, or export it as CSV, JSON Lines or Parquet, which may have any size.",
        )
    stream.seek(0)
    return stream.read()


def start_of(stream: IO[bytes], size: int) -> bytes:
    stream.seek(0)
    return stream.read(size)


@dataclass(frozen=True)
class Content:
    stream: IO[bytes]
    encoding: str | None
    was_emptied: bool
    """Whether zeros stood where the file's start had been, as when it is emptied while its writer goes on."""


@contextmanager
def unwrapped(stream: IO[bytes], encoding: str | None) -> Iterator[Content]:
    """The content without gzip or leading zeros, and in a form whose line ends are single bytes."""
    with ExitStack() as stack:

        def rewritten(rewrite: Callable[[IO[bytes], IO[bytes]], None]) -> IO[bytes]:
            rewrite(stream, result := stack.enter_context(SpooledTemporaryFile(8 * MB)))
            return result

        if (start := start_of(stream, 8)).startswith(b"\x1f\x8b"):
            stream = rewritten(_unpack)
            start = start_of(stream, 8)
        encoding = _marked_encoding(start) or encoding
        if start.startswith(tob1.SIGNATURE):
            stream = rewritten(tob1.write_as_toa5)
        elif start == bytes(8):
            stream = rewritten(_skip_zeros)
        elif encoding and b"\0" in "\n".encode(encoding):
            stream, encoding = rewritten(partial(_narrow, encoding)), "utf_8"
        yield Content(stream, encoding, was_emptied=start == bytes(8))


def _skip_zeros(stream: IO[bytes], into: IO[bytes]) -> None:
    stream.seek(0)
    while (block := stream.read(MB)) and not into.tell():
        into.write(block.lstrip(b"\0"))
    into.write(block)
    shutil.copyfileobj(stream, into, MB)


def _unpack(stream: IO[bytes], into: IO[bytes]) -> None:
    stream.seek(0)
    try:
        with gzip.GzipFile(fileobj=stream, mode="rb") as packed:
            while block := packed.read(MB):
                into.write(block)
                check_unpacked(into.tell(), stream.tell())
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise PipedeckError(
            f"The gzip data is damaged or cut short: {error}.", "Copy the file again."
        ) from error


def _narrow(encoding: str, stream: IO[bytes], into: IO[bytes]) -> None:
    stream.seek(0)
    decoder = codecs.getincrementaldecoder(encoding)()
    with _decoding():
        while block := stream.read(MB):
            into.write(decoder.decode(block).encode())
