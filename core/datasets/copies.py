"""Copies files into the workspace, where only its owner can read them."""
# ruff: noqa: PTH114, PTH123
# Paths are text, since making a Path takes as long as copying a small file.

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from core.datasets.items import Item, ItemFile
from core.system.privacy import private_folder, private_opener
from core.workspace import ITEM_FOLDERS


def place_files(item: Item, files: Iterable[ItemFile], folder: str, home: Path) -> None:
    """Put files of the item into a folder that exists."""
    for file in files:
        if "/" in file.name:
            private_folder(Path(folder, file.name).parent)
        place(item.path_of(file), f"{folder}/{file.name}", home)


def place(source: str, destination: str, home: Path) -> None:
    """A file that pipedeck itself keeps never changes, so it is linked and takes no room."""
    if is_kept(source, home) and not os.path.islink(source):
        with suppress(OSError):
            os.link(source, destination)
            return
    copy_file(source, destination)


def copy_file(source: str | Path, destination: str | Path) -> None:
    with open(source, "rb", 0) as original, open(destination, "xb", 1 << 13, opener=private_opener) as copy:
        shutil.copyfileobj(original, copy)


def is_kept(path: str, home: Path) -> bool:
    """Whether it is one of pipedeck's own copies. A user's folders may lie in the workspace too."""
    return path.startswith(f"{home}/") and path.removeprefix(f"{home}/").partition("/")[0] in ITEM_FOLDERS
