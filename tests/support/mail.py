"""A real SMTP server and a webhook receiver on loopback."""

import ssl
from base64 import b64decode
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from console.demo.loopback import Reply, serving
from core.operations.admin.config import set_setting
from core.operations.admin.secrets import set_secret
from tests.support.database_servers import free_port

USER, PASSWORD = "pipedeck", "correct horse battery"


class MailServer:
    """Takes mail only over TLS and after a login. It can be stopped, and started again on the same port."""

    def __init__(self, folder, security="starttls"):
        authority = trustme.CA()
        self.ca_file = folder / "mail-ca.pem"
        authority.cert_pem.write_to_path(self.ca_file)
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(self._tls)
        self.security, self.port, self.letters, self._controller = security, free_port(), [], None
        self.password = PASSWORD

    def start(self):
        options = {
            "starttls": {"tls_context": self._tls, "require_starttls": True},
            "tls": {"ssl_context": self._tls, "auth_require_tls": False},
            "none": {"auth_require_tls": False},
        }[self.security]
        self._controller = Controller(
            self, "127.0.0.1", self.port, authenticator=self._log_in, server_hostname="mail.test", **options
        )
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def configure(self, workspace):
        settings = {"host": "127.0.0.1", "port": self.port, "from": "deck@example.org", "user": USER}
        for key, value in (settings | {"ca_file": self.ca_file}).items():
            set_setting(workspace, f"smtp.{key}", str(value))
        set_secret(workspace, "smtp_password", PASSWORD)

    @property
    def subjects(self):
        return [letter["Subject"] for letter in self.letters]

    def _log_in(self, server, session, envelope, mechanism, login):
        return AuthResult(
            success=(login.login, login.password) == (USER.encode(), self.password.encode()), handled=False
        )

    async def auth_XOAUTH2(self, server, words):
        expected = f"user={USER}\x01auth=Bearer {self.password}\x01\x01".encode()
        return AuthResult(success=b64decode(words[1]) == expected, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated:
            return "530 Log in first"
        if address.startswith("nobody@"):
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.letters.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 Queued"


@pytest.fixture
def mail(workspace, tmp_path):
    """A running mail server that the workspace is set to use."""
    with MailServer(tmp_path) as server:
        server.configure(workspace)
        yield server


@pytest.fixture
def hooks():
    """Keeps each request in `calls`, and answers with `status`."""
    receiver = SimpleNamespace(calls=[], status=200)

    def answer(call):
        receiver.calls.append(call)
        return Reply({}, receiver.status)

    with serving(answer) as receiver.url:
        yield receiver
