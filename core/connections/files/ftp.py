"""Files on an FTP server, plain or with TLS. Certificates are checked, and the data is encrypted too."""

import ftplib
import posixpath
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.files.ftp_listing import ListedFile, moment_in, unix_line
from core.connections.files.remote import RangedFile, Remote, timed_entry
from core.connections.files.storage import DirEntry, escaped
from core.connections.tls import untrusted

T = TypeVar("T")
IMPLICIT_PORT = 990
_SILENCE_SECONDS = 30
_BLOCK_BYTES = 256 * 1024
_FEW_FILES = 200
"""Asking for a file's exact time takes a round trip. In a larger folder, only recent files are asked."""
_NOT_IMPLEMENTED = ("500", "502", "504")


@dataclass(frozen=True)
class FtpAccount:
    host: str
    port: int
    user: str
    password: str
    tls: ssl.SSLContext | None
    is_implicit: bool
    is_passive: bool


class _Secure(ftplib.FTP_TLS):
    """Servers such as vsftpd demand that a data connection resume the TLS session of the commands."""

    def connect_implicitly(self, host: str, port: int) -> None:
        self.host, self.port = host, port
        plain = socket.create_connection((host, port), self.timeout)
        self.af, self.sock = plain.family, self.context.wrap_socket(plain, server_hostname=host)
        self.file = self.sock.makefile("r", encoding=self.encoding)
        self.welcome = self.getresp()

    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[socket.socket, int | None]:
        link, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        assert isinstance(self.sock, ssl.SSLSocket)
        return self.context.wrap_socket(link, server_hostname=self.host, session=self.sock.session), size


class Ftp(Remote):
    """/~/ is the folder in which the login starts."""

    def __init__(self, login: FtpAccount, prefix: str) -> None:
        self._login, self._host, self.prefix = login, login.host, prefix
        self._lock = threading.RLock()
        self._home, self._features = "/", ""
        with self.reaching("/"):
            self._ftp = self._connect()

    def items(self, folder: str) -> list[DirEntry]:
        with self.reaching(folder):
            listed = self._ask(lambda: self._list(folder))
        found = []
        for each in listed:
            if each.name in (".", ".."):
                continue
            path = posixpath.join(folder, each.name)
            if each.is_folder:
                found.append(DirEntry(each.name, True))
            elif each.size is None:
                found += filter(None, [self.item(path)])
            elif each.is_exact or (len(listed) > _FEW_FILES and each.is_old):
                found.append(timed_entry(each.name, each.size, each.modified))
            else:
                found.append(self._entry(path, each.size))
        return found

    def item(self, path: str) -> DirEntry | None:
        with self.reaching(path):
            if self._answer("CWD", path):
                return DirEntry(posixpath.basename(path), True)
            size = self._size(path)
        return None if size is None else self._entry(path, size)

    def open(self, path: str, size: int) -> IO[bytes]:
        """FTP cannot hold a file open, so one whose size has changed must still begin as it did."""
        beginning = b""

        def fetch(start: int, end: int) -> bytes:
            nonlocal beginning
            with self.reaching(path):
                content = self._ask(lambda: self._range(path, start, end))
                beginning = beginning or content
                has_changed = start > 0 and self._size(path) not in (size, None)
                if len(content) < end - start or (
                    has_changed and self._ask(lambda: self._range(path, 0, len(beginning))) != beginning
                ):
                    raise self._replaced(escaped(path))
            return content

        return RangedFile(fetch, size)  # type: ignore[return-value]

    def close(self) -> None:
        with suppress(*ftplib.all_errors, AttributeError):
            self._ftp.putcmd("QUIT")
        self._ftp.close()

    def _get(self, path: str, local: Path) -> None:
        def get() -> None:
            with local.open("wb") as file, self._explaining_refusal(path):
                self._ftp.retrbinary(self._command("RETR", path), file.write, _BLOCK_BYTES)

        self._ask(get)

    def _put(self, local: Path, path: str) -> None:
        def put() -> None:
            with local.open("rb") as file:
                self._ftp.storbinary(self._command("STOR", path), file, _BLOCK_BYTES)

        self._make_folder(posixpath.dirname(path))
        self._ask(put)
        if (size := self._size(path)) not in (None, local.stat().st_size):
            raise ftplib.error_temp(f"it stored {size:,} of {local.stat().st_size:,} bytes")

    def _rename(self, old: str, new: str) -> None:
        self._ask(lambda: self._ftp.rename(self._on_server(old), self._on_server(new)))

    def _delete(self, path: str) -> None:
        self._ask(lambda: self._ftp.delete(self._on_server(path)))

    def _make_folder(self, folder: str) -> None:
        """If that is refused, so is the file, with the server's reason."""
        if folder != "/" and not self._answer("CWD", folder):
            self._make_folder(posixpath.dirname(folder))
            self._answer("MKD", folder)

    def _connect(self) -> ftplib.FTP:
        login = self._login
        # Latin-1 passes every byte through, so a name that is not UTF-8 can still be listed and read.
        options: dict[str, Any] = {"timeout": _SILENCE_SECONDS, "encoding": "latin-1"}
        ftp = _Secure(context=login.tls, **options) if login.tls else ftplib.FTP(**options)
        try:
            if isinstance(ftp, _Secure) and login.is_implicit:
                ftp.connect_implicitly(login.host, login.port)
            else:
                ftp.connect(login.host, login.port)
            self._log_in(ftp)
            ftp.set_pasv(login.is_passive)
            with suppress(ftplib.error_perm):
                self._features = ftp.sendcmd("FEAT").upper()
                ftp.sendcmd("OPTS UTF8 ON")
            with suppress(ftplib.error_perm):
                self._home = ftp.pwd()
            ftp.voidcmd("TYPE I")
        except BaseException:
            ftp.close()
            raise
        return ftp

    def _log_in(self, ftp: ftplib.FTP) -> None:
        login, host = self._login, self._host
        try:
            if isinstance(ftp, _Secure) and not login.is_implicit:
                ftp.auth()
        except ftplib.error_perm as error:
            hint = "Turn it on there. ftp:// would send the password and the files unencrypted."
            raise ConnectionFailure(
                f"{host} offers no TLS: {error}", hint, Obstacle.UNTRUSTED, host
            ) from error
        try:
            ftp.login(_as_sent(login.user), _as_sent(login.password))
        except ftplib.error_perm as error:
            hint = "Check the user in the address, `password` under `ftp`, and whether it wants ftps://."
            message = f"{host} refused the login: {error}"
            raise ConnectionFailure(message, hint, Obstacle.REFUSED_LOGIN, host) from error
        if isinstance(ftp, _Secure):
            ftp.prot_p()

    def _ask(self, work: Callable[[], T]) -> T:
        """Servers hang up on an idle client, as while a round is being delivered. So it logs in once more."""
        with self._lock:
            try:
                return work()
            except FileNotFoundError:
                raise
            except (
                EOFError,
                ConnectionError,
                TimeoutError,
                ssl.SSLError,
                ftplib.error_temp,
                ftplib.error_reply,
            ):
                self._ftp.close()
                self._ftp = self._connect()
                return work()

    def _answer(self, verb: str, path: str) -> str | None:
        """The reply, or None if the server refuses."""
        with suppress(ftplib.error_perm):
            return self._ask(lambda: self._ftp.sendcmd(self._command(verb, path)))
        return None

    def _size(self, path: str) -> int | None:
        answer = self._answer("SIZE", path)
        return int(answer.split()[1]) if answer else None

    def _entry(self, path: str, size: int) -> DirEntry:
        with self.reaching(path):
            answer = self._answer("MDTM", path)
        return timed_entry(posixpath.basename(path), size, moment_in(answer[4:]) if answer else None)

    def _list(self, folder: str) -> list[ListedFile]:
        """A listing in a style that is not known gives way to bare names, so that no file is missed."""
        if not self._answer("CWD", folder):
            raise FileNotFoundError(folder)
        if "MLST" in self._features or "MLSD" in self._features:
            return [ListedFile.from_facts(line) for line in self._lines("MLSD")]
        listed = [unix_line(line) for line in self._lines("LIST") if not line.startswith("total ")]
        if None not in listed:
            return list(filter(None, listed))
        return [ListedFile(posixpath.basename(name)) for name in self._lines("NLST")]

    def _lines(self, command: str) -> list[str]:
        blocks: list[bytes] = []
        try:
            reply = self._ftp.retrbinary(command, blocks.append)
        except (ftplib.error_perm, ftplib.error_temp) as error:
            if "no files" in str(error).lower():
                return []
            raise
        if "failed" in reply:  # vsftpd reports success, and a folder that it cannot open as empty.
            raise PermissionError(reply)
        return [line.decode(errors="surrogateescape") for line in b"".join(blocks).splitlines() if line]

    def _range(self, path: str, start: int, end: int) -> bytes:
        with self._explaining_refusal(path):
            try:
                link, skipped = self._ftp.transfercmd(self._command("RETR", path), start or None), 0
            except ftplib.error_perm as error:
                if not (start and str(error).startswith(_NOT_IMPLEMENTED)):
                    raise
                link, skipped = self._ftp.transfercmd(self._command("RETR", path)), start
        with link, link.makefile("rb") as stream:
            while skipped and (block := stream.read(min(skipped, _BLOCK_BYTES))):
                skipped -= len(block)
            content = stream.read(end - start)
            is_whole = len(content) == end - start
            if not stream.read(1) and isinstance(link, ssl.SSLSocket):
                with suppress(OSError):
                    link.unwrap()
        try:
            self._ftp.voidresp()
        except (ftplib.error_temp, ftplib.error_perm):  # It has noticed that the rest is not wanted.
            if not is_whole:
                raise
        return content

    @contextmanager
    def _explaining_refusal(self, path: str) -> Iterator[None]:
        """550 stands both for a file that is missing and for one that is forbidden."""
        try:
            yield
        except ftplib.error_perm as error:
            if not str(error).startswith("550") or self._size(path) is not None:
                raise
            folder, name = posixpath.split(path)
            with suppress(PermissionError, ftplib.error_perm):  # A drop box shows nothing of what it holds.
                if any(each.name == name for each in self._list(folder)):
                    raise PermissionError(error) from None
            raise FileNotFoundError(path) from error

    def _command(self, verb: str, path: str) -> str:
        return f"{verb} {self._on_server(path)}"

    def _on_server(self, path: str) -> str:
        if f"{path}/".startswith("/~/"):
            return posixpath.join(self._home, _as_sent(path[3:]))
        return _as_sent(path)

    def _diagnose(self, error: Exception, path: str, verb: str) -> Exception:
        if isinstance(error, ssl.SSLCertVerificationError):
            return untrusted(error, self._host, self._host)
        is_refusal = isinstance(error, ftplib.error_perm)
        return super()._diagnose(PermissionError(error) if is_refusal else error, path, verb)


def _as_sent(text: str) -> str:
    return text.encode(errors="surrogateescape").decode("latin-1")
