"""Hands one notice to the workspace's SMTP server."""

import ipaddress
import mimetypes
import re
import smtplib
import ssl
from base64 import b64encode
from collections.abc import Callable
from contextlib import closing, suppress
from email import policy
from email.message import EmailMessage
from email.utils import format_datetime
from functools import partial
from pathlib import Path

import idna

from core.connections.http.auth import access_token
from core.connections.http.settings import OAuth2
from core.connections.tls import trusting
from core.errors import PipedeckError
from core.notify.outbox import TurnedDown, Undeliverable
from core.notify.webhook import notice_client
from core.secrets.scrubber import Scrubber
from core.settings import SMTP_CLIENT_SECRET, SMTP_PASSWORD, SMTP_REFRESH_TOKEN, WorkspaceSettings
from store.tables.notices import NoticeRow

_TIMEOUT_SECONDS = 15
_ACCEPTING_SECONDS = 600
"""RFC 5321's wait for the answer to a message. A server that scans it first would else get a copy at each retry."""
_MOST_ATTACHED = 18_000_000
"""In bytes. Encoded, that is just under the 25 MB that most servers take."""
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Pagers and mail filters match on the raw text, which folding at 78 columns would break up.
_UNFOLDED = policy.SMTP.clone(max_line_length=998)
_PORTS = {"auto": 587, "starttls": 587, "tls": 465, "none": 25}


def send(settings: WorkspaceSettings, notice: NoticeRow, secret: Callable[[str], str]) -> str:
    if not settings.smtp_host:
        raise PipedeckError("No mail server is set.", "Set one with `pipedeck config set smtp.host HOST`.")
    host, port = settings.smtp_host, settings.smtp_port or _PORTS[settings.smtp_security]
    login = _login_for(settings, secret)
    try:
        with closing(_connect(settings, host, port)) as session:
            if settings.smtp_security != "none" and not isinstance(session, smtplib.SMTP_SSL):
                _start_tls(settings, session, host)
            login(session)
            _hand_over(session, _letter(settings, notice))
            # The message is accepted by now, so a failed goodbye must not send it again.
            with suppress(OSError):
                session.quit()
    except OSError as error:
        raise _explain(error, f"The mail server {host}:{port}", notice.address) from error
    return f"accepted by {host}:{port}"


def _letter(settings: WorkspaceSettings, notice: NoticeRow) -> EmailMessage:
    user = settings.smtp_user or ""
    files, remarks = _attachments(notice)
    body = _CONTROLS.sub(" ", notice.body + "".join(f"\n{remark}\n" for remark in remarks))
    plain = (notice.subject + body).isascii() and not files
    letter = EmailMessage(_UNFOLDED if plain else policy.SMTP)
    letter["From"] = _with_ascii_domain(settings.smtp_from or (user if "@" in user else "pipedeck@localhost"))
    letter["To"] = _with_ascii_domain(notice.address)
    letter["Subject"] = " ".join(_CONTROLS.sub(" ", notice.subject).split())
    letter["Date"] = format_datetime(notice.created_at)
    letter["Message-ID"] = f"<{notice.uid}@pipedeck>"  # The same on a retry, so mailboxes can drop a repeat.
    letter["Auto-Submitted"] = "auto-generated"
    letter.set_content(body, cte=None if plain else "quoted-printable")
    for path, content in files:
        kind, packing = mimetypes.guess_type(path.name)
        maintype, subtype = (kind if kind and not packing else "application/octet-stream").split("/")
        letter.add_attachment(content, maintype, subtype, filename=path.name)
    return letter


def _attachments(notice: NoticeRow) -> tuple[list[tuple[Path, bytes]], list[str]]:
    """The files with their contents, and why any is left out. The news matters more than a file."""
    files, remarks, room = [], [], _MOST_ATTACHED
    for path in map(Path, notice.attachments or ()):
        try:
            if not path.is_file():
                remarks.append(f"{path} is not attached, as there is no such file.")
            elif path.stat().st_size > room:
                remarks.append(
                    f"{path} is not attached, as a mail carries at most {_MOST_ATTACHED // 10**6} MB."
                )
            else:
                files.append((path, content := path.read_bytes()))
                room -= len(content)
        except OSError as error:
            remarks.append(f"{path} is not attached: {error.strerror}.")
    return files, remarks


def _with_ascii_domain(address: str) -> str:
    """Few servers take UTF-8 addresses, and a domain has an ASCII spelling."""
    try:
        return re.sub(
            r"(?<=@)[^\s@<>]+(?=>?$)", lambda domain: idna.encode(domain[0], uts46=True).decode(), address
        )
    except idna.IDNAError:  # Such as a host with an underscore, which a local server may know.
        return address


def _hand_over(session: smtplib.SMTP, letter: EmailMessage) -> None:
    session.ehlo_or_helo_if_needed()
    assert session.sock
    session.sock.settimeout(_ACCEPTING_SECONDS)
    session.send_message(letter)
    session.sock.settimeout(_TIMEOUT_SECONDS)


def _connect(settings: WorkspaceSettings, host: str, port: int) -> smtplib.SMTP:
    if settings.smtp_security == "tls" or (settings.smtp_security == "auto" and port == _PORTS["tls"]):
        return smtplib.SMTP_SSL(host, port, timeout=_TIMEOUT_SECONDS, context=_trust(settings))
    return smtplib.SMTP(host, port, timeout=_TIMEOUT_SECONDS)


def _start_tls(settings: WorkspaceSettings, session: smtplib.SMTP, host: str) -> None:
    session.ehlo_or_helo_if_needed()
    if session.has_extn("starttls"):
        session.starttls(context=_trust(settings))
    elif settings.smtp_security == "starttls" or (settings.smtp_user and not _is_loopback(host)):
        raise PipedeckError(
            f"The mail server {host} offers no TLS, so nothing was sent to it.",
            "Check smtp.port, or allow plain text with `pipedeck config set smtp.security none`.",
        )


def _login_for(settings: WorkspaceSettings, secret: Callable[[str], str]) -> Callable[[smtplib.SMTP], None]:
    if not settings.smtp_user:
        return lambda session: None
    if settings.smtp_token_url:
        return partial(_log_in_with_token, user=settings.smtp_user, token=_access_token(settings, secret))
    return partial(_log_in, user=settings.smtp_user, password=secret(SMTP_PASSWORD))


def _access_token(settings: WorkspaceSettings, secret: Callable[[str], str]) -> str:
    if not settings.smtp_client_id:
        raise PipedeckError(
            "smtp.token_url needs a client.", "Set it with `pipedeck config set smtp.client_id ID`."
        )
    is_refreshed = settings.smtp_grant == "refresh_token"
    issuer = OAuth2(
        token_url=str(settings.smtp_token_url),
        client_id=settings.smtp_client_id,
        client_secret=f"{{{{ secret.{SMTP_CLIENT_SECRET} }}}}",
        refresh_token=f"{{{{ secret.{SMTP_REFRESH_TOKEN} }}}}" if is_refreshed else None,
        scope=settings.smtp_scope,
    )
    with notice_client(secret) as client:
        return access_token(issuer, client.line)


def _log_in_with_token(session: smtplib.SMTP, user: str, token: str) -> None:
    session.ehlo_or_helo_if_needed()
    greeting = b64encode(f"user={user}\x01auth=Bearer {token}\x01\x01".encode()).decode()
    code, answer = session.docmd("AUTH", f"XOAUTH2 {greeting}")
    if code == 334:  # Gmail explains a refusal in a challenge, and ends the exchange after an empty line.
        code, answer = session.docmd("")
    if code != 235:
        said = Scrubber([token, greeting])(_answer(code, answer))
        raise PipedeckError(
            f"The mail server refused the token of {user}: {said}",
            "Check smtp.user and smtp.scope, and that the client may send as that user.",
        )


def _log_in(session: smtplib.SMTP, user: str, password: str) -> None:
    if (user + password).isascii():
        session.login(user, password)
        return
    # smtplib can send only ASCII, though PLAIN is defined for UTF-8.
    session.ehlo_or_helo_if_needed()
    code, answer = session.docmd("AUTH", "PLAIN " + b64encode(f"\0{user}\0{password}".encode()).decode())
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, answer)


def _trust(settings: WorkspaceSettings) -> ssl.SSLContext:
    file = settings.smtp_ca_file
    return trusting(Path(file).expanduser() if file else None, "smtp.ca_file")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _explain(error: OSError, server: str, to: str) -> PipedeckError:
    match error:
        case smtplib.SMTPAuthenticationError():
            return PipedeckError(
                f"{server} refused the login: {_answer(error.smtp_code, error.smtp_error)}",
                f"Check smtp.user, then `pipedeck secret set {SMTP_PASSWORD}`.",
            )
        case smtplib.SMTPRecipientsRefused():
            code, text = next(iter(error.recipients.values()))
            return _refusal(f"{server} refused {to}: {_answer(code, text)}", code)
        case smtplib.SMTPDataError():
            said = _answer(error.smtp_code, error.smtp_error)
            return _refusal(f"{server} refused the message: {said}", error.smtp_code)
        case smtplib.SMTPNotSupportedError() if not to.partition("@")[0].isascii():
            return TurnedDown(f"{server} takes no address with other than ASCII before the @, as {to} has.")
        case smtplib.SMTPResponseException():
            return PipedeckError(
                f"{server} answered {_answer(error.smtp_code, error.smtp_error)}",
                "Check smtp.from and smtp.user.",
            )
        case ssl.SSLCertVerificationError():
            return PipedeckError(
                f"{server} has a certificate that is not trusted: {error.verify_message}.",
                "If it comes from your own authority, set smtp.ca_file.",
            )
    return PipedeckError(
        f"{server} cannot be used: {error}.", "Check smtp.host, smtp.port and smtp.security."
    )


def _refusal(message: str, code: int) -> PipedeckError:
    """The codes from 550 on are about this mailbox or message, and are final."""
    if code >= 550:
        return TurnedDown(message, "It is not tried again by itself; `pipedeck notify retry` does that.")
    return Undeliverable(message)


def _answer(code: int, text: bytes | str) -> str:
    return f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}".rstrip(".") + "."
