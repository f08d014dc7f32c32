"""Files on an SFTP server or in S3. Only the ranges that are read are fetched, all from one version of a file.

A server that stands in the way gives a `ConnectionFailure` that says how.
"""

import io
import posixpath
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.files.storage import DirEntry, Storage, escaped
from core.connections.gate import Gate
from core.errors import PipedeckError
from store.errors import install_hint

_KEPT_START = 64 * 1024
_S3_TIMEOUT_SECONDS = 30
_S3_REFUSED_LOGIN = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")


def _require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise PipedeckError(f"Reading {extra}:// needs {module}.", install_hint(extra))


class _Remote(Storage):
    is_remote = True
    _host: str
    _gate = Gate()
    """For a server at which each request is a login."""

    @contextmanager
    def reaching(self, path: str) -> Iterator[None]:
        with self._gate.connecting():
            try:
                yield
            except (FileNotFoundError, PipedeckError):
                raise
            except (
                Exception
            ) as error:  # asyncssh and botocore share no base class with each other or OSError.
                raise self._diagnose(error, escaped(path)) from error

    def _diagnose(self, error: Exception, path: str) -> Exception:
        if isinstance(error, PermissionError):
            message, hint = f"{self.prefix}{path} may not be read: {error}", "Check what the login allows."
            return ConnectionFailure(message, hint, Obstacle.NO_PERMISSION, self._host)
        message = f"Cannot read from {self._host}: {str(error) or type(error).__name__}"
        hint = "Check the address, and that the server is up."
        return ConnectionFailure(message, hint, Obstacle.UNREACHABLE, self._host)


class _RangedFile(io.RawIOBase):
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


class Sftp(_Remote):
    """A login uses the password, the key file or else the user's own keys. /~/ is the user's home folder."""

    def __init__(
        self,
        server: str,
        password: str | None,
        key_file: Path | None,
        known_hosts: Path,
        host_key: str | None = None,
    ) -> None:
        _require("asyncssh", "sftp")
        from core.connections.files.ssh import Login, Session

        if key_file and not key_file.is_file():
            raise PipedeckError(f"There is no key file {key_file}.", "Check `key_file` under `sftp`.")
        address = urlsplit(f"//{server}")
        self._host = address.hostname or ""
        self.prefix = f"sftp://{server.rpartition('@')[2]}"
        user = unquote(address.username or "") or None
        password = password or unquote(address.password or "") or None
        with self.reaching("/"):
            self._session = Session(
                Login(self._host, address.port or 22, user, password, key_file, known_hosts, host_key)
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

        return _RangedFile(fetch, size, release)  # type: ignore[return-value]

    def fetch(self, file: Any, start: int, end: int) -> bytes:
        return self._session.read(file, start, end)

    def close(self) -> None:
        self._session.close()


def _on_server(path: str) -> str:
    """A session starts in the user's home folder."""
    return "." + path[2:] if f"{path}/".startswith("/~/") else path


def _sftp_entry(name: str, attributes: Any) -> DirEntry:
    size, modified = attributes.size or 0, float(attributes.mtime or 0)
    # Times are whole seconds, so a file that was written just now can change again without showing it.
    stamp = f"{size}:{modified}" if abs(time.time() - modified) > 2 else ""
    return DirEntry(name, stat.S_ISDIR(attributes.permissions or 0), size, modified, stamp)


class S3(_Remote):
    """A path is a bucket's name, a slash and an object's key."""

    prefix = "s3://"
    keeps_empty_folders = False

    def __init__(
        self,
        key: str | None,
        secret: str | None,
        endpoint: str | None,
        region: str | None,
        anonymous: bool,
        gate: Gate | None = None,
    ) -> None:
        _require("botocore", "s3")
        import botocore.config
        import botocore.session

        self._host = urlsplit(endpoint or "").hostname or "S3"
        self._listed_tags: dict[str, str] = {}
        config = botocore.config.Config(
            signature_version=botocore.UNSIGNED if anonymous else None,
            connect_timeout=_S3_TIMEOUT_SECONDS,
            read_timeout=_S3_TIMEOUT_SECONDS,
            retries={"max_attempts": 2},
        )
        login = {} if anonymous else {"aws_access_key_id": key, "aws_secret_access_key": secret}
        with self.reaching(""):
            self._client = botocore.session.get_session().create_client(
                "s3", region_name=region, endpoint_url=endpoint, config=config, **login
            )
        self._gate = gate or Gate()

    def items(self, folder: str) -> list[DirEntry]:
        bucket, _, start = f"{folder.rstrip('/')}/".partition("/")
        with self.reaching(folder):
            return list(self._below(bucket, start, len(start)))

    def _below(self, bucket: str, start: str, folder_length: int) -> Iterator[DirEntry]:
        """The key a//b.csv is listed in the folder a, under the name /b.csv."""
        for page in self._client.get_paginator("list_objects_v2").paginate(
            Bucket=bucket, Prefix=start, Delimiter="/"
        ):
            for folder in page.get("CommonPrefixes", []):
                if folder["Prefix"] == f"{start}/":
                    yield from self._below(bucket, folder["Prefix"], folder_length)
                else:
                    yield DirEntry(folder["Prefix"][folder_length:-1], True)
            for found in page.get("Contents", []):
                if not found["Key"].endswith("/"):
                    path = f"{bucket}/{found['Key']}"
                    yield self._entry(path, found["Key"][folder_length:], found["Size"], found)

    def item(self, path: str) -> DirEntry | None:
        bucket, _, key = path.partition("/")
        name = posixpath.basename(path)
        if not key:
            return DirEntry(name, True)
        with suppress(FileNotFoundError), self.reaching(path):
            # A refusal of HEAD has no body, so the listing that follows gives the reason.
            with suppress(self._client.exceptions.ClientError):
                found = self._client.head_object(Bucket=bucket, Key=key)
                return self._entry(path, name, found["ContentLength"], found)
            below = self._client.list_objects_v2(Bucket=bucket, Prefix=f"{key}/", Delimiter="/", MaxKeys=1)
            if below.get("Contents") or below.get("CommonPrefixes"):
                return DirEntry(name, True)
        return None

    def _entry(self, path: str, name: str, size: int, found: dict[str, Any]) -> DirEntry:
        modified = found["LastModified"].timestamp()
        # A later listing in this run must not make the size from an earlier one pass for the new version's.
        self._listed_tags.setdefault(path, found.get("ETag", ""))
        return DirEntry(name, False, size, modified, f"{size}:{found.get('ETag') or modified}")

    def open(self, path: str, size: int) -> IO[bytes]:
        return _RangedFile(lambda start, end: self.fetch(path, start, end), size)  # type: ignore[return-value]

    def fetch(self, path: str, start: int, end: int) -> bytes:
        bucket, _, key = path.partition("/")
        tag = self._listed_tags.get(path)
        condition = {"IfMatch": tag} if tag else {}
        with self.reaching(path):
            answer = self._client.get_object(
                Bucket=bucket, Key=key, Range=f"bytes={start}-{end - 1}", **condition
            )
            return bytes(answer["Body"].read())

    def close(self) -> None:
        self._client.close()

    def _diagnose(self, error: Exception, path: str) -> Exception:
        answer = getattr(error, "response", None) or {}
        code, status = (
            answer.get("Error", {}).get("Code"),
            answer.get("ResponseMetadata", {}).get("HTTPStatusCode"),
        )
        kind, place = type(error).__name__, f"{self.prefix}{path}"
        if status == 404:
            return FileNotFoundError(path)
        if status == 412:
            return PipedeckError(
                f"{place} was replaced while it was being read.", "The next run reads the new one."
            )
        if code == "InvalidObjectState":
            hint = "Restore it from its storage class, or leave it out of `path`."
            return PipedeckError(f"{place} is archived, and cannot be read.", hint)
        if kind in ("NoCredentialsError", "PartialCredentialsError"):
            hint = "Set `key` and `secret` under `s3`, or `anonymous: true` for a public bucket."
            return ConnectionFailure(
                f"There are no credentials for {self._host}.", hint, Obstacle.REFUSED_LOGIN, self._host
            )
        if code in _S3_REFUSED_LOGIN:
            message = f"{place} may not be read, as {self._host} refused the login: {code}."
            return ConnectionFailure(
                message, "Check `key` and `secret` under `s3`.", Obstacle.REFUSED_LOGIN, self._host
            )
        if kind == "SSLError":
            hint = "Name the certificate of its authority in the environment variable AWS_CA_BUNDLE."
            return ConnectionFailure(
                f"{self._host} is not trusted: {error}", hint, Obstacle.UNTRUSTED, self._host
            )
        return super()._diagnose(PermissionError(error) if status == 403 else error, path)
