"""A file's content: unpacked, within limits, and as text."""

import codecs
import gzip
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

import charset_normalizer

from core.errors import PipedeckError

MB = 2**20
LONGEST_LINE = 16 * MB
LARGEST_DOCUMENT = 512 * MB
"""For formats that must be held in memory whole."""
_UNPACKED_FREELY, _HIGHEST_RATIO = 128 * MB, 200

# In order of preference. Left to rank all code pages, the library takes a file of numbers with one ° for Chinese.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def encoding_of(data: bytes) -> str:
    matches = charset_normalizer.from_bytes(data, cp_isolation=_USUAL_ENCODINGS, threshold=math.inf)
    if not matches:
        raise PipedeckError(
            "The text is not UTF-8, UTF-16 or cp1252.", "Set `encoding`, such as cp1250 or cp932."
        )
    return min((match.encoding for match in matches), key=_USUAL_ENCODINGS.index)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (UnicodeError, LookupError) as error:
        raise PipedeckError(f"The text cannot be decoded: {error}.", "Check `encoding`.") from error


def decode(data: bytes, encoding: str | None) -> str:
    with _decoding():
        return data.decode(encoding or encoding_of(data))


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


@contextmanager
def unwrapped(stream: IO[bytes], encoding: str | None) -> Iterator[tuple[IO[bytes], str | None]]:
    """The content and its encoding, without gzip, and in a form whose line ends are single bytes."""
    with SpooledTemporaryFile(8 * MB) as unpacked, SpooledTemporaryFile(8 * MB) as narrowed:
        if start_of(stream, 2) == b"\x1f\x8b":
            _unpack(stream, unpacked)
            stream = unpacked
        if (start := start_of(stream, 4)).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = encoding or ("utf_32" if start == codecs.BOM_UTF32_LE else "utf_16")
        if encoding and b"\0" in "\n".encode(encoding):
            _narrow(stream, encoding, narrowed)
            stream, encoding = narrowed, "utf_8"
        yield stream, encoding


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


def _narrow(stream: IO[bytes], encoding: str, into: IO[bytes]) -> None:
    stream.seek(0)
    decoder = codecs.getincrementaldecoder(encoding)()
    with _decoding():
        while block := stream.read(MB):
            into.write(decoder.decode(block).encode())
