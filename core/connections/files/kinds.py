"""Connections to servers of files."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import humanize
from pydantic import Field, model_validator

from core.connections.caller import Caller
from core.connections.files.logins import FileLogins, FtpLogin, Located, S3Login, SftpLogin
from core.connections.files.storage import DirEntry, escaped
from core.connections.model import Choice, Connection, Need, Url
from core.errors import PipedeckError
from core.words import counted


class FolderConnection(Connection):
    """A subclass says how its server is opened."""

    def locate(self, path: str, caller: Caller) -> Located:
        raise NotImplementedError

    @model_validator(mode="after")
    def _names_a_server(self) -> Self:
        if not self.parts.server:
            raise ValueError(f"write the url like {self.example}")
        return self

    def address(self, relative: str, folder: Path) -> str:
        """A ? in a path is a wildcard, and starts no query."""
        if whole := Url.split(relative):
            super().address(relative, folder)
            return str(whole._replace(login=self.parts.login))
        return f"{self.url.rstrip('/')}/{relative.lstrip('/')}" if relative else self.url

    def test(self, caller: Caller, needs: Sequence[Need]) -> str:
        with self._listing(caller, "") as (shown, entries):
            return f"{shown} can be read, and holds {counted(len(entries), 'item')}."

    def browse(self, caller: Caller, place: str) -> list[Choice]:
        with self._listing(caller, place) as (_, entries):
            in_order = sorted(entries, key=lambda entry: (not entry.is_folder, entry.name))
            return [_choice(place, entry) for entry in in_order]

    @contextmanager
    def _listing(self, caller: Caller, place: str) -> Iterator[tuple[str, list[DirEntry]]]:
        storage, start, below = self.locate(self.address(place, Path()), caller)
        folder = posixpath.join(start, below)
        with closing(storage):
            try:
                yield storage.prefix + folder, storage.items(folder)
            except FileNotFoundError:
                hint = "Check the connection's `url`."
                raise PipedeckError(f"There is no folder {storage.prefix}{folder}.", hint) from None


class SftpConnection(FolderConnection):
    """A folder on an SFTP server."""

    kind: ClassVar[str] = "sftp"
    example: ClassVar[str] = "sftp://user@host/folder"
    login_settings: ClassVar[tuple[str, ...]] = ("sftp",)

    sftp: SftpLogin = Field(SftpLogin(), description="How to log in.")

    def locate(self, path: str, caller: Caller) -> Located:
        return FileLogins(sftp=self.sftp).locate(path, caller)

    def step_settings(self, folder: Path) -> dict[str, Any]:
        paths = {"key_file": self.sftp.key_file, "known_hosts": self.sftp.known_hosts}
        moved = {name: self.path_from(folder, path) for name, path in paths.items() if path}
        return {"sftp": self.sftp.model_copy(update=moved)}


class S3Connection(FolderConnection):
    """A bucket, or a folder in one."""

    kind: ClassVar[str] = "s3"
    example: ClassVar[str] = "s3://bucket/folder"
    login_settings: ClassVar[tuple[str, ...]] = ("s3",)

    s3: S3Login = Field(S3Login(), description="How to log in.")

    def locate(self, path: str, caller: Caller) -> Located:
        return FileLogins(s3=self.s3).locate(path, caller)


class FtpConnection(FolderConnection):
    """A folder on an FTP server. With ftps:// it uses TLS."""

    kind: ClassVar[str] = "ftp"
    example: ClassVar[str] = "ftps://user@host/folder"
    login_settings: ClassVar[tuple[str, ...]] = ("ftp",)

    ftp: FtpLogin = Field(FtpLogin(), description="How to log in.")
    ca_file: str | None = Field(
        None, description="Certificates to trust, for a server with a private authority."
    )

    def locate(self, path: str, caller: Caller) -> Located:
        return FileLogins(ftp=self.ftp, ca_file=self.ca_file).locate(path, caller)

    def step_settings(self, folder: Path) -> dict[str, Any]:
        return {"ftp": self.ftp, "ca_file": self.ca_file and self.path_from(folder, self.ca_file)}


def _choice(folder: str, entry: DirEntry) -> Choice:
    detail = "" if entry.is_folder else humanize.naturalsize(entry.size)
    return Choice(escaped(posixpath.join(folder, entry.name)), detail, entry.is_folder)
