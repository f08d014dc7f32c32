"""A backup file: a compressed tar of a snapshot of the store and the workspace's own files."""

import gzip
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from core.errors import RequestError
from core.system.privacy import private_folder
from core.workspace import ITEM_FOLDERS, SHARED_ID, STORE_FILE, Workspace
from store.snapshots import take_snapshot

CONTENTS = ("secret.key", "rejects", "drafts", "runs", "history", "inbox", "sent", *ITEM_FOLDERS)
"""The folder may hold users' own files too, which are neither saved nor replaced."""


def write_archive(workspace: Workspace, file: BinaryIO, scratch: Path, leave_out: Iterable[str] = ()) -> None:
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1, dereference=True) as archive:
        added: set[tuple[Path, int, int]] = set()
        # A run may replace or merge files at any moment. One of the two passes finds what the snapshot names.
        _add(archive, workspace.home, ("history", "inbox", "sent", *ITEM_FOLDERS), added)
        take_snapshot(workspace.store, scratch / STORE_FILE)
        _add(archive, workspace.home, [name for name in CONTENTS if name not in leave_out], added)
        archive.add(scratch / STORE_FILE, STORE_FILE)


def unpack_archive(path: Path, folder: Path) -> None:
    """Check the whole file as it is unpacked, so that a damaged one is found before anything is replaced."""
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                _unpack(archive, member, folder)
            stream.read()  # The checksum is at the end.
        if not (folder / STORE_FILE).exists():
            raise tarfile.ReadError("it holds no store")
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise RequestError(
            f"{path} is not a whole pipedeck backup: {error}.", "Name a file that `pipedeck backup` wrote."
        ) from error


def _add(
    archive: tarfile.TarFile, home: Path, names: Iterable[str], added: set[tuple[Path, int, int]]
) -> None:
    for path in (path for name in names for path in _files(home / name)):
        with suppress(FileNotFoundError), path.open("rb") as file:
            status = os.fstat(file.fileno())
            if (version := (path, status.st_size, status.st_mtime_ns)) not in added:
                added.add(version)
                archive.addfile(archive.gettarinfo(arcname=str(path.relative_to(home)), fileobj=file), file)


def _files(top: Path) -> Iterable[Path]:
    if top.is_file():
        yield top
    for parent, folders, names in os.walk(top):
        if Path(parent).parent.name == top.name == "runs" and "scratch" in folders:
            folders.remove("scratch")
        yield from (path for name in names if (path := Path(parent, name)).is_file())


def _unpack(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    parts = PurePosixPath(member.name).parts
    ours = bool(parts) and parts[0] in (STORE_FILE, SHARED_ID, *CONTENTS) and ".." not in parts
    if not (ours and member.isfile() and (content := archive.extractfile(member))):
        raise tarfile.ReadError(f"it holds {member.name!r}")
    path = folder.joinpath(*parts)
    private_folder(path.parent)
    path.unlink(missing_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
    path.chmod(member.mode & 0o700)
    os.utime(path, (member.mtime, member.mtime))
