"""Connections that keep away from private addresses, and that end at a deadline."""

import ipaddress
import socket
import ssl
import time
from collections.abc import Callable, Iterable
from typing import Any

import httpcore

from core.connections.http.addresses import UnusableAddress

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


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


class Overdue(httpcore.ReadTimeout):
    """The server kept sending, but too slowly to finish."""


class Guard(httpcore.SyncBackend):
    """Connects to the very address that it checked, so a name cannot change its meaning in between."""

    def __init__(self, is_named: Callable[[str], bool], deadline: Callable[[], float]) -> None:
        self._is_named, self._deadline = is_named, deadline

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
                return _Timed(super().connect_tcp(address, port, timeout), self._deadline)
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                continue
        return _Timed(super().connect_tcp(last, port, timeout), self._deadline)


class _Timed(httpcore.NetworkStream):
    """A timeout bounds only the silence between two bytes, so the deadline is checked before each read."""

    def __init__(self, stream: httpcore.NetworkStream, deadline: Callable[[], float]) -> None:
        self._stream, self._deadline = stream, deadline

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if time.monotonic() > self._deadline():
            raise Overdue
        return self._stream.read(max_bytes, timeout)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, timeout)

    def close(self) -> None:
        self._stream.close()

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        return _Timed(self._stream.start_tls(ssl_context, server_hostname, timeout), self._deadline)

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
