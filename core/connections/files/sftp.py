"""Files on an SFTP server."""

import posixpath
import stat
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from core.connections.files.remote import RangedFile, Remote, require, timed_entry
from core.connections.files.storage import DirEntry
from core.errors import PipedeckError


class Sftp(Remote):
    """A login uses the password, the key file or else the user's own keys. /~/ is the user's home folder."""

    def __init__(
        self,
        server: str,
        password: str | None,
        key_file: Path | None,
        known_hosts: Path,
        host_key: str | None = None,
    ) -> None:
        require("asyncssh", "sftp")
        from core.connections.files.ssh import Session, SshAccount

        if key_file and not key_file.is_file():
            raise PipedeckError(f"There is no key file {key_file}.", "Check `key_file` under `sftp`.")
        address = urlsplit(f"//{server}")
        self._host = address.hostname or ""
        self.prefix = f"sftp://{server.rpartition('@')[2]}"
        user = unquote(address.username or "") or None
        password = password or unquote(address.password or "") or None
        with self.reaching("/"):
            self._session = Session(
                SshAccount(self._host, address.port or 22, user, password, key_file, known_hosts, host_key)
            )

    def items(self, folder: str) -> list[DirEntry]:
        with self.reaching(folder):
            listed = self._session.gather(self._session.files.scandir(_on_server(folder)))
        found = []
        for entry in listed:
            name = str(entry.filename)
            if stat.S_ISLNK(entry.attrs.permissions or 0):
                found.append(self.item(posixpath.join(folder, name)))
            elif name not in (".", ".."):
                found.append(_sftp_entry(name, entry.attrs))
        return [item for item in found if item]

    def item(self, path: str) -> DirEntry | None:
        try:
            with self.reaching(path):
                attributes = self._session.ask(self._session.files.stat(_on_server(path)))
        except FileNotFoundError:
            return None
        return _sftp_entry(posixpath.basename(path), attributes)

    def open(self, path: str, size: int) -> IO[bytes]:
        """The file stays open, so that another one which takes its name meanwhile is not mixed in."""
        with self.reaching(path):
            file = self._session.open(_on_server(path))

        def fetch(start: int, end: int) -> bytes:
            with self.reaching(path):
                return self.fetch(file, start, end)

        def release() -> None:
            with suppress(Exception):  # A lost connection has closed the file already.
                self._session.ask(file.close())

        return RangedFile(fetch, size, release)  # type: ignore[return-value]

    def fetch(self, file: Any, start: int, end: int) -> bytes:
        return self._session.read(file, start, end)

    def close(self) -> None:
        self._session.close()

    def _get(self, path: str, local: Path) -> None:
        self._session.copy(self._session.files.get, _on_server(path), local)

    def _put(self, local: Path, path: str) -> None:
        if self.item(folder := posixpath.dirname(path)) is None:
            self._session.ask(self._session.files.makedirs(_on_server(folder), exist_ok=True))
        self._session.copy(self._session.files.put, local, _on_server(path))

    def _rename(self, old: str, new: str) -> None:
        self._session.rename(_on_server(old), _on_server(new))

    def _delete(self, path: str) -> None:
        self._session.ask(self._session.files.remove(_on_server(path)))


def _on_server(path: str) -> str:
    """A session starts in the user's home folder."""
    return "." + path[2:] if f"{path}/".startswith("/~/") else path


def _sftp_entry(name: str, attributes: Any) -> DirEntry:
    entry = timed_entry(name, attributes.size or 0, float(attributes.mtime or 0))
    return entry._replace(is_folder=stat.S_ISDIR(attributes.permissions or 0))
