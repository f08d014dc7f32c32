"""The settings that log in to a server of files, and the opening of a `path` with them."""

import re
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from pydantic import Field

from core.connections.caller import Caller
from core.connections.files.ftp import IMPLICIT_PORT, Ftp, FtpAccount
from core.connections.files.s3 import S3
from core.connections.files.sftp import Sftp
from core.connections.files.storage import Storage
from core.connections.tls import trusting
from core.models import Settings
from core.roles import Credential, Role
from core.templates import render, render_url

SCHEMES = ("sftp://", "ftp://", "ftps://", "s3://")


class SftpLogin(Settings):
    password: Credential | None = Field(
        None, description="The password, or the key file's: {{ secret.NAME }}."
    )
    key_file: str | None = Field(None, description="A private key; by default the user's own keys are tried.")
    known_hosts: str = Field("~/.ssh/known_hosts", description="The file that holds the server's key.")
    host_key: Annotated[str | None, Role.DATA] = Field(
        None,
        description="The fingerprint of the server's key, SHA256:…, in place of a line in `known_hosts`.",
    )

    def open(self, server: str, caller: Caller) -> Storage:
        key_file = caller.path(self.key_file) if self.key_file else None
        server = render(server, caller.lookup, lambda text: quote(text, safe=""))
        password, known_hosts = _filled(self.password, caller), caller.path(self.known_hosts)
        with caller.gate.connecting():
            return Sftp(server, password, key_file, known_hosts, self.host_key)


class S3Login(Settings):
    key: str | None = Field(None, description="The access key's id; by default AWS's usual places are tried.")
    secret: Credential | None = Field(None, description="The access key's secret: {{ secret.NAME }}.")
    endpoint: str | None = Field(None, description="The address of a server other than Amazon's.")
    region: str | None = Field(None, description="The bucket's region.")
    anonymous: bool = Field(False, description="Read a public bucket, with no key.")

    def open(self, caller: Caller) -> Storage:
        key, secret, endpoint = (_filled(text, caller) for text in (self.key, self.secret, self.endpoint))
        return S3(key, secret, endpoint, self.region, self.anonymous, caller.gate)


class FtpLogin(Settings):
    password: Credential | None = Field(None, description="The password: {{ secret.NAME }}.")
    implicit: bool | None = Field(
        None, description="Whether ftps:// starts with TLS, and not with AUTH TLS. By default on port 990."
    )
    passive: bool = Field(
        True, description="Turn it off for a server that opens the data connections itself."
    )

    def open(self, origin: str, caller: Caller, ca_file: str | None) -> Storage:
        """With no user in the address, the login is anonymous."""
        url = urlsplit(render_url(origin, caller.lookup))
        tls = trusting(caller.path(ca_file) if ca_file else None) if url.scheme == "ftps" else None
        is_implicit = url.port == IMPLICIT_PORT if self.implicit is None else self.implicit
        login = FtpAccount(
            url.hostname or "",
            url.port or (IMPLICIT_PORT if is_implicit else 21),
            unquote(url.username or ""),
            _filled(self.password, caller) or unquote(url.password or ""),
            tls,
            is_implicit,
            self.passive,
        )
        with caller.gate.connecting():
            return Ftp(login, without_login(origin))


class Located(NamedTuple):
    storage: Storage
    start: str
    """The folder in it at which the pattern starts."""
    pattern: str


class FileLogins(Settings):
    """For a step with a `path`."""

    sftp: SftpLogin = Field(SftpLogin(), description="How to log in, for an sftp:// path.")
    s3: S3Login = Field(S3Login(), description="How to log in, for an s3:// path.")
    ftp: Annotated[FtpLogin, Role.TRANSPORT] = Field(
        FtpLogin(), description="How to log in, for an ftp:// or ftps:// path."
    )
    ca_file: Annotated[str | None, Role.TRANSPORT] = Field(
        None, description="Certificates to trust, for an ftps:// server with a private authority."
    )

    def locate(self, path: str, caller: Caller) -> Located:
        """Open the place of a path or a pattern: on this machine, or on the server that its scheme names."""
        scheme, _, rest = path.rpartition("://")
        if not scheme:
            pattern = Path(_filled(rest, caller) or ".").expanduser()
            start = "/" if pattern.is_absolute() else caller.path(".").as_posix()
            return Located(Storage(), start, pattern.as_posix())
        server, _, below = rest.partition("/")
        if scheme == "s3":
            return Located(self.s3.open(caller), server, below)
        if scheme == "sftp":
            return Located(self.sftp.open(server, caller), "/", below)
        return Located(self.ftp.open(f"{scheme}://{server}", caller, self.ca_file), "/", below)


def check_server(path: str) -> None:
    """Raises ValueError for a URL that names no server of files."""
    if "://" not in path:
        return
    if not path.startswith(SCHEMES):
        raise ValueError(f"should be a local path, or start with one of {', '.join(SCHEMES)}")
    if not re.match(r"\w+://([^/]*@)?(\[[^/]+\]|[^/:@]+)(:(\d{1,5}|\{\{[^/]+))?(/|$)", path):
        raise ValueError("should name a server, as in ftp://user@host:21/folder")


def without_login(path: str) -> str:
    scheme, slashes, rest = path.rpartition("://")
    return scheme + slashes + rest.rpartition("@")[2] if scheme in ("sftp", "ftp", "ftps") else path


def _filled(text: str | None, caller: Caller) -> str | None:
    return text and render(text, caller.lookup)
