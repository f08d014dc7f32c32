"""The rows that this process last read or wrote of each file of a history.

A poll through a join, a total or a sensor's tests looks at the same recent rows several times, and so does the next.
With tests on 8,000 sensors, decoding them in each poll takes a tenth of its time.
"""

import threading
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from cachetools import LRUCache

_MOST_BYTES = 48 * 2**20


class Decoded(NamedTuple):
    groups: list[int]
    """Of the file's row groups."""
    rows: pa.Table
    """As stored, with any secrets sealed."""


_lock = threading.Lock()
_files = LRUCache[tuple[Path, int], Decoded](_MOST_BYTES, lambda each: each.rows.get_total_buffer_size())


def recall(path: Path) -> Decoded | None:
    key = _key(path)
    with _lock:
        return _files.get(key)


def remember(path: Path, decoded: Decoded) -> None:
    if _files.getsizeof(decoded) <= _MOST_BYTES:
        key = _key(path)
        with _lock:
            _files[key] = decoded


def _key(path: Path) -> tuple[Path, int]:
    """These files never change, but one that is lost or damaged must be noticed."""
    return path, path.stat().st_mtime_ns
