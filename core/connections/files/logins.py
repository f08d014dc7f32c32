"""The settings that log in to a server of files, and the opening of a `path` with them."""

from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field

from core.connections.caller import Caller
from core.connections.files.remote import S3, Sftp
from core.connections.files.storage import Storage
from core.roles import Credential, Role
from core.templates import render


class _Login(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)


class SftpLogin(_Login):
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


class S3Login(_Login):
    key: str | None = Field(None, description="The access key's id; by default AWS's usual places are tried.")
    secret: Credential | None = Field(None, description="The access key's secret: {{ secret.NAME }}.")
    endpoint: str | None = Field(None, description="The address of a server other than Amazon's.")
    region: str | None = Field(None, description="The bucket's region.")
    anonymous: bool = Field(False, description="Read a public bucket, with no key.")

    def open(self, caller: Caller) -> Storage:
        key, secret, endpoint = (_filled(text, caller) for text in (self.key, self.secret, self.endpoint))
        return S3(key, secret, endpoint, self.region, self.anonymous, caller.gate)


class Located(NamedTuple):
    storage: Storage
    start: str
    """The folder in it at which the pattern starts."""
    pattern: str


def locate(path: str, caller: Caller, sftp: SftpLogin, s3: S3Login) -> Located:
    """Open the place of a path or a pattern: on this machine, or on the server that its scheme names."""
    scheme, _, rest = path.rpartition("://")
    if not scheme:
        pattern = Path(_filled(rest, caller) or ".").expanduser()
        start = "/" if pattern.is_absolute() else caller.path(".").as_posix()
        return Located(Storage(), start, pattern.as_posix())
    server, _, below = rest.partition("/")
    if scheme == "s3":
        return Located(s3.open(caller), server, below)
    return Located(sftp.open(server, caller), "/", below)


def _filled(text: str | None, caller: Caller) -> str | None:
    return text and render(text, caller.lookup)
