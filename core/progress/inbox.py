"""What was pushed to a source and no run has kept yet. It is a folder of files that only grow.

Whoever receives messages appends them to the open file, a batch to a line. A run seals that file by renaming it,
and saves how far it has read each sealed one together with the rows.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import humanize

from core.errors import PipedeckError
from core.system.disk import locked, locked_if_free, sync
from core.system.privacy import private_file, private_folder, private_opener

ALL = -1
FAILURE = "failure"
"""The note that says why the listener is not connected."""
_OPEN = "open.jsonl"
_FIRST_TIME = re.compile(rb"\n\[\[(\d+),")

Taken = Mapping[str, int]
"""By file, how many of its messages runs have kept, or ALL."""


class Arrival(IntEnum):
    FIRST = 0
    REPEATED = 1
    """Its sender got no acknowledgement, so it may be in the inbox already."""
    RETAINED = 2
    """An old one, which a broker gives to each new subscriber."""
    LOST_SESSION = 3
    """No message. What was sent before this time may be missing."""


class PushedMessage(NamedTuple):
    at: int
    """When it arrived, in microseconds."""
    payload: bytes
    topic: str = ""
    number: int = 0
    """Its sender's, which a repeat has too."""
    arrival: int = Arrival.FIRST


class Backlog(NamedTuple):
    size: int
    """In bytes."""
    since: int
    """When its oldest message arrived, in microseconds."""


class InboxFull(PipedeckError):
    pass


class Inbox:
    def __init__(self, folder: Path, limit: int) -> None:
        """`limit` is in bytes."""
        self._folder, self._limit = folder, limit

    def add(self, messages: Sequence[PushedMessage]) -> None:
        """They are on the disk when this returns."""
        rows = [(at, payload.decode(errors="surrogateescape"), *rest) for at, payload, *rest in messages]
        # The line break comes first, to end a line that a crash has cut short.
        line = b"\n" + json.dumps(rows).encode()
        path = self._folder / _OPEN
        with locked(private_folder(self._folder)):
            is_new = not path.exists()
            with open(path, "ab", opener=private_opener) as file:
                file.write(line)
            sync(path)
            if is_new:
                for folder in path.parents[:4]:  # Up to the workspace's, as each may be new.
                    sync(folder)

    def require_room(self) -> None:
        if sum(map(_size, self._folder.glob("*.jsonl"))) >= self._limit:
            raise InboxFull(
                f"The inbox is full at {humanize.naturalsize(self._limit)}, and takes no more messages.",
                "It empties when the pipeline runs well. For more room, raise the step's `inbox_size`.",
            )

    def seal(self) -> None:
        with locked(private_folder(self._folder)), suppress(FileNotFoundError):
            # Names must rise even if the clock was set back, and never come twice.
            number = max([time.time_ns(), *(int(path.stem) + 1 for path in self._sealed())])
            (self._folder / _OPEN).rename(self._folder / f"{number}.jsonl")
            sync(self._folder)

    def files(self, with_open: bool = False) -> list[str]:
        """Oldest first."""
        paths = self._sealed()
        if with_open:
            paths += self._folder.glob(_OPEN)
        return [path.name for path in paths]

    def messages(self, file: str) -> Iterator[PushedMessage]:
        with suppress(FileNotFoundError), (self._folder / file).open("rb") as lines:
            for line in lines:
                yield from _messages(line)

    def has_unread(self, taken: Taken) -> bool:
        return any(taken.get(path.name) != ALL for path in self._folder.glob("*.jsonl"))

    def drop_read(self, saved: Taken) -> None:
        for path in self._sealed():
            if saved.get(path.name) == ALL:
                path.unlink(missing_ok=True)

    def listening(self) -> AbstractContextManager[bool]:
        """Whether the caller is the one listener. Two would throw each other off the broker."""
        return locked_if_free(private_file(private_folder(self._folder) / "listener.lock"))

    def note(self, name: str) -> dict[str, Any]:
        """What the listener has noted under this name, if anything."""
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads((self._folder / f"{name}.json").read_bytes()))
        return {}

    def save_note(self, name: str, note: dict[str, Any]) -> None:
        if note != self.note(name):
            draft = private_file(private_folder(self._folder) / f"{name}.draft")
            draft.write_text(json.dumps(note))
            sync(draft)
            draft.replace(draft.with_suffix(".json"))
            sync(self._folder)

    def _sealed(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]*.jsonl"))


def backlog_in(folder: Path, taken: Taken) -> Backlog | None:
    """Of all inboxes in a pipeline's folder. Only the start of each file is read, as screens ask often."""
    sizes, times = [], []
    for path in folder.glob("*/*.jsonl"):
        with suppress(FileNotFoundError), path.open("rb") as file:
            if taken.get(path.name) != ALL and (first := _FIRST_TIME.search(file.read(4096))):
                sizes.append(_size(path))
                times.append(int(first[1]))
    return Backlog(sum(sizes), min(times)) if sizes else None


def _messages(line: bytes) -> list[PushedMessage]:
    """A line that was cut short was never acknowledged, so its messages come again."""
    try:
        rows = json.loads(line)
    except ValueError:
        return []
    return [PushedMessage(at, payload.encode(errors="surrogateescape"), *rest) for at, payload, *rest in rows]


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0
