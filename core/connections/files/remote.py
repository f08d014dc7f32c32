"""Files on an SFTP server or in S3, through fsspec. Only the ranges that are read are fetched."""

import io
import logging
import posixpath
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from core.connections.files.storage import DirEntry, Storage
from core.errors import PipedeckError
from store.errors import install_hint

_TIMEOUT_SECONDS = 30
_KEPT_START = 64 * 1024


def _require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise PipedeckError(f"Reading {extra}:// needs {module}.", install_hint(extra))


class _Remote(Storage):
    is_remote = True
    _host: str
    _system: Any

    def items(self, folder: str) -> list[DirEntry]:
        with self.reaching(folder):
            found = (
                self._item(info)
                for info in self._system.ls(folder, detail=True)
                if info["name"].strip("/") != folder.strip("/")
            )
            return [item for item in found if item]

    def item(self, path: str) -> DirEntry | None:
        try:
            with self.reaching(path):
                return self._item(self._system.info(path) | {"name": path})
        except FileNotFoundError:
            return None

    def open(self, path: str, size: int) -> IO[bytes]:
        return _RangedFile(self, path, size)  # type: ignore[return-value]

    def fetch(self, path: str, start: int, end: int) -> bytes:
        raise NotImplementedError

    def _item(self, info: dict[str, Any]) -> DirEntry | None:
        raise NotImplementedError

    @contextmanager
    def reaching(self, path: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, PipedeckError):
            raise
        except PermissionError as error:
            raise PipedeckError(
                f"{self.prefix}{path} may not be read: {error}", "Check the credentials, and what they allow."
            ) from error
        # paramiko and botocore share no base class with each other or with OSError.
        except Exception as error:
            if type(error).__name__ in ("NoCredentialsError", "PartialCredentialsError"):
                hint = "Set `key` and `secret` under `s3`, or `anonymous: true` for a public bucket."
                raise PipedeckError(f"There are no credentials for {self._host}.", hint) from error
            raise PipedeckError(
                f"Cannot read from {self._host}: {str(error) or type(error).__name__}",
                "Check the address, and that the server is up.",
                cause=f"host:{self._host}",
            ) from error


class _RangedFile(io.RawIOBase):
    """The start is kept, since the format, the header and the ledger all look at it."""

    def __init__(self, storage: _Remote, path: str, size: int) -> None:
        self._storage, self._path, self._size = storage, path, size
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

    def _fetch(self, start: int, end: int) -> bytes:
        with self._storage.reaching(self._path):
            return self._storage.fetch(self._path, start, end) if start < end else b""


class Sftp(_Remote):
    """The server's key must be known. A login uses the password, the key file or else the user's own keys."""

    def __init__(self, server: str, password: str | None, key_file: Path | None, known_hosts: Path) -> None:
        _require("paramiko", "sftp")
        if key_file and not key_file.is_file():
            raise PipedeckError(f"There is no key file {key_file}.", "Check `key_file` under `sftp`.")
        address = urlsplit(f"//{server}")
        self._host = address.hostname or ""
        self.prefix = f"sftp://{server.rpartition('@')[2]}"
        password = password or unquote(address.password or "") or None
        with self.reaching("/"):
            login = {"username": unquote(address.username or "") or None, "password": password}
            keys = {"key_filename": key_file and str(key_file), "look_for_keys": not (password or key_file)}
            self._system = _connect(self._host, address.port or 22, known_hosts, login | keys)

    def fetch(self, path: str, start: int, end: int) -> bytes:
        with self._system.ftp.open(path) as file:  # readv asks ahead, where read would wait for each 32 KB.
            return b"".join(file.readv([(start, end - start)]))

    def _item(self, info: dict[str, Any]) -> DirEntry | None:
        if info["type"] == "link":
            return self.item(info["name"])
        name, modified = posixpath.basename(info["name"]), info["mtime"].timestamp()
        # Times are whole seconds, so a file that was written just now can change again without showing it.
        stamp = f"{info['size']}:{modified}" if abs(time.time() - modified) > 2 else ""
        return DirEntry(name, info["type"] == "directory", info["size"], modified, stamp)

    def close(self) -> None:
        self._system.client.close()


def _connect(host: str, port: int, known_hosts: Path, login: dict[str, Any]) -> Any:
    import paramiko
    from fsspec.implementations.sftp import SFTPFileSystem

    class RefuseUnknown(paramiko.MissingHostKeyPolicy):
        def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
            raise PipedeckError(
                f"The key of {host} is not known. The server shows {key.fingerprint}.",
                f"If its owner confirms that, add this line to {known_hosts}: "
                f"{hostname} {key.get_name()} {key.get_base64()}",
                cause=f"host:{host}",
            )

    class CheckedSystem(SFTPFileSystem):  # type: ignore[misc]
        def _connect(self) -> None:
            """In place of fsspec's own, which loads no known keys."""
            self.client, self.ftp = client, client.open_sftp()
            self.ftp.get_channel().settimeout(_TIMEOUT_SECONDS)  # type: ignore[union-attr]

    logging.getLogger("paramiko").setLevel(
        logging.CRITICAL
    )  # It prints a traceback for each error that it raises.
    client = paramiko.SSHClient()
    client.set_missing_host_key_policy(RefuseUnknown())
    _trust(client, known_hosts)
    waits: dict[str, Any] = {"timeout": _TIMEOUT_SECONDS, "channel_timeout": _TIMEOUT_SECONDS}
    try:
        client.connect(host, port, allow_agent=login["look_for_keys"], **waits | login)
        return CheckedSystem(host, skip_instance_cache=True)
    except BaseException as error:
        transport = client.get_transport()
        was_logging_in = transport and transport.initial_kex_done and not transport.authenticated
        client.close()
        if isinstance(error, paramiko.BadHostKeyException):
            message = f"The key of {host} has changed, to {error.key.fingerprint}."
            raise PipedeckError(
                message, f"Ask its owner why, then mend {known_hosts}.", f"host:{host}"
            ) from error
        # paramiko tries a key file as each kind of key, and raises whatever the last try gave.
        if was_logging_in and isinstance(error, paramiko.SSHException):
            hint = "Check the user in `path`, and `password` or `key_file` under `sftp`."
            raise PipedeckError(f"{host} refused the login.", hint, f"host:{host}") from error
        raise


def _trust(client: Any, known_hosts: Path) -> None:
    """paramiko's own loader fails at a line with a marker, such as @cert-authority, and ignores @revoked."""
    from paramiko.hostkeys import HostKeyEntry

    text = known_hosts.read_text(errors="replace") if known_hosts.exists() else ""
    lines = [line.split() for line in text.splitlines()]
    revoked = {word for words in lines if words[:1] == ["@revoked"] for word in words[3:4]}
    for words in lines:
        if len(words) > 2 and words[0][0] not in "#@" and words[2] not in revoked:
            with suppress(Exception):  # As in OpenSSH, a damaged line does not spoil the others.
                entry = HostKeyEntry.from_line(" ".join(words))
                for name in entry.hostnames if entry else ():
                    client.get_host_keys().add(name, words[1], entry and entry.key)


class S3(_Remote):
    prefix = "s3://"

    def __init__(
        self, key: str | None, secret: str | None, endpoint: str | None, region: str | None, anonymous: bool
    ) -> None:
        _require("s3fs", "s3")
        import s3fs

        self._host = urlsplit(endpoint or "").hostname or "S3"
        self._system = s3fs.S3FileSystem(
            anon=anonymous,
            key=key,
            secret=secret,
            endpoint_url=endpoint,
            client_kwargs={"region_name": region} if region else {},
            config_kwargs={"read_timeout": _TIMEOUT_SECONDS, "retries": {"max_attempts": 2}},
            use_listings_cache=False,
            skip_instance_cache=True,
        )

    def fetch(self, path: str, start: int, end: int) -> bytes:
        return bytes(self._system.cat_file(path, start=start, end=end))

    def _item(self, info: dict[str, Any]) -> DirEntry | None:
        name = posixpath.basename(info["name"].rstrip("/"))
        if info["type"] == "directory":
            return DirEntry(name, True)
        modified = info["LastModified"].timestamp()
        return DirEntry(name, False, info["size"], modified, f"{info['size']}:{info.get('ETag') or modified}")
