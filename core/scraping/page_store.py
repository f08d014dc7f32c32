"""The workspace's saved answers, a file for each. Any of them may be deleted at any time."""

import json
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import pyarrow as pa

from core.errors import PipedeckError
from core.secrets.scrubber import Scrubber
from core.secrets.vault import seal, unseal
from core.system.privacy import private_file, private_folder, private_opener
from core.workspace import Workspace

MOST_BYTES = 2 * 10**9
MOST_BYTES_A_RUN = MOST_BYTES // 4
KEPT_SECONDS = 30 * 86_400
_TIDY_EVERY_SECONDS = 3600
_LEAST_FILE_SIZE = 4096
_PLAIN, _SEALED = b"p", b"s"


@dataclass(frozen=True)
class SavedPage:
    url: str
    """Where the answer came from, after any redirects."""
    status: int
    headers: dict[str, str]
    asked_at: float
    content: bytes


class PageStore:
    """Threads may share it. In a run that knows a secret, pages are encrypted, since they may echo it."""

    def __init__(self, workspace: Workspace, scrubber: Scrubber, room: int = MOST_BYTES_A_RUN) -> None:
        self._workspace, self._scrubber, self._room = workspace, scrubber, room
        self._folder = private_folder(workspace.home / "cache" / "pages")

    def get(self, key: str) -> SavedPage | None:
        try:
            stored = (self._folder / key).read_bytes()
            packed = stored[1:]
            if stored.startswith(_SEALED):
                packed = b64decode(unseal(self._workspace, [packed.decode()])[0] or "")
            heading, _, content = packed.partition(b"\n")
            url, status, headers, asked_at, size = json.loads(heading)
            return SavedPage(
                url, status, headers, asked_at, pa.decompress(content, size, "lz4", asbytes=True)
            )
        except (OSError, ValueError, PipedeckError):  # Missing, cut short by a crash, or under another key.
            return None

    def put(self, key: str, page: SavedPage) -> None:
        if self._room <= 0:
            return
        heading = json.dumps([page.url, page.status, page.headers, page.asked_at, len(page.content)])
        packed = heading.encode() + b"\n" + pa.compress(page.content, "lz4", asbytes=True)
        if self._scrubber.pattern:
            stored = _SEALED + seal(self._workspace, [b64encode(packed).decode()])[0].encode()
        else:
            stored = _PLAIN + packed
        self._room -= max(len(stored), _LEAST_FILE_SIZE)
        unfinished = self._folder / f"{uuid4().hex}.part"
        with open(unfinished, "wb", opener=private_opener) as file:
            file.write(stored)
        unfinished.replace(self._folder / key)

    def close(self) -> None:
        tidied = self._folder.with_name("pages-tidied")
        if not tidied.exists() or time.time() - tidied.stat().st_mtime > _TIDY_EVERY_SECONDS:
            private_file(tidied).touch()
            tidy(self._folder, time.time() - KEPT_SECONDS, MOST_BYTES)


def tidy(folder: Path, oldest: float, most_bytes: int) -> None:
    """Delete the pages that were last asked for before a time, and then the oldest that do not fit."""
    found = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # Another run may be at work here.
            status = path.stat()
            found.append((status.st_mtime, max(status.st_size, _LEAST_FILE_SIZE), path))
    for used_at, size, path in sorted(found, reverse=True):
        most_bytes -= size
        if used_at < oldest or most_bytes < 0:
            path.unlink(missing_ok=True)
