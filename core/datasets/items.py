"""An item: a name, some files, and metadata in text."""
# ruff: noqa: PTH116, PTH123
# The path of each file is text, since making a Path of it takes as long as reading a small file.

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from core.datasets.checklist import marked
from core.datasets.waves import require_whole
from core.errors import PipedeckError
from core.formats.clutter import is_clutter
from core.templates import as_text

BATCH = 500
"""Items in one transaction."""
Thing = TypeVar("Thing")

_as_sorted_json = json.JSONEncoder(sort_keys=True).encode
_folder_at = lru_cache(maxsize=1024)(Path)


class ItemFile(NamedTuple):
    name: str
    """The path within the item's folder."""
    size: int
    digest: str


class Lineage(NamedTuple):
    """Where an item's files came from."""

    source: str = ""
    """The user's file or folder. Empty for what was stored before pipedeck noted this."""
    blocks: tuple[tuple[str, str], ...] = ()
    """The name and the version of each block that it has been through."""

    def after(self, block: str, version: str) -> "Lineage":
        return Lineage(self.source, (*self.blocks, (block, version)))

    def to_json(self) -> list[Any]:
        return [self.source, [list(block) for block in self.blocks]]

    @classmethod
    def from_json(cls, value: list[Any] | None) -> "Lineage":
        source, blocks = value or cls()
        return cls(source, tuple((name, version) for name, version in blocks))


@dataclass(frozen=True)
class Item:
    name: str
    folder: Path
    files: tuple[ItemFile, ...]
    metadata: dict[str, str] = field(default_factory=dict)
    dataset: str | None = None
    """The dataset that holds it, whose copy of the metadata a block updates."""
    lineage: Lineage = field(default_factory=Lineage)

    @classmethod
    def at(cls, name: str, path: Path, metadata: Mapping[str, Any] | None = None) -> "Item":
        """The item that a file or a folder makes."""
        folder, names = (path, files_under(path)) if path.is_dir() else (path.parent, [path.name])
        return cls.of(name, str(path), folder, names, metadata)

    @classmethod
    def of(
        cls, name: str, source: str, folder: Path, names: Iterable[str], metadata: Mapping[str, Any] | None
    ) -> "Item":
        files, values = whole_files(folder, names), marked(as_metadata(metadata or {}))
        return cls(_storable(name), folder, files, values, lineage=Lineage(_storable(source)))

    @property
    def path(self) -> str:
        """Its file if it has just one, or else its folder."""
        return self.path_of(self.files[0]) if len(self.files) == 1 else str(self.folder)

    def path_of(self, file: ItemFile) -> str:
        return f"{self.folder}/{file.name}"

    @property
    def base_name(self) -> str:
        """The name's last part, fit to name a folder."""
        last = PurePosixPath(self.name).name
        return last if last.strip(".") else "item"

    def path_in_dataset(self, file: ItemFile) -> str:
        return (
            self.name if len(self.files) == 1 and file.name == self.base_name else f"{self.name}/{file.name}"
        )

    def exists(self) -> bool:
        """Whether its files are still there, at the size that they had."""
        try:
            return all(os.stat(self.path_of(file)).st_size == file.size for file in self.files)
        except OSError:
            return False

    def to_json(self) -> list[Any]:
        files = [list(file) for file in self.files]
        return [self.name, str(self.folder), files, self.metadata, self.dataset, self.lineage.to_json()]

    @classmethod
    def from_json(cls, value: list[Any]) -> "Item":
        name, folder, files, metadata, dataset, *later = value
        lineage = Lineage.from_json(next(iter(later), None))
        return cls(name, _folder_at(folder), files_from_json(files), marked(metadata), dataset, lineage)


def in_batches(things: Sequence[Thing]) -> Iterator[Sequence[Thing]]:
    return (things[start : start + BATCH] for start in range(0, len(things), BATCH))


def files_from_json(files: Iterable[Iterable[Any]]) -> tuple[ItemFile, ...]:
    return tuple(map(ItemFile._make, files))


def as_metadata(values: Mapping[str, Any]) -> dict[str, str]:
    return {_storable(key): _storable(as_text(value)) for key, value in values.items() if value is not None}


def digest_of(*values: Any) -> str:
    return hashlib.sha256(_as_sorted_json(values).encode()).hexdigest()[:32]


def files_under(folder: Path) -> list[str]:
    """The files at any depth, but for clutter. Links are followed; a broken one is listed, so reading it fails."""
    return sorted(_walk(str(folder), "", (str(folder),)))


def _walk(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_clutter(entry.name):
                continue
            if entry.is_dir():
                if not (entry.is_symlink() and _leads_back(entry.path, above)):
                    yield from _walk(entry.path, f"{prefix}{entry.name}/", (*above, entry.path))
            elif entry.is_file() or (entry.is_symlink() and not Path(entry).exists()):
                yield prefix + entry.name


def _leads_back(link: str, above: tuple[str, ...]) -> bool:
    target = Path(link).resolve()
    return any(Path(folder).resolve().is_relative_to(target) for folder in above)


def describe_files(folder: Path, names: Iterable[str]) -> tuple[ItemFile, ...]:
    return tuple(
        ItemFile(_storable(name), *hash_file(f"{folder}/{name}", hashlib.sha256())) for name in names
    )


def whole_files(folder: Path, names: Iterable[str]) -> tuple[ItemFile, ...]:
    """Those of an item, none of which may be cut short."""
    files = describe_files(folder, names)
    for file in files:
        require_whole(f"{folder}/{file.name}")
    return files


def hash_file(path: str | Path, digest: "hashlib._Hash") -> tuple[int, str]:
    """The file's size and its digest."""
    with open(path, "rb") as file:
        hashlib.file_digest(file, lambda: digest)
        return file.tell(), digest.hexdigest()


def _storable(text: str) -> str:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise PipedeckError(f"{text[:200]!a} is not valid text.", "Use UTF-8 in names and metadata.")
    return text
