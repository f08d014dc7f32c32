"""Finds the files that a pattern names. `{name}` in it is a wildcard whose match is kept."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from core.connections.files.storage import DirEntry, Storage
from core.errors import PipedeckError
from core.formats.clutter import UNFINISHED, is_clutter

_NAMED_PART = re.compile(r"(?<!\{)\{(\w+)\}")
_DEEPEST = 32


class File(NamedTuple):
    path: str
    item: DirEntry
    parts: Mapping[str, str]
    """What each `{name}` matched."""


def part_names(pattern: str) -> list[str]:
    return list(dict.fromkeys(_NAMED_PART.findall(pattern)))


def split_pattern(storage: Storage, start: str, pattern: str) -> tuple[str, list[str]]:
    """The path before the first wildcard, and the segments from there on."""
    segments = [segment for segment in pattern.split("/") if segment not in ("", ".")]
    while segments:
        path = posixpath.join(start, segments[0])
        if is_pattern(segments[0]) and not storage.item(path):
            break
        start, segments = path, segments[1:]
    return start, segments


def find_files(
    storage: Storage, start: str, pattern: str, folders_too: bool = False, was_there: bool = False
) -> list[File]:
    """The matches below `start`, oldest first, so that a later correction wins. A folder means its files.

    In S3 a folder goes with its last file, so one that `was_there` in an earlier run is empty and not missing.
    """
    start, segments = split_pattern(storage, start, pattern)
    if not segments and (item := storage.item(start)) and not item.is_folder:
        return [File(start, item, {})]
    try:
        found = _walk(storage, start, segments or ["*"], {}, 0)
        files = [file for file in found if folders_too or not file.item.is_folder]
    except (FileNotFoundError, NotADirectoryError) as error:
        raise PipedeckError(
            f"There is no {'folder' if segments else 'file or folder'} {storage.prefix}{start}.",
            "Check `path`." if storage.is_remote else "Check `path`, and that its disk is mounted.",
        ) from error
    if not (files or storage.keeps_empty_folders or was_there or storage.item(start)):
        raise PipedeckError(f"There is no folder or file {storage.prefix}{start}.", "Check `path`.")
    return sorted(
        {file.path: file for file in files}.values(), key=lambda file: (file.item.modified, file.path)
    )


def find_relatives(storage: Storage, path: str, parts: Mapping[str, str]) -> list[File]:
    """The names that a file may have been given when it was set aside: log.dat.backup, log_1.dat and so on."""
    folder, name = posixpath.split(path)
    try:
        items = storage.items(folder)
    except FileNotFoundError:
        return []
    stem = posixpath.splitext(name)[0]
    return [
        File(posixpath.join(folder, i.name), i, parts)
        for i in items
        if i.name.startswith(stem) and not i.is_folder
    ]


def is_pattern(segment: str) -> bool:
    return any(sign in segment for sign in "*?[") or bool(_NAMED_PART.search(segment))


def _walk(
    storage: Storage, folder: str, segments: Sequence[str], parts: Mapping[str, str], depth: int
) -> Iterator[File]:
    segment, rest = segments[0], segments[1:]
    if segment == "**":
        yield from _walk(storage, folder, rest or ["*"], parts, depth)
    for item in storage.items(folder):
        name = item.name.lstrip("/")  # A key in S3 may have several slashes in a row.
        if name != segment and _is_passed_over(name, segment):
            continue
        path = f"{folder.rstrip('/')}/{item.name}"
        if segment == "**":
            if item.is_folder and depth < _DEEPEST:
                yield from _walk(storage, path, segments, parts, depth + 1)
        elif (found := _matcher(segment).match(name)) and (item.is_folder or not rest):
            named = found.groupdict()
            if all(parts.get(name, value) == value for name, value in named.items()):
                known = {**parts, **named}
                if rest:
                    yield from _walk(storage, path, rest, known, depth)
                else:
                    yield File(path, item, known)


def _is_passed_over(name: str, segment: str) -> bool:
    if name.endswith(UNFINISHED) and not segment.endswith(UNFINISHED):
        return True
    return is_clutter(name) and not segment.startswith(".")


@cache
def _matcher(segment: str) -> re.Pattern[str]:
    """Letter case is ignored, since a card from a logger holds DATA.CSV."""
    pattern, seen = "", set()
    for index, piece in enumerate(_NAMED_PART.split(segment)):
        if index % 2:
            pattern += f"(?P={piece})" if piece in seen else f"(?P<{piece}>.+?)"
            seen.add(piece)
        else:
            pattern += "".join(
                ".*" if sign == "*" else fnmatch.translate(sign)[:-2] for sign in re.split(r"(\*)", piece)
            )
    return re.compile(rf"(?:{pattern}|{re.escape(segment)})\Z", re.I | re.S)
