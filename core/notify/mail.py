"""Hands one notice to the workspace's SMTP server."""

import ipaddress
import smtplib
import ssl
from base64 import b64encode
from collections.abc import Callable
from contextlib import closing, suppress
from email import policy
from email.message import EmailMessage
from email.utils import format_datetime
from pathlib import Path

from core.errors import PipedeckError
from core.notify.outbox import Undeliverable
from core.settings import SMTP_PASSWORD, WorkspaceSettings
from store.tables.notices import NoticeRow

_TIMEOUT_SECONDS = 15
# Pagers and mail filters match on the raw text, which folding at 78 columns would break up.
_UNFOLDED = policy.SMTP.clone(max_line_length=998)
_PORTS = {"auto": 587, "starttls": 587, "tls": 465, "none": 25}


def send(settings: WorkspaceSettings, notice: NoticeRow, secret: Callable[[str], str]) -> str:
    if not settings.smtp_host:
        raise PipedeckError("No mail server is set.", "Set one with `pipedeck config set smtp.host HOST`.")
    host, port = settings.smtp_host, settings.smtp_port or _PORTS[settings.smtp_security]
    login = (settings.smtp_user, secret(SMTP_PASSWORD)) if settings.smtp_user else None
    try:
        with closing(_connect(settings, host, port)) as session:
            if settings.smtp_security != "none" and not isinstance(session, smtplib.SMTP_SSL):
                _start_tls(settings, session, host)
            if login:
                _log_in(session, *login)
            session.send_message(_letter(settings, notice))
            # The message is accepted by now, so a failed goodbye must not send it again.
            with suppress(OSError):
                session.quit()
    except OSError as error:
        raise _explain(error, f"The mail server {host}:{port}", notice.address) from error
    return f"accepted by {host}:{port}"


def _letter(settings: WorkspaceSettings, notice: NoticeRow) -> EmailMessage:
    user = settings.smtp_user or ""
    plain = (notice.subject + notice.body).isascii()
    letter = EmailMessage(_UNFOLDED if plain else policy.SMTP)
    letter["From"] = settings.smtp_from or (user if "@" in user else "pipedeck@localhost")
    letter["To"] = notice.address
    letter["Subject"] = " ".join(notice.subject.split())
    letter["Date"] = format_datetime(notice.created_at)
    letter["Message-ID"] = f"<{notice.uid}@pipedeck>"  # The same on a retry, so mailboxes can drop a repeat.
    letter["Auto-Submitted"] = "auto-generated"
    letter.set_content(notice.body, cte=None if plain else "quoted-printable")
    return letter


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
    try:
        return ssl.create_default_context(cafile=Path(file).expanduser() if file else None)
    except OSError as error:
        raise PipedeckError(
            f"smtp.ca_file {file} cannot be used: {error}.",
            "Give the full path of a file of PEM certificates.",
        ) from error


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
            return PipedeckError(f"{server} refused {to}: {_answer(*next(iter(error.recipients.values())))}")
        case smtplib.SMTPDataError():
            return Undeliverable(
                f"{server} refused the message: {_answer(error.smtp_code, error.smtp_error)}"
            )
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


def _answer(code: int, text: bytes | str) -> str:
    return f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}".rstrip(".") + "."
