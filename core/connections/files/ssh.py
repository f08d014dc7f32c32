"""An SFTP session through asyncssh, for callers that wait. The server's key must be known."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import asyncssh

from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.failures import UnknownHostKey as UnknownHostKey
from core.errors import PipedeckError

T = TypeVar("T")
SILENCE_SECONDS = 30
BLOCK_BYTES = 32 * 1024  # Every server gives this much at once.
SHA_1: dict[str, Any] = {
    "kex_algs": "+diffie-hellman-group14-sha1,diffie-hellman-group-exchange-sha1",
    "server_host_key_algs": "+ssh-rsa",
    "signature_algs": "+ssh-rsa",
    "mac_algs": "+hmac-sha1",
}
"""Offered only to a server that has nothing better, as old gateways do. Its key is checked all the same."""


@dataclass(frozen=True)
class SshAccount:
    host: str
    port: int
    user: str | None
    password: str | None
    """Also unlocks the key file."""
    key_file: Path | None
    known_hosts: Path
    host_key: str | None = None
    """A fingerprint that was approved. No other key is then taken."""


def _unknown_key(login: SshAccount, key: asyncssh.SSHKey) -> UnknownHostKey:
    name = login.host if login.port == 22 else f"[{login.host}]:{login.port}"
    fingerprint, line = key.get_fingerprint(), f"{name} {key.export_public_key().decode().strip()}"
    hint = (
        f"If its owner confirms that, give it as `host_key` under `sftp`, or add this line to {login.known_hosts}: "
        f"{line}"
    )
    return UnknownHostKey(login.host, fingerprint, line, hint)


class Session:
    """The connection has a thread of its own, which answers the server while a round is being delivered."""

    def __init__(self, login: SshAccount) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="sftp", daemon=True)
        self._thread.start()
        self._connection: asyncssh.SSHClientConnection | None = None
        try:
            self._connection = self._run(_connect(login))
            self.files = self.ask(self._connection.start_sftp_client(path_errors="surrogateescape"))
        except BaseException:
            self.close()
            raise

    def ask(self, request: Awaitable[T]) -> T:
        async def within_time() -> T:
            async with asyncio.timeout(SILENCE_SECONDS):
                return await request

        return self._run(within_time())

    def gather(self, answers: AsyncIterator[T]) -> list[T]:
        """A slow line may take any time, as long as answers keep coming."""

        async def while_answering() -> list[T]:
            gathered = []
            async with asyncio.timeout(SILENCE_SECONDS) as limit:
                async for answer in answers:
                    gathered.append(answer)
                    limit.reschedule(self._loop.time() + SILENCE_SECONDS)
            return gathered

        return self._run(while_answering())

    def open(self, path: str) -> asyncssh.SFTPClientFile:
        return self.ask(self.files.open(path, "rb", block_size=BLOCK_BYTES))

    def read(self, file: asyncssh.SFTPClientFile, start: int, end: int) -> bytes:
        blocks = self.gather(self.ask(file.read_parallel(end - start, start)))
        return b"".join(content for _, content in sorted(blocks))

    def copy(self, transfer: Callable[..., Awaitable[None]], source: str | Path, target: str | Path) -> None:
        """With `files.get` or `files.put`. It may take any time, as long as it gets on."""

        async def while_moving() -> None:
            async with asyncio.timeout(SILENCE_SECONDS) as limit:
                await transfer(
                    source,
                    target,
                    follow_symlinks=True,
                    sparse=False,
                    block_size=BLOCK_BYTES,
                    progress_handler=lambda *_: limit.reschedule(self._loop.time() + SILENCE_SECONDS),
                )

        self._run(while_moving())

    def rename(self, old: str, new: str) -> None:
        """Only OpenSSH's extension replaces a file."""
        try:
            self.ask(self.files.posix_rename(old, new))
        except asyncssh.SFTPOpUnsupported:
            self.ask(self.files.rename(old, new))

    def close(self) -> None:
        if self._loop.is_closed():
            return
        if self._connection:
            self._loop.call_soon_threadsafe(self._connection.abort)
            self.ask(self._connection.wait_closed())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath) as error:
            raise FileNotFoundError(error.reason) from error
        except asyncssh.SFTPPermissionDenied as error:
            raise PermissionError(error.reason) from error


async def _connect(login: SshAccount) -> asyncssh.SSHClientConnection:
    host, shown = login.host, []
    known = asyncssh.SSHKnownHosts() if login.host_key else _known_hosts(login.known_hosts)

    class Client(asyncssh.SSHClient):
        def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
            """Asked only about a key that the known hosts do not vouch for."""
            shown.append((key, known.match(host, addr, None if port == 22 else port)[0]))
            return key.get_fingerprint() == login.host_key

    options: dict[str, Any] = {"username": login.user or (), "password": login.password}
    if login.password or login.key_file:
        options |= {"agent_path": None, "client_keys": _keys(login)}
    options |= {"client_factory": Client, "known_hosts": known, "connect_timeout": 2 * SILENCE_SECONDS}
    try:
        try:
            return await asyncssh.connect(host, login.port, config=None, **options)
        except asyncssh.KeyExchangeFailed:
            return await asyncssh.connect(host, login.port, config=None, **options | SHA_1)
    except asyncssh.HostKeyNotVerifiable as error:
        message = f"The key of {host} is revoked, or is not vouched for: {error.reason}."
        if shown:
            key, expected = shown[0]
            if not (expected or login.host_key):
                raise _unknown_key(login, key) from error
            message = f"The key of {host} has changed, to {key.get_fingerprint()}."
        hint = f"Ask its owner why, then mend {'`host_key`' if login.host_key else login.known_hosts}."
        raise ConnectionFailure(message, hint, Obstacle.UNTRUSTED, host) from error
    except asyncssh.KeyExchangeFailed as error:
        raise ConnectionFailure(
            f"{host} offers no kind of key or encryption that is trusted: {error.reason}",
            "Update its SSH server, or turn on a newer algorithm there.",
            Obstacle.UNTRUSTED,
            host,
        ) from error
    except asyncssh.PermissionDenied as error:
        hint = "Check the user in the address, and `password` or `key_file` under `sftp`."
        raise ConnectionFailure(f"{host} refused the login.", hint, Obstacle.REFUSED_LOGIN, host) from error


def _keys(login: SshAccount) -> Any:
    if login.key_file is None:
        return None
    try:
        return asyncssh.load_keypairs([str(login.key_file)], login.password)
    except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
        raise PipedeckError(
            f"The key file {login.key_file} cannot be used: {error}.",
            "Name the private key as `key_file` under `sftp`, and give its passphrase as `password`.",
        ) from error


def _known_hosts(path: Path) -> asyncssh.SSHKnownHosts:
    known = asyncssh.SSHKnownHosts()
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    for line in text.splitlines():
        with suppress(ValueError):  # As in OpenSSH, a damaged line does not spoil the others.
            known.load(line)
    return known
