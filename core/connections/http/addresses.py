"""Web addresses: checking them, showing them, and finding those that a pipeline names."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import httpx

from core.errors import PipedeckError
from core.secrets.scrubber import MASK
from core.templates import PLACEHOLDER, SECRET, render_url

CREDENTIAL_NAME = re.compile(r"auth|key|token|secret|pass|pwd|cookie|session|signature|credential", re.I)
_PORTS = {"http": 80, "https": 443}
_FROM_DATA = "pipedeck-from-data"


class Unsendable(PipedeckError):
    """These values make no request, so none was sent."""


class UnusableAddress(Unsendable):
    """The address is malformed or out of bounds."""


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int


def origin_of(url: httpx.URL) -> Origin:
    return Origin(url.scheme, url.raw_host.decode(), url.port or _PORTS[url.scheme])


def authority(url: httpx.URL) -> str:
    """The host and the port, which together name a server."""
    origin = origin_of(url)
    return f"{origin.host}:{origin.port}"


def parse_url(text: str, base: httpx.URL | None = None) -> httpx.URL:
    """An absolute http or https address. A relative one starts at `base`."""
    try:
        url = base.join(text.strip()) if base else httpx.URL(text.strip())
        usable = url.scheme in _PORTS and url.host and 0 <= (url.port or 0) <= 65_535
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise UnusableAddress(
            f"{text[:200]!r} is not a web address.", "It must start with http:// or https://."
        )
    return url


def shown(url: httpx.URL) -> str:
    """The address without the credentials that may stand in it."""
    place = f"{url.scheme}://{url.netloc.decode()}{url.raw_path.partition(b'?')[0].decode()}"
    if not url.query:
        return place
    pairs = (pair.partition("=") for pair in url.query.decode().split("&"))
    query = "&".join(
        name + sign + (MASK if CREDENTIAL_NAME.search(name) else text) for name, sign, text in pairs
    )
    return f"{place}?{query}"


def fixed_origin(
    template: str, secret: Callable[[str], str], written: Mapping[str, Any] = {}
) -> Origin | None:
    """Where a URL setting leads, unless data decides that. `written` are values that stand in the pipeline."""

    def lookup(name: str) -> Any:
        return secret(name.removeprefix(SECRET)) if name.startswith(SECRET) else written.get(name, _FROM_DATA)

    try:
        origin = origin_of(parse_url(render_url(template, lookup)))
    except UnusableAddress:
        return None
    return None if _FROM_DATA in origin.host else origin


def fills_origin(template: str) -> bool:
    """Whether a value stands before the path of a URL setting."""
    return bool(PLACEHOLDER.search("/".join(template.split("/")[:3])))


def origins_named(urls: Iterable[str], secret: Callable[[str], str]) -> set[Origin]:
    return {origin for url in urls if (origin := fixed_origin(url, secret))}
