"""Tells a WAV file that was cut short, as by a dead battery or a broken upload. Most readers give the part as all."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

from core.errors import PipedeckError

_ENDINGS = (".wav", ".wave", ".bwf", ".rf64")
_BYTE_ORDERS = {b"RIFF": "<", b"RF64": "<", b"BW64": "<", b"RIFX": ">"}
_FILE_HEADER, _CHUNK_HEADER = 12, 8
_MOST_CHUNKS = 1000
_PLACEHOLDERS = range(2**31 - 2**16, 2**31 + 2**8), range(2**32 - 2**16, 2**32)
"""A recorder that writes to a pipe cannot know the length, and states 0 or about the most that the field holds."""


class CutShort(PipedeckError):
    pass


def require_whole(path: str) -> None:
    """Any file that is no WAV passes."""
    size, needed = _sizes(path, path)
    if size < needed:
        raise CutShort(
            f"{path.rpartition('/')[2]} is cut short: it has {size:,} bytes, and its header needs {needed:,}.",
            "Copy it again, or mend its header.",
        )


def is_cut_short(path: str, name: str) -> bool:
    """For a copy that is not kept under its `name`."""
    try:
        size, needed = _sizes(path, name)
    except FileNotFoundError:
        return False
    return size < needed


def _sizes(path: str, name: str) -> tuple[int, int]:
    """The bytes that the file has, and those that it needs."""
    if not name.lower().endswith(_ENDINGS):
        return 0, 0
    with open(path, "rb") as file:  # noqa: PTH123
        return os.fstat(file.fileno()).st_size, max(_stated_ends(file), default=0)


def _stated_ends(file: BinaryIO) -> Iterator[int]:
    """Where each part ends, up to the sound. What follows that is only notes."""
    header = file.read(_FILE_HEADER)
    if len(header) < _FILE_HEADER and any(mark.startswith(header[:4]) for mark in _BYTE_ORDERS):
        yield _FILE_HEADER
    if not ((order := _BYTE_ORDERS.get(header[:4])) and header[8:] == b"WAVE"):
        return
    long_length = 0
    for _ in range(_MOST_CHUNKS):
        start = file.tell() + _CHUNK_HEADER
        if len(chunk := file.read(_CHUNK_HEADER)) < _CHUNK_HEADER:
            yield start
            return
        name, length = struct.unpack(f"{order}4sI", chunk)
        if name == b"data":
            is_unknown = any(length in each for each in _PLACEHOLDERS)
            yield start + (long_length if is_unknown else length)
            return
        if not name.isascii() or not name.decode().isprintable():
            return  # Its writer has left out a padding byte, so nothing after this can be judged.
        if name == b"ds64":  # RF64 has the sound's length here. A stream leaves it 0, or -1.
            long_length = int.from_bytes(file.read(16)[8:], "little", signed=True)
        file.seek(start + length + length % 2)
