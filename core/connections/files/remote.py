"""What all servers of files share. Only the ranges that are read are fetched, all from one version of a file.

A server that stands in the way gives a `ConnectionFailure` that says how.
"""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.files.storage import DirEntry, Storage, escaped
from core.connections.gate import Gate
from core.errors import PipedeckError
from store.errors import install_hint

_KEPT_START = 64 * 1024
_DRAFT, _SET_ASIDE = ".part", ".old~"


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise PipedeckError(f"{extra}:// needs {module}.", install_hint(extra))


class Remote(Storage):
    is_remote = True
    _host: str
    _gate = Gate()
    """For a server at which each request is a login."""

    def download(self, path: str, local: Path) -> None:
        """Makes no file if the server has none. One that a broken upload left set aside stands for it."""
        for name in (path, path + _SET_ASIDE):
            with suppress(FileNotFoundError), self.reaching(name):
                return self._get(name, local)
        local.unlink(missing_ok=True)
        return None

    def upload(self, local: Path, path: str) -> None:
        """Nobody sees a part of the file under its name. Missing folders are made."""
        with self.reaching(path, "written"):
            self._put(local, path + _DRAFT)
            try:
                self._rename(path + _DRAFT, path)
            except Exception:
                if self.item(path) is None:
                    raise
                # Some servers, such as those on Windows, rename nothing over a file.
                with suppress(Exception):
                    self._delete(path + _SET_ASIDE)
                self._rename(path, path + _SET_ASIDE)
                self._rename(path + _DRAFT, path)
                self._delete(path + _SET_ASIDE)

    def delete(self, path: str) -> None:
        with self.reaching(path, "deleted"):
            self._delete(path)

    def _get(self, path: str, local: Path) -> None:
        raise NotImplementedError

    def _put(self, local: Path, path: str) -> None:
        raise NotImplementedError

    def _rename(self, old: str, new: str) -> None:
        raise NotImplementedError

    def _delete(self, path: str) -> None:
        raise NotImplementedError

    @contextmanager
    def reaching(self, path: str, verb: str = "read") -> Iterator[None]:
        with self._gate.connecting():
            try:
                yield
            except PipedeckError:
                raise
            except Exception as error:  # The errors of asyncssh and botocore share no other base class.
                raise self._diagnose(error, escaped(path), verb) from error

    def _replaced(self, path: str) -> PipedeckError:
        message = f"{self.prefix}{path} was replaced while it was being read."
        return PipedeckError(message, "The next run reads the new one.")

    def _diagnose(self, error: Exception, path: str, verb: str) -> Exception:
        if isinstance(error, FileNotFoundError) and verb == "read":
            return FileNotFoundError(path)
        if isinstance(error, FileNotFoundError):
            return PipedeckError(f"There is no place for {self.prefix}{path}.", "Check `path`.")
        if isinstance(error, PermissionError):
            message, hint = f"{self.prefix}{path} may not be {verb}: {error}", "Check what the login allows."
            return ConnectionFailure(message, hint, Obstacle.NO_PERMISSION, self._host)
        action = "read from" if verb == "read" else "write to"
        message = f"Cannot {action} {self._host}: {str(error) or type(error).__name__}"
        hint = "Check the address, and that the server is up."
        return ConnectionFailure(message, hint, Obstacle.UNREACHABLE, self._host)


class RangedFile(io.RawIOBase):
    """The start is kept, since the format, the header and the file's progress all look at it."""

    def __init__(
        self, fetch: Callable[[int, int], bytes], size: int, release: Callable[[], None] | None = None
    ) -> None:
        self._fetch_range, self._size, self._release = fetch, size, release
        self._position = 0
        self._start = self._fetch(0, min(size, _KEPT_START))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start, end = self._position, self._size if size < 0 else min(self._position + size, self._size)
        content = self._start[start:end] + self._fetch(max(start, len(self._start)), end)
        self._position += len(content)
        return content

    def close(self) -> None:
        if self._release and not self.closed:
            self._release()
        super().close()

    def _fetch(self, start: int, end: int) -> bytes:
        return self._fetch_range(start, end) if start < end else b""


def timed_entry(name: str, size: int, modified: float | None) -> DirEntry:
    """Times are whole seconds, so a file that was written just now can change again without showing it."""
    is_settled = modified is not None and abs(time.time() - modified) > 2
    return DirEntry(name, False, size, modified or 0, f"{size}:{modified}" if is_settled else "")
