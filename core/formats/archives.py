"""Finds the files of data in a zip archive, and unpacks them within limits."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import IO

from core.errors import PipedeckError, suggest
from core.formats.clutter import is_clutter
from core.formats.content import MB, check_unpacked

_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_ABOUT_THE_DATA = ("readme*", "licen[cs]e*", "*.pdf", "*.png", "*.jpg", "*.md")
_MOST_MEMBERS = 10_000
_README_BYTES = 64 * 1024


@contextmanager
def _opened(stream: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(stream) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise PipedeckError(
            f"This is not a whole workbook or zip archive: {error}.", "Copy the file again."
        ) from error
    except (RuntimeError, NotImplementedError) as error:
        raise PipedeckError(
            "The archive needs a password, or is packed in an unusual way.", "Unpack it and read the result."
        ) from error


def is_workbook(stream: IO[bytes]) -> bool:
    with _opened(stream) as archive:
        return not _WORKBOOK_PARTS.isdisjoint(archive.namelist())


def members_of(stream: IO[bytes], pattern: str | None) -> list[str]:
    """The files to read, by name. `pattern` is the setting `member`."""
    size = stream.seek(0, 2)
    with _opened(stream) as archive:
        files = [member for member in archive.infolist() if member.file_size]
    names = sorted(
        {member.filename for member in files if not is_clutter(PurePosixPath(member.filename).name)}
    )
    if pattern:
        wanted = [name for name in names if _matches(name, pattern)]
        if not wanted:
            raise PipedeckError(f"The archive has no file {pattern}.", suggest(pattern, names))
    else:
        wanted = [name for name in names if not any(_matches(name, about) for about in _ABOUT_THE_DATA)]
    if len(wanted) > _MOST_MEMBERS:
        raise PipedeckError(
            f"The archive has over {_MOST_MEMBERS:,} files.", "Unpack it and read the folder."
        )
    check_unpacked(sum(member.file_size for member in files), size)
    return wanted


def readme_of(stream: IO[bytes]) -> bytes:
    """The start of the archive's readme, if it has one."""
    with _opened(stream) as archive:
        for name in archive.namelist():
            if _matches(name, "readme*"):
                with archive.open(name) as member:
                    return member.read(_README_BYTES)
    return b""


def _matches(name: str, pattern: str) -> bool:
    return any(fnmatch(each.lower(), pattern.lower()) for each in (name, PurePosixPath(name).name))


def unpacked(stream: IO[bytes], names: list[str]) -> Iterator[tuple[str, IO[bytes]]]:
    """Each file in turn. It is closed when the next is asked for."""
    with _opened(stream) as archive:
        for name in names:
            with SpooledTemporaryFile(8 * MB) as content:
                with archive.open(name) as member:
                    shutil.copyfileobj(member, content, MB)
                yield name, content
