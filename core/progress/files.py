"""How far each file was read. A file is known by its content, so it may be renamed, moved or touched."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, MutableMapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from core.connections.files.listing import File
from core.connections.files.storage import escaped
from core.formats.content import MB
from core.formats.text.lines import BLOCK, Offset, TextFile
from core.history.provenance import new_file

_EDGE = 4096
_REMEMBERED_SECONDS = 8 * 86_400
_CHECKED_AT_ONCE = MB
_TRUSTED_SECONDS = 86_400


class FilePosition(NamedTuple):
    file: int = 0
    """Its number in the history. A position from before there was a history has none."""
    stamp: str = ""
    """The file's stamp when it was read to its end."""
    offset: int = 0
    lines: int = 0
    unended: int = 0
    """The length of the last line that was read, if it had no line end."""
    waited_at: int | None = None
    """The file's size when its last line was left unread, unless an earlier run saw the file end with a line end."""
    data_start: int = 0
    header: Sequence[int] | None = None
    """The offset and lines before the header that holds for the next rows, unless that is the file's first."""
    was_rewritten: bool | None = None
    """Whether other content stood under its name before, so that it may have lost its header."""
    digest: int = 0
    """Of all that was read; `head` and `tail` are of its two ends."""
    head: int = 0
    tail: int = 0
    first: int | None = None
    """With `last`, the span of its readings, in microseconds."""
    last: int | None = None
    station: str = ""
    parts: Mapping[str, str] = {}
    gone_at: float | None = None
    trusted_since: float | None = None
    """When it was first resumed with no look between its two ends."""

    @property
    def has_rows(self) -> bool:
        return self.offset > self.data_start

    def advanced(self, content: TextFile, to: Offset, unended: int = 0) -> "FilePosition":
        digest = _digest(content, self.offset, to.offset, self.digest)
        tail = _digest(content, max(to.offset - _EDGE, 0), to.offset)
        head = self.head if self.offset >= _EDGE else _digest(content, 0, min(to.offset, _EDGE))
        header = [to.header.offset, to.header.lines] if to.header else None
        return self._replace(
            offset=to.offset,
            lines=to.lines,
            header=header,
            unended=unended,
            digest=digest,
            head=head,
            tail=tail,
        )

    def may_be_cut_to(self, content: TextFile) -> bool:
        """Whether the content could be the start of what was read, up to the middle of a line."""
        if self.unended or content.size >= self.offset or not content.unended_line():
            return False
        return content.size < _EDGE or self.head == _digest(content, 0, _EDGE)

    def has_ends_in(self, content: TextFile) -> bool:
        return (
            self.offset <= content.size
            and self.head == _digest(content, 0, min(self.offset, _EDGE))
            and self.tail == _digest(content, max(self.offset - _EDGE, 0), self.offset)
        )


def _digest(content: TextFile, start: int, end: int, digest: int = 0) -> int:
    """A CRC can be continued, so what was added is enough to bring it up to date."""
    for at in range(start, end, BLOCK):
        digest = zlib.crc32(content.read(at, min(at + BLOCK, end)), digest)
    return digest


class FileProgress:
    def __init__(self, memory: MutableMapping[str, Any], files: Sequence[File], now: float) -> None:
        self._memory, self._now = memory, now
        self._stamps = {escaped(file.path): file.item.stamp for file in files}
        self._before = dict(memory)
        self._owners: dict[int, str] = {}

    def get(self, path: str) -> FilePosition | None:
        return FilePosition(**self._memory[key]) if (key := escaped(path)) in self._memory else None

    def save(self, path: str, entry: FilePosition) -> None:
        fields = zip(entry._fields, entry, strict=True)
        self._memory[escaped(path)] = {name: value for name, value in fields if value or value == 0}

    @property
    def predates_history(self) -> bool:
        return any("file" not in entry for entry in self._before.values())

    def give_up_old_positions(self) -> None:
        """Number those that could not be read again, as their files are gone or changed."""
        for path, entry in list(self._memory.items()):
            if "file" not in entry:
                self._memory[path] = entry | {"file": new_file()}

    def number(self, path: str, entry: FilePosition | None) -> int:
        """The entry's number, unless another path has taken it in this run, as when a file is rotated."""
        number = entry.file if entry else 0
        return number if number and self._owners.setdefault(number, path) == path else new_file()

    def is_unchanged(self, path: str) -> bool:
        entry = self._before.get(path := escaped(path), {})
        is_settled = "gone_at" not in entry and not self._is_overdue(entry.get("trusted_since"))
        return is_settled and path in self._stamps and entry.get("stamp") == self._stamps[path]

    def _is_overdue(self, trusted_since: float | None) -> bool:
        return trusted_since is not None and self._now - trusted_since >= _TRUSTED_SECONDS

    def missing(self) -> dict[str, FilePosition]:
        return {
            path: FilePosition(**self._before[path]) for path in self._before.keys() - self._stamps.keys()
        }

    def mark_missing(self) -> None:
        """They are remembered for some days, in case they come back or turn up under another name."""
        for path, entry in self.missing().items():
            if entry.gone_at is None:
                self.save(path, (self.get(path) or entry)._replace(gone_at=self._now))
            elif self._now - entry.gone_at > _REMEMBERED_SECONDS:
                del self._memory[path]

    def confirm(self, entry: FilePosition | None, content: TextFile) -> FilePosition | None:
        """The entry, if the content starts with the rows that it has read.

        A large file that grows is read whole only once a day, which finds an edit in its middle.
        """
        if not (entry and entry.has_rows and entry.has_ends_in(content)):
            return None
        is_costly = _CHECKED_AT_ONCE < entry.offset < content.size
        if is_costly and not self._is_overdue(entry.trusted_since):
            return entry._replace(trusted_since=entry.trusted_since or self._now)
        return (
            entry._replace(trusted_since=None) if entry.digest == _digest(content, 0, entry.offset) else None
        )

    def recognise(self, file: File, content: TextFile) -> FilePosition | None:
        """What was read of this content under another name, which no longer holds it."""
        if not self._displaced:
            return None
        own = self.get(file.path)
        candidates = [
            entry
            for length, by_head in self._displaced.items()
            if length <= content.size
            for entry in by_head.get(_digest(content, 0, length), ())
        ]
        candidates.sort(key=lambda entry: -entry.offset)
        others = (entry for entry in candidates if entry != own and entry.parts == file.parts)
        return next(filter(None, (self.confirm(entry, content) for entry in others)), None)

    @cached_property
    def _displaced(self) -> dict[int, dict[int, list[FilePosition]]]:
        """The entries of files that changed or went, by the length and digest of their heads."""
        index: dict[int, dict[int, list[FilePosition]]] = defaultdict(lambda: defaultdict(list))
        for path, fields in self._before.items():
            if not self.is_unchanged(path) and (entry := FilePosition(**fields)).has_rows:
                index[min(entry.offset, _EDGE)][entry.head].append(entry)
        return index
