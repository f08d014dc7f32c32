"""Named pipes through which any process on this machine wakes a supervisor, or finds that it has died.

A wakeup only saves time. Supervisors also look at the store every second, and their leases lapse.
"""

import errno
import os
from contextlib import suppress
from pathlib import Path

from core.system.privacy import FILE_MODE, private_folder


class Wakeup:
    """The listening end. It can be waited on like a socket."""

    def __init__(self, path: Path) -> None:
        private_folder(path.parent)
        try:
            os.mkfifo(path, FILE_MODE)
        except OSError as error:
            error.filename = str(path.parent)
            raise
        self._path = path
        # Open for writing too, or the pipe would read as ended whenever nobody else has it open.
        self._descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def fileno(self) -> int:
        return self._descriptor

    def wake(self) -> None:
        wake(self._path)

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._descriptor, 65536)

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        os.close(self._descriptor)


def wake(path: Path) -> None:
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, b".")
        finally:
            os.close(descriptor)


def is_abandoned(path: Path) -> bool:
    """Whether the pipe is there with nobody listening, which proves that its process is gone."""
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
    except OSError as error:
        return error.errno == errno.ENXIO
    return False
