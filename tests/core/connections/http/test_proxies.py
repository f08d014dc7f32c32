"""The proxy is a loopback server that answers for every host, and no name is looked up for real."""

import os
import socket
import socketserver
import ssl
import threading

import pytest
import trustme

from console.demo.loopback import Reply
from core.connections.http.addresses import Origin, UnusableAddress
from core.connections.http.client import Caller, Client
from core.connections.http.proxies import proxy_for
from core.connections.http.settings import HttpSettings
from core.errors import PipedeckError

NAMES = {"shop.test": "93.184.216.34", "intranet.test": "10.0.0.5"}


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    def look_up(host, port, *arguments, real=socket.getaddrinfo, **options):
        if host == "127.0.0.1":
            return real(host, port, *arguments, **options)
        if port or host not in NAMES:  # With a port, the caller means to connect.
            raise socket.gaierror("unknown")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (NAMES[host], 0))]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def ask(url, link=None, **settings):
    model = HttpSettings.model_validate({"url": url, "retries": 0, **settings})
    with Client(model, Caller(str, print, print)) as client:
        return client.send(client.build(model, {"link": link}.get))


def test_a_request_goes_through_the_proxy_with_its_login(serve, monkeypatch):
    proxy = serve(lambda call: {})
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("http://", "me:p%40ss@"))
    ask("http://unknown.test/rows?a=1")
    assert (proxy.calls[0].path, proxy.calls[0].headers["proxy-authorization"]) == (
        "http://unknown.test/rows",
        "Basic bWU6cEBzcw==",
    )


def test_https_is_tunnelled_and_the_proxy_is_not_given_the_key(monkeypatch, tmp_path):
    authority, tls, heard = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("shop.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def tunnel(connection, *_):
        heard.append(connection.recv(4096))
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with tls.wrap_socket(connection, server_side=True) as inner:
            heard.append(inner.recv(4096))
            inner.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n[]")

    with socketserver.TCPServer(("127.0.0.1", 0), tunnel) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.server_address[1]}")
        assert (
            ask("https://shop.test/", auth={"bearer": "k3y"}, ca_file=str(tmp_path / "ca.pem")).json() == []
        )
    assert heard[0].startswith(b"CONNECT shop.test:443") and [b"k3y" in part for part in heard] == [
        False,
        True,
    ]


@pytest.mark.parametrize("host", ["intranet.test", "unknown.test"])
def test_an_address_from_data_reaches_the_proxy_only_if_it_is_public_or_allowed(serve, monkeypatch, host):
    proxy = serve(lambda call: Reply({}, 302, {"Location": f"http://{host}/"}) if "shop" in call.path else {})
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    with pytest.raises(UnusableAddress) as refusal:
        ask("{{ link }}", "http://shop.test/")
    assert f"allow_hosts: [{host}]" in refusal.value.hint and len(proxy.calls) == 1
    assert ask("{{ link }}", "http://shop.test/", allow_hosts=[host]).status == 200


def test_the_proxy_itself_is_no_address_for_data(serve, monkeypatch):
    proxy = serve(lambda call: {})
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    with pytest.raises(UnusableAddress, match="private address"):
        ask("{{ link }}", proxy.url)


def test_a_proxy_that_refuses_is_named_without_its_password(serve, monkeypatch):
    proxy = serve(lambda call: Reply({}, 407))
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("//", "//me:hunter2@"))
    for url in ("http://shop.test/", "https://shop.test/"):
        with pytest.raises(PipedeckError, match="through the proxy 127") as failure:
            ask(url)
        assert "hunter2" not in failure.value.message


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        (".test", "shop.test", True),
        ("a.example, shop.test:80", "shop.test", True),
        ("shop.test:81", "shop.test", False),
        ("hop.test", "shop.test", False),
        ("a.example, 192.168.0.0/16", "192.168.4.2", True),
        ("*", "shop.test", True),
        ("", "127.0.0.1", True),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.test")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_for(Origin("http", host, 80)) is None) == direct


@pytest.mark.parametrize("address", ["socks5://proxy.test:1080", "http://proxy.test:port"])
def test_a_proxy_that_cannot_be_used_is_refused(monkeypatch, address):
    monkeypatch.setenv("HTTPS_PROXY", address)
    with pytest.raises(PipedeckError, match="HTTPS_PROXY is not"):
        ask("https://shop.test/")
