"""Makes the workspace's files and folders for their owner alone.

A umask would do it at one stroke, but would also close the files that pipelines write for other people.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

FILE_MODE, FOLDER_MODE = 0o600, 0o700


def private_folder(folder: Path) -> Path:
    """Make the folder and any missing parents, which `mkdir` would leave open to others."""
    if not folder.is_dir():
        private_folder(folder.parent)
        folder.mkdir(FOLDER_MODE, exist_ok=True)
    return folder


def private_file(path: Path) -> Path:
    """Make the file if it is missing. Whatever then writes to it leaves its mode as it is."""
    os.close(os.open(path, os.O_CREAT | os.O_RDONLY, FILE_MODE))
    return path


def private_opener(path: str, flags: int) -> int:
    """For `open`, to make a file and write it in one go."""
    return os.open(path, flags, FILE_MODE)


def copy_permissions(original: Path, copy: Path) -> None:
    with suppress(PermissionError):  # Only its members may give a file to a group.
        shutil.chown(copy, group=original.stat().st_gid)
    shutil.copymode(original, copy)
