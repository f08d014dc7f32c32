"""Which steps a worker is in, and whether it gets on. It is a file, so that it outlives a killed worker."""

import json
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from core.system.privacy import private_file

_FILE = "activity.json"

Deadlines = dict[str, float | None]
"""The steps at work, the latest last, each with the monotonic time by which it must be done."""


class Activity:
    def __init__(self, run_folder: Path) -> None:
        self._path = run_folder / _FILE
        self._file = private_file(self._path).open("wb", buffering=0)
        self._lock = threading.Lock()
        self._steps: Deadlines = {}

    def enter(self, step: str, seconds_left: float | None) -> None:
        with self._lock:
            self._steps[step] = None if seconds_left is None else time.monotonic() + seconds_left
            self._write(self._steps)

    def leave(self, step: str) -> None:
        with self._lock:
            self._steps.pop(step, None)
            # Between two steps, the last one is the best answer to where the run was.
            self._write(self._steps or {step: None})

    def show_progress(self) -> None:
        with suppress(OSError):
            os.utime(self._path)

    def _write(self, steps: Deadlines) -> None:
        self._file.seek(0)
        self._file.write(json.dumps(steps).encode() + b"\n")

    def close(self) -> None:
        self._file.close()
        self._path.unlink(missing_ok=True)


def current_step(run_folder: Path) -> str:
    """Of a source that reads ahead and a step behind it, the one that has been at its work for longer."""
    return next(iter(_read(run_folder)), "")


def overdue_step(run_folder: Path) -> str | None:
    now = time.monotonic()
    return next((step for step, due in _read(run_folder).items() if due is not None and due < now), None)


def has_deadline(run_folder: Path) -> bool:
    return any(_read(run_folder).values())


def last_progress(run_folder: Path) -> int | None:
    """A time that changes for as long as the run gets on."""
    with suppress(OSError):
        return (run_folder / _FILE).stat().st_mtime_ns
    return None


def _read(run_folder: Path) -> Deadlines:
    with suppress(OSError, ValueError):
        return dict(json.loads((run_folder / _FILE).read_bytes().partition(b"\n")[0]))
    return {}
