import pytest

from core.notify.delivery import deliver_due, send
from core.notify.outbox import Channel, Message, NoticeKind, NoticeRoute, notice_for
from core.operations.admin.config import set_setting
from core.operations.admin.secrets import set_secret
from core.operations.monitoring.notices import try_routes, undelivered
from tests.support.mail import PASSWORD, MailServer, mail  # noqa: F401

TO = "ops@example.org"


def attempt(workspace, to=TO):
    [trial] = try_routes(workspace, to=to)
    return trial


@pytest.mark.parametrize(("offered", "asked"), [("starttls", "auto"), ("tls", "tls"), ("none", "auto")])
def test_mail_arrives_after_a_login(workspace, tmp_path, offered, asked):
    server = MailServer(tmp_path, offered)
    server.configure(workspace)
    set_setting(workspace, "smtp.security", asked)
    with server:
        assert attempt(workspace).delivered
    [letter] = server.letters
    assert (letter["From"], letter["To"]) == ("deck@example.org", TO)


def test_nothing_is_sent_in_the_clear_when_tls_is_asked_for(workspace, tmp_path):
    server = MailServer(tmp_path, "none")
    server.configure(workspace)
    set_setting(workspace, "smtp.security", "starttls")
    with server:
        assert "offers no TLS" in attempt(workspace).answer
    assert not server.letters


def test_a_certificate_from_an_unknown_authority_is_refused(workspace, mail, tmp_path):
    (tmp_path / "other").mkdir()
    set_setting(workspace, "smtp.ca_file", str(MailServer(tmp_path / "other").ca_file))
    assert "not trusted" in attempt(workspace).answer
    assert not mail.letters


def test_a_refused_login_gives_the_servers_answer_and_the_next_step(workspace, mail):
    set_secret(workspace, "smtp_password", "not " + PASSWORD)
    answer = attempt(workspace).answer
    assert "535" in answer and "secret set smtp_password" in answer and PASSWORD not in answer


def test_a_password_need_not_be_ascii(workspace, mail):
    mail.password = "grüß Gott 2026"
    set_secret(workspace, "smtp_password", mail.password)
    assert attempt(workspace).delivered


def test_a_refused_address_is_named(workspace, mail):
    assert (
        "refused nobody@example.org: 550 No such mailbox" in attempt(workspace, "nobody@example.org").answer
    )


def test_without_a_server_the_answer_says_how_to_set_one(workspace):
    assert "config set smtp.host" in attempt(workspace).answer


@pytest.mark.parametrize("grant", ["client_credentials", "refresh_token"])
def test_mail_logs_in_with_a_token(workspace, mail, serve, grant):
    mail.password, issuer = "token-1234", serve(lambda call: {"access_token": "token-1234"})
    for key, value in {"token_url": issuer.url, "client_id": "deck", "grant": grant}.items():
        set_setting(workspace, f"smtp.{key}", value)
    for name in ("smtp_client_secret", "smtp_refresh_token"):
        set_secret(workspace, name, f"{name}-value")
    assert attempt(workspace).delivered
    assert f"grant_type={grant}" in issuer.calls[0].body.decode()
    mail.password = "another"
    assert "refused the token" in attempt(workspace).answer


def test_a_domain_need_not_be_ascii(workspace, mail):
    assert attempt(workspace, "ops@straße.example").delivered
    assert mail.letters[0]["To"] == "ops@xn--strae-oqa.example"


def test_control_characters_reach_no_mail(workspace, mail):
    message = Message(NoticeKind.TEST, "bad \x1b[2J\r\nBcc: x", "row \x1b]0;x\x07\n", {})
    send(workspace, notice_for(NoticeRoute(Channel.MAIL, TO), message, workspace.clock.now()))
    assert (mail.subjects, mail.letters[0].get_content().split()) == (["bad [2J Bcc: x"], ["row", "]0;x"])


def test_mail_for_no_mailbox_stays_in_sight_and_is_not_tried_again(deck, workspace, mail, clock):
    deck.run({"use": "rows", "rows": [{"n": 1}]}, notify={"email": {"to": "nobody@example.org"}})
    for _ in range(2):
        deliver_due(workspace)
        clock.advance("1h")
    [notice] = undelivered(workspace)
    assert (notice.attempts, notice.next_attempt) == (1, None)


def test_a_run_that_succeeded_sends_its_file(deck, workspace, mail):
    steps = (
        {"use": "rows", "rows": [{"n": 1}]},
        {"use": "write_files", "path": "Preise ü.csv", "mode": "replace"},
    )
    deck.run(*steps, notify={"email": {"to": TO, "attach": ["Preise ü.csv", "gone.csv"]}})
    deliver_due(workspace)
    [file] = mail.letters[0].iter_attachments()
    assert (file.get_filename(), file.get_payload(decode=True)) == (
        "Preise ü.csv",
        (deck.folder / "Preise ü.csv").read_bytes(),
    )
    assert "gone.csv is not attached" in mail.letters[0].get_body().get_content()
