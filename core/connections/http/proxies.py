"""Which proxy, if any, the environment sets for an address."""

import ipaddress
from contextlib import suppress
from urllib.request import getproxies, proxy_bypass

import httpx

from core.connections.http.addresses import Origin
from core.errors import PipedeckError


def proxy_for(origin: Origin) -> str | None:
    settings = getproxies()
    name = next((name for name in (origin.scheme, "all") if settings.get(name)), None)
    if name is None or _is_exempt(origin, settings.get("no", "")):
        return None
    address = settings[name] if "://" in settings[name] else f"http://{settings[name]}"
    with suppress(httpx.InvalidURL):
        if (url := httpx.URL(address)).scheme in ("http", "https") and url.host:
            return address
    raise PipedeckError(
        f"{name.upper()}_PROXY is not the address of an HTTP proxy.",
        f"Write it as http://host:port, or add {origin.host} to NO_PROXY. SOCKS is not supported.",
    )


def _is_exempt(origin: Origin, no_proxy: str) -> bool:
    """urllib knows names and ports. Like curl, this also takes ranges such as 192.168.0.0/16."""
    for entry in ["127.0.0.0/8", "::1", *no_proxy.split(",")]:
        with suppress(ValueError):
            if ipaddress.ip_address(origin.host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return origin.host == "localhost" or bool(proxy_bypass(f"{origin.host}:{origin.port}"))
