from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import parse_qsl

import pytest

from console.demo.loopback import Reply
from core.connections.http.auth import LoginFailed
from tests.core.connections.http.test_client import ask, waits  # noqa: F401
from tests.support.web import in_turn

FORM = '<form action="/session"><input type=hidden name=csrf value="t&amp;1"><input type=password name=pw></form>'


def page(html, status=200, **headers):
    return Reply(f"<html><body>{html}</body></html>".encode(), status, headers)


class Shop:
    """Gives every visitor a cookie, and members' prices only after a login with its CSRF token."""

    def __init__(self, serve, refusal=None):
        self.members, self.logins, self.refusal = set(), 0, refusal
        self.site = serve(self.answer)

    def answer(self, call):
        visitor = call.headers.get("cookie")
        if call.path == "/login":
            return page(FORM, **{"Set-Cookie": f"sid=visitor-number-{len(self.site.calls)}"})
        if call.path == "/session":
            self.logins += 1
            if dict(parse_qsl(call.body.decode())) != {"csrf": "t&1", "pw": "s3cr3t-value"} or not visitor:
                return self.refusal
            self.members.add(visitor)
            return page("", 302, Location="/")
        if visitor in self.members:
            return page('members pay 5 <a href="/logout">Log out</a>')
        return (
            page("", 302, Location="/login") if call.path == "/prices" else page('<a href="/login">Enter</a>')
        )

    def settings(self, password="{{ secret.vendor }}"):
        login = {"url": self.site.url + "/login", "form": {"pw": password}}
        return {"url": self.site.url + "/prices", "auth": {"login": login}}


def test_a_form_login_sends_hidden_fields_and_is_made_again_when_the_session_ends(serve, ask, waits):
    shop = Shop(serve)
    send = ask(**shop.settings())
    assert "members pay" in send().text
    shop.members.clear()
    assert "members pay" in send().text
    assert shop.logins == 2 and "visitor-number-1" in waits.hidden


@pytest.mark.parametrize(
    "refusal",
    [
        page(FORM),
        page("<p>The password is incorrect.</p>"),
        page("", 302, Location="/login?failed=1"),
        page("", 302, Location="/"),
        Reply({"success": False}),
        Reply({}, 403),
    ],
)
def test_a_wrong_password_is_tried_once_however_the_site_says_so(serve, ask, refusal):
    shop = Shop(serve, refusal)
    send = ask(**shop.settings("not {{ secret.vendor }}"))
    with ThreadPoolExecutor(4) as pool:
        failures = [pool.submit(send).exception() for _ in range(4)]
    assert {(type(failure), failure.cause) for failure in failures} == {(LoginFailed, "secret:vendor")}
    assert shop.logins == 1


def test_welcome_decides_in_place_of_the_usual_signs(serve, ask):
    site = serve(lambda call: page(f"Hello Ann {FORM}", **{"Set-Cookie": "sid=1"}))
    login = {"url": site.url + "/login", "form": {"pw": "x"}}
    assert ask(url=site.url, auth={"login": login | {"welcome": "Hello Ann"}})().status == 200
    with pytest.raises(LoginFailed, match="did not show 'Hello Bob'"):
        ask(url=site.url, auth={"login": login | {"welcome": "Hello Bob"}})()


def test_a_token_is_renewed_before_it_ends(serve, ask, waits):
    site = serve(lambda call: {"access_token": f"token-{len(site.calls)}", "expires_in": "3600"})
    send = ask(
        url=site.url, auth={"oauth2": {"token_url": site.url + "/t", "client_id": "a", "client_secret": "b"}}
    )
    for minutes in (0, 58, 1.5):
        waits.at += timedelta(minutes=minutes)
        send()
    assert [call.headers.get("authorization") for call in site.calls] == [
        *(None, "Bearer token-1", "Bearer token-1"),
        *(None, "Bearer token-4"),
    ]


def test_a_cookie_that_a_redirect_sets_is_sent_until_it_is_deleted(serve, ask):
    site = serve(
        in_turn(
            page("", 302, Location="/", **{"Set-Cookie": "a=1"}), page("", **{"Set-Cookie": "a=; Max-Age=0"})
        )
    )
    send = ask(url=site.url)
    send(), send()
    assert [call.headers.get("cookie") for call in site.calls] == [None, "a=1", None]


def test_a_cookie_stays_with_its_origin(serve, ask):
    other = serve(lambda call: {})
    home = serve(lambda call: page("", 302, Location=other.url, **{"Set-Cookie": "sid=1"}))
    ask(url=home.url)()
    assert "cookie" not in other.calls[0].headers
