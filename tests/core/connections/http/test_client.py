import gzip
import json
import ssl
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest
import trustme
from pydantic import ValidationError

from console.demo.loopback import Reply
from core.clock import Clock
from core.connections.http.addresses import UnusableAddress, origins_named
from core.connections.http.client import Caller, Client
from core.connections.http.messages import Refused
from core.connections.http.network import Unanswered, is_private
from core.connections.http.settings import HttpSettings
from core.errors import PipedeckError
from tests.support.web import in_turn

SECRETS = {"vendor": "s3cr3t-value"}


class Waits(Clock):
    def __init__(self):
        self.at, self.seconds, self.hidden = datetime(2026, 3, 2, tzinfo=UTC), [], []

    def now(self):
        return self.at

    def wait(self, seconds, why):
        self.seconds.append(round(seconds, 3))
        self.at += timedelta(seconds=seconds)


@pytest.fixture
def waits():
    return Waits()


@pytest.fixture
def ask(waits):
    clients = []

    def prepare(named=(), **settings):
        model = HttpSettings.model_validate(settings)
        origins = origins_named(named, SECRETS.get)
        client = Client(model, Caller(SECRETS.get, waits.wait, waits.hidden.append, waits, lambda: origins))
        clients.append(client)
        return lambda **values: client.send(client.build(model, values.get))

    yield prepare
    for client in clients:
        client.close()


def test_values_are_encoded_for_their_place(serve, ask):
    site = serve(lambda call: {})
    value = 'a/b?c=d&e "é"\r\nX-Evil: 1'
    send = ask(
        url=site.url + "/x/{{ v }}?fixed=a%20b",
        params={"q": "{{ v }}", "absent": "{{ none }}"},
        headers={"X-Note": "{{ v }}"},
        json={"text": "{{ v }}", "number": "{{ n }}"},
    )
    send(v=value, n=3)
    (call,) = site.calls
    assert call.method == "POST" and call.path.count("/") == 2
    assert call.query == {"fixed": "a b", "q": value}
    assert "x-evil" not in call.headers
    assert call.json == {"text": value, "number": 3}


@pytest.mark.parametrize("pause", ["120", "Mon, 02 Mar 2026 00:02:00 GMT"])
def test_retry_after_is_honoured(serve, ask, waits, pause):
    site = serve(in_turn(Reply({}, 429, {"Retry-After": pause}), {"ok": 1}))
    assert ask(url=site.url)().json() == {"ok": 1}
    assert waits.seconds == [120]


def test_a_pause_of_a_day_is_left_to_a_later_run(serve, ask, waits):
    site = serve(lambda call: Reply({}, 429, {"Retry-After": "86400"}))
    with pytest.raises(Refused):
        ask(url=site.url)()
    assert waits.seconds == []


@pytest.mark.parametrize(
    ("method", "status", "calls"), [("GET", 502, 4), ("GET", 404, 1), ("POST", 502, 1), ("POST", 503, 4)]
)
def test_only_what_is_safe_and_may_help_is_repeated(serve, ask, method, status, calls):
    site = serve(lambda call: Reply({"why": "broken"}, status))
    with pytest.raises(Refused, match="broken"):
        ask(url=site.url, method=method)()
    assert len(site.calls) == calls


def test_the_rate_spaces_requests(serve, ask, waits):
    send = ask(url=serve(lambda call: {}).url, rate="30/m")
    for _ in range(3):
        send()
    assert waits.seconds == [2, 2]


@pytest.mark.parametrize("rate", ["fast", "2 a second", "some/m", "5/0s"])
def test_a_wrong_rate_shows_how_to_write_one(rate):
    with pytest.raises(ValidationError, match="is not a rate; write 2"):
        HttpSettings(url="http://example.org", rate=rate)


def test_a_silent_server_times_out(serve, ask):
    release = threading.Event()
    site = serve(lambda call: release.wait(10))
    with pytest.raises(Unanswered, match="timed out") as failure:
        ask(url=site.url, request_timeout="0.05s", retries=0)()
    release.set()
    assert failure.value.cause == "host:127.0.0.1"


def test_the_size_limit_counts_what_is_unpacked(serve, ask):
    site = serve(lambda call: Reply(gzip.compress(bytes(2_000_000)), headers={"Content-Encoding": "gzip"}))
    assert len(ask(url=site.url)().content) == 2_000_000
    with pytest.raises(PipedeckError, match=r"larger than 1\.0 MB"):
        ask(url=site.url, max_size="1MB")()


def test_credentials_stay_behind_when_a_redirect_leaves_the_origin(serve, ask):
    other = serve(lambda call: {})
    home = serve(lambda call: Reply({}, 302, {"Location": "/next" if call.path == "/" else other.url}))
    ask(url=home.url, headers={"X-Vendor": "typed"}, auth={"bearer": "{{ secret.vendor }}"})()
    assert [call.headers["authorization"] for call in home.calls] == ["Bearer s3cr3t-value"] * 2
    assert not {"authorization", "x-vendor"} & other.calls[0].headers.keys()


def test_a_redirected_post_is_no_delivery(serve, ask):
    site = serve(lambda call: Reply({}, 302, {"Location": "/login"}))
    with pytest.raises(Refused, match="redirects the POST"):
        ask(url=site.url, json={})()


def test_a_redirect_loop_ends(serve, ask):
    with pytest.raises(UnusableAddress, match="redirects more than"):
        ask(url=serve(lambda call: Reply({}, 302, {"Location": "/"})).url)()


def test_an_address_from_data_reaches_only_a_private_host_that_is_named(serve, ask):
    site = serve(lambda call: {})
    with pytest.raises(UnusableAddress, match="private address"):
        ask(url="{{ link }}")(link=site.url)
    assert site.calls == []
    ask(url="{{ link }}", named=[site.url + "/{{ page }}"])(link=site.url)
    ask(url="{{ link }}", allow_hosts=["127.0.0.1"])(link=site.url)
    assert len(site.calls) == 2


def test_a_redirect_to_a_private_host_that_is_not_named_is_refused(serve, ask):
    inner = serve(lambda call: {})
    site = serve(lambda call: Reply({}, 302, {"Location": inner.url.replace("127.0.0.1", "localhost")}))
    with pytest.raises(UnusableAddress, match="localhost is a private address"):
        ask(url=site.url)()
    assert inner.calls == []


def test_an_address_from_data_gets_no_credentials_at_another_origin(serve, ask):
    home, other = serve(lambda call: {}), serve(lambda call: {})
    send = ask(url="{{ link }}", named=[home.url], headers={"X-Vendor": "{{ secret.vendor }}", "X-Mode": "a"})
    send(link=home.url), send(link=other.url)
    assert home.calls[0].headers["x-vendor"] == "s3cr3t-value"
    assert "x-vendor" not in other.calls[0].headers and other.calls[0].headers["x-mode"] == "a"
    with pytest.raises(UnusableAddress, match="secret vendor is not sent"):
        ask(url="{{ link }}", named=[home.url], params={"k": "{{ secret.vendor }}"})(link=other.url)


def test_private_addresses_are_known_in_their_other_spellings():
    assert all(
        map(
            is_private,
            ["10.1.2.3", "100.64.0.1", "0.0.0.0", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "fd00::1"],
        )
    )
    assert not any(map(is_private, ["93.184.216.34", "2606:4700::1"]))


def test_a_login_in_the_address_becomes_a_header_and_is_never_shown(serve, ask):
    site = serve(lambda call: Reply({}, 404))
    with pytest.raises(Refused) as failure:
        ask(url=site.url.replace("//", "//me:{{ secret.vendor }}@") + "/?api_key=typed-key")()
    assert site.calls[0].headers["authorization"] == "Basic " + b64encode(b"me:s3cr3t-value").decode()
    assert "s3cr3t" not in failure.value.message and "typed-key" not in failure.value.message


def test_oauth2_falls_back_to_the_header_and_threads_share_one_renewal(serve, ask, waits):
    tokens = []

    def answer(call):
        if call.path == "/token":
            if "authorization" not in call.headers:
                return Reply({"error": "invalid_client"}, 401)
            assert parse_qs(call.body.decode()) == {"grant_type": ["client_credentials"]}
            tokens.append(f"token-{len(tokens)}")
            return {"access_token": tokens[-1]}
        return Reply({}, 200 if call.headers["authorization"] == "Bearer token-1" else 401)

    site = serve(answer)
    client = {"token_url": site.url + "/token", "client_id": "me", "client_secret": "{{ secret.vendor }}"}
    send = ask(url=site.url, auth={"oauth2": client})
    with ThreadPoolExecutor(8) as pool:
        assert {answer.status for answer in pool.map(lambda _: send(), range(16))} == {200}
    assert tokens == ["token-0", "token-1"]
    assert set(tokens) <= set(waits.hidden)


def test_a_login_without_a_token_uses_its_cookie(serve, ask):
    site = serve(in_turn(Reply({}, 302, {"Set-Cookie": "sid=abc123; HttpOnly", "Location": "/home"}), {}))
    ask(url=site.url, auth={"login": {"url": site.url + "/in", "form": {"p": "{{ secret.vendor }}"}}})()
    assert site.calls[1].headers["cookie"] == "sid=abc123"


def test_a_private_authority_is_trusted_only_when_given(ask, tmp_path):
    class Hello(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HTTPServer(("127.0.0.1", 0), Hello) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}"
        try:
            with pytest.raises(PipedeckError, match="cannot be trusted"):
                ask(url=url)()
            assert json.loads(ask(url=url, ca_file=str(tmp_path / "ca.pem"))().content) == {}
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "example.org/data"},
        {"url": "file:///etc/hosts"},
        {"json": {}, "form": {}},
        {"headers": {"Bad Name": "1"}},
        {"auth": {}},
        {"rate": "0/s"},
        {"rate": "fast"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        HttpSettings.model_validate({"url": "https://example.org"} | settings)
