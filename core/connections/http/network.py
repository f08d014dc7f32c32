"""One exchange with one server, bounded in time and size, and kept away from private addresses."""

import ipaddress
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

import httpcore
import httpx
import humanize

from core.connections.http.addresses import Origin, UnusableAddress, origin_of, shown
from core.connections.http.messages import Answer, Request
from core.connections.http.proxies import proxy_for
from core.connections.http.settings import ClientSettings
from core.errors import PipedeckError

USER_AGENT = "pipedeck"
_HEADERS = {"user-agent": USER_AGENT, "accept": "*/*", "accept-encoding": "gzip, deflate"}
_WHOLE_ANSWER = 10
"""How many timeouts an answer may take while it keeps arriving."""
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Unanswered(PipedeckError):
    """No whole answer came. Unless `sent`, the server never saw the request."""

    def __init__(self, request: Request, reason: str, sent: bool, proxy: str | None = None) -> None:
        way = f" through the proxy {httpx.URL(proxy).host}" if proxy else ""
        hint = "Check the address and the network. The next run asks again."
        super().__init__(
            f"No answer from {shown(request.url)}{way}: {reason}.", hint, f"host:{request.url.host}"
        )
        self.sent = sent


def is_private(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        embedded = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or embedded or ip
    return not ip.is_global or ip.is_multicast


def public_addresses(host: str) -> list[str]:
    try:
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError) as error:
        raise httpcore.ConnectError(error) from error
    if any(map(is_private, addresses)):
        raise UnusableAddress(
            f"{host} is a private address that the pipeline does not name, so it was not called.",
            f"If it is yours, add it to the step: allow_hosts: [{host}]",
        )
    return addresses


class _Guard(httpcore.SyncBackend):
    """Connects to the very address that it checked, so a name cannot change its meaning in between."""

    def __init__(self, is_named: Callable[[str], bool]) -> None:
        self._is_named = is_named

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        *others, last = [host] if self._is_named(host) else public_addresses(host)
        for address in others:
            try:
                return super().connect_tcp(address, port, timeout)
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                continue
        return super().connect_tcp(last, port, timeout)


@lru_cache(maxsize=8)
def _tls(ca_file: Path | None, modified: float) -> ssl.SSLContext:
    """Loading the certificates takes longer than a poll, so a worker does it once."""
    return ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()


def _require_public(host: str) -> None:
    """A proxy makes the connection, so only the name can be checked."""
    try:
        public_addresses(host)
    except httpcore.ConnectError as error:
        raise UnusableAddress(
            f"{host} is unknown on this machine, and may be a private address for the proxy, so it was not called.",
            f"If it may be, add it to the step: allow_hosts: [{host}]",
        ) from error


class Network:
    """Each thread has connections of its own: a shared pool rescans all of them on every request."""

    def __init__(
        self, settings: ClientSettings, is_named: Callable[[str], bool], ca_file: Path | None
    ) -> None:
        self._is_named = is_named
        self._ca_file = ca_file
        self._timeout = settings.request_timeout.total_seconds()
        self._max_size = int(settings.max_size)
        self._proxy_for = cache(proxy_for)
        self._pools: dict[tuple[int, str, str | None], httpcore.ConnectionPool] = {}

    def exchange(self, request: Request) -> Answer:
        origin = origin_of(request.url)
        proxy = self._proxy_for(origin)
        try:
            return self._exchange(request, self._pool(origin, proxy))
        except httpcore.TimeoutException as error:
            sent = not isinstance(error, httpcore.ConnectTimeout)
            raise Unanswered(request, f"timed out after {self._timeout:g}s", sent, proxy) from error
        except (
            httpcore.NetworkError,
            httpcore.ProtocolError,
            httpcore.ProxyError,
            httpx.DecodingError,
        ) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise PipedeckError(
                    f"The certificate of {request.url.host} cannot be trusted: {error}",
                    "If a private authority signed it, give that authority's certificate as `ca_file`.",
                    f"host:{request.url.host}",
                ) from error
            sent = not isinstance(error, httpcore.ConnectError | httpcore.ProxyError)
            raise Unanswered(
                request, str(error).rstrip(".") or "the connection broke", sent, proxy
            ) from error

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()

    def _exchange(self, request: Request, pool: httpcore.ConnectionPool) -> Answer:
        url = request.url
        target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        headers = _HEADERS | {"host": url.netloc.decode()} | request.headers
        content = request.content or (None if request.method in ("GET", "HEAD") else b"")
        timeouts = {"timeout": dict.fromkeys(("connect", "read", "write", "pool"), self._timeout)}
        deadline = time.monotonic() + _WHOLE_ANSWER * self._timeout
        with pool.stream(
            request.method, target, headers=list(headers.items()), content=content, extensions=timeouts
        ) as raw:
            if raw.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
                raise httpcore.ProxyError("407 Proxy Authentication Required")
            response = httpx.Response(
                raw.status,
                headers=raw.headers,
                content=raw.iter_stream(),
                extensions={"reason_phrase": raw.extensions["reason_phrase"]},
            )
            return Answer(request, response, self._read(request, response, deadline))

    def _read(self, request: Request, response: httpx.Response, deadline: float) -> bytes:
        # Each layer of compression multiplies what one chunk can swell to before its size is checked.
        if "," in response.headers.get("content-encoding", ""):
            raise PipedeckError(f"The answer from {shown(request.url)} is compressed more than once.")
        chunks, size = [], 0
        for chunk in response.iter_bytes():
            chunks.append(chunk)
            size += len(chunk)
            if size > self._max_size:
                raise PipedeckError(
                    f"The answer from {shown(request.url)} is larger than {humanize.naturalsize(self._max_size)}.",
                    "Ask for less at once, or raise `max_size`.",
                )
            if time.monotonic() > deadline:
                raise Unanswered(request, f"still unfinished after {_WHOLE_ANSWER * self._timeout:g}s", True)
        return b"".join(chunks)

    def _pool(self, origin: Origin, proxy: str | None) -> httpcore.ConnectionPool:
        if proxy and not self._is_named(origin.host):
            _require_public(origin.host)
        key = (threading.get_ident(), origin.scheme, proxy)
        if key not in self._pools:
            self._pools[key] = httpcore.ConnectionPool(
                ssl_context=self._tls() if origin.scheme == "https" else None,
                proxy=_through(httpx.Proxy(proxy)) if proxy else None,
                network_backend=None if proxy else _Guard(self._is_named),
                keepalive_expiry=4,
            )
        return self._pools[key]

    def _tls(self) -> ssl.SSLContext:
        try:
            return _tls(self._ca_file, self._ca_file.stat().st_mtime if self._ca_file else 0)
        except OSError as error:
            message = f"Cannot read certificates from {self._ca_file}: {error.strerror}."
            raise PipedeckError(message, "`ca_file` must be a PEM file.") from error


def _through(proxy: httpx.Proxy) -> httpcore.Proxy:
    return httpcore.Proxy(str(proxy.url), auth=proxy.raw_auth)
