"""Where files are kept: what a place must offer, and the local disk."""

import os
from pathlib import Path
from typing import IO, NamedTuple


class DirEntry(NamedTuple):
    name: str
    is_folder: bool
    size: int = 0
    modified: float = 0
    stamp: str = ""
    """Changes whenever the content may have. Empty if that cannot be told."""


class Storage:
    """The local disk. Paths have forward slashes."""

    prefix = ""
    """What precedes a path when it is shown."""
    is_remote = False
    keeps_empty_folders = True

    def items(self, folder: str) -> list[DirEntry]:
        """Raises FileNotFoundError if there is no such folder."""
        with os.scandir(folder) as entries:
            return [item for entry in entries if (item := _item(entry.name, entry))]

    def item(self, path: str) -> DirEntry | None:
        return _item(Path(path).name, Path(path))

    def open(self, path: str, size: int) -> IO[bytes]:
        return open(path, "rb")  # noqa: PTH123 - a Path takes as long to make as the file to open.

    def close(self) -> None:
        pass


def _item(name: str, entry: os.DirEntry[str] | Path) -> DirEntry | None:
    try:
        if not entry.is_file():
            return DirEntry(name, True) if entry.is_dir() else None
        stat = entry.stat()
    except FileNotFoundError:
        return None  # Renamed since it was listed.
    return DirEntry(
        name, False, stat.st_size, stat.st_mtime, f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
    )


def escaped(name: str) -> str:
    """A name that is not UTF-8 cannot be stored or shown as it is."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()
