"""The transport: one exchange with one server, bounded in time and size, and kept from private addresses."""

import gzip
import io
import threading
import time
import zlib
from collections.abc import Callable
from functools import cache
from http import HTTPStatus
from pathlib import Path

import httpcore
import httpx
import humanize

from core.connections.failures import Obstacle, ServerError, cause_at
from core.connections.http.addresses import Origin, UnusableAddress, origin_of, shown
from core.connections.http.proxies import proxy_for
from core.connections.http.settings import ClientSettings
from core.connections.http.sockets import Guard, Overdue, public_addresses
from core.connections.http.sockets import is_private as is_private
from core.connections.tls import trusting
from core.errors import PipedeckError

_WHOLE_ANSWER = 10
"""How many timeouts an answer may take while it keeps arriving."""
_FRAMING_HEADERS = ("content-length", "transfer-encoding", "content-encoding")
_PACKINGS = {"gzip", "x-gzip", "deflate", "br", "zstd", "compress"}


class Unanswered(ServerError):
    """No whole answer came. Unless `sent`, the server never saw the request."""

    def __init__(self, url: httpx.URL, reason: str, sent: bool, proxy: str | None = None) -> None:
        way = f" through the proxy {httpx.URL(proxy).host}" if proxy else ""
        hint = "Check the address and the network. The next run asks again."
        super().__init__(
            f"No answer from {shown(url)}{way}: {reason}.", hint, f"host:{url.host}", Obstacle.UNREACHABLE
        )
        self.sent = sent


class Untrusted(ServerError):
    """The server's certificate was not accepted, so nothing was sent to it."""


class GuardedTransport(httpx.BaseTransport):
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
        self._thread = threading.local()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        """The response is whole and unpacked."""
        url, origin = request.url, origin_of(request.url)
        proxy, limit = self._proxy_for(origin), _WHOLE_ANSWER * self._timeout
        self._thread.deadline = time.monotonic() + limit
        try:
            return self._exchange(request, self._pool(origin, proxy))
        except Overdue as error:
            raise Unanswered(url, f"still unfinished after {limit:g}s", True, proxy) from error
        except httpcore.TimeoutException as error:
            sent = not isinstance(error, httpcore.ConnectTimeout)
            raise Unanswered(url, f"timed out after {self._timeout:g}s", sent, proxy) from error
        except (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Untrusted(
                    f"The certificate of {url.host} cannot be trusted: {error}",
                    "If a private authority signed it, give that authority's certificate as `ca_file`.",
                    cause_at(url.host, Obstacle.UNTRUSTED),
                    Obstacle.UNTRUSTED,
                ) from error
            sent = not isinstance(error, httpcore.ConnectError | httpcore.ProxyError)
            raise Unanswered(url, str(error).rstrip(".") or "the connection broke", sent, proxy) from error

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()

    def _exchange(self, request: httpx.Request, pool: httpcore.ConnectionPool) -> httpx.Response:
        url, body = request.url, bytearray()
        with pool.stream(
            request.method,
            httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path),
            headers=request.headers.raw,
            content=request.content or None,
            extensions=request.extensions,
        ) as raw:
            if raw.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
                raise httpcore.ProxyError("407 Proxy Authentication Required")
            for chunk in raw.iter_stream():
                body += chunk
                self._check_size(url, body)
        headers, content = httpx.Headers(raw.headers), bytes(body)
        # httpx gives every response a Content-Length, so what the server sent is noted here.
        states_its_end = any(name in headers for name in _FRAMING_HEADERS)
        packing = headers.pop("content-encoding", "").strip().lower()
        if content and ("," in packing or packing in _PACKINGS):
            content = self._unpacked(url, content, packing)
        facts = {"reason_phrase": raw.extensions["reason_phrase"], "states_its_end": states_its_end}
        return httpx.Response(raw.status, headers=headers, content=content, extensions=facts)

    def _unpacked(self, url: httpx.URL, packed: bytes, packing: str) -> bytes:
        """httpx's own decoders take half a stream for a whole one, and drop a second gzip member."""
        try:
            if packing in ("gzip", "x-gzip"):
                content = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(self._max_size + 1)
            elif packing == "deflate":
                content = _inflated(packed, self._max_size + 1)
            else:
                hint = "Take Accept-Encoding out of `headers`. Only gzip and deflate are read."
                raise PipedeckError(f"The answer from {shown(url)} is compressed as {packing}.", hint)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise Unanswered(url, "its compressed body is cut short or damaged", True) from error
        self._check_size(url, content)
        return content

    def _check_size(self, url: httpx.URL, content: bytes | bytearray) -> None:
        if len(content) > self._max_size:
            raise PipedeckError(
                f"The answer from {shown(url)} is larger than {humanize.naturalsize(self._max_size)}.",
                "Ask for less at once, or raise `max_size`.",
            )

    def _pool(self, origin: Origin, proxy: str | None) -> httpcore.ConnectionPool:
        if proxy and not self._is_named(origin.host):
            _require_public(origin.host)
        key = (threading.get_ident(), origin.scheme, proxy)
        if key not in self._pools:
            through = httpx.Proxy(proxy) if proxy else None
            # The proxy itself is the machine's choice.
            is_named = (lambda _: True) if proxy else self._is_named
            self._pools[key] = httpcore.ConnectionPool(
                ssl_context=trusting(self._ca_file) if origin.scheme == "https" else None,
                proxy=httpcore.Proxy(str(through.url), auth=through.raw_auth) if through else None,
                network_backend=Guard(is_named, lambda: self._thread.deadline),
                keepalive_expiry=4,
            )
        return self._pools[key]


def _inflated(packed: bytes, most: int) -> bytes:
    """Servers send `deflate` with zlib's header, whose first byte ends in 8, and without it."""
    stream = zlib.decompressobj(zlib.MAX_WBITS if packed[0] & 0x0F == 8 else -zlib.MAX_WBITS)
    content = stream.decompress(packed, most)
    if len(content) < most and not stream.eof:
        raise EOFError
    return content


def _require_public(host: str) -> None:
    """A proxy makes the connection, so only the name can be checked."""
    try:
        public_addresses(host)
    except httpcore.ConnectError as error:
        raise UnusableAddress(
            f"{host} is unknown on this machine, and may be a private address for the proxy, so it was not called.",
            f"If it may be, add it to the step: allow_hosts: [{host}]",
        ) from error
