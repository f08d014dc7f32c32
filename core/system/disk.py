"""Locks on files, and making what was written outlast a power cut."""

import ctypes
import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from core.system.privacy import private_folder


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other process or thread holds this file or folder, and hold it."""
    with _opened(path) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def locked_if_free(path: Path) -> Iterator[bool]:
    """Hold the file unless another does, and say whether that worked."""
    with _opened(path) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        except BlockingIOError:
            is_free = False
        yield is_free


def sync(path: Path) -> None:
    """Flush a file's content, or a folder's list of names, to the disk."""
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def sync_disk(folder: Path) -> None:
    """Flush all that was written to the folder's disk. For many files, that is quicker than `sync` on each."""
    if sys.platform != "linux":
        os.sync()
        return
    with _opened(folder) as descriptor:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))


def size_on_disk(folder: Path) -> int:
    size = 0
    with suppress(OSError):
        for parent, _, names in os.walk(folder):
            size += sum(Path(parent, name).lstat().st_blocks * 512 for name in (".", *names))
    return size


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def link_or_copy_tree(source: Path, copy: Path) -> None:
    """Make `copy` hold the same finished files, which must never be changed in place. No source gives no copy."""
    shutil.rmtree(copy, ignore_errors=True)
    for path in (path for path in source.rglob("*") if path.is_file() and path.suffix != ".part"):
        twin = private_folder(copy / path.parent.relative_to(source)) / path.name
        with suppress(FileNotFoundError):  # It was deleted as no longer needed.
            try:
                twin.hardlink_to(path)
            except OSError:  # Some disks have no links.
                shutil.copy2(path, twin)
