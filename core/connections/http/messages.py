"""A request that is ready to send, and the answer to it."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import httpx

from core.connections.http.addresses import Origin, UnusableAddress, origin_of, parse_url, shown
from core.errors import PipedeckError

_HARMLESS_HEADERS = {"accept", "accept-language", "content-type", "user-agent"}
_PAGE = re.compile(
    rb"\A(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|head|body|form|h1|title)", re.I
)
_EXCERPT = 300


@dataclass(frozen=True)
class Request:
    method: str
    url: httpx.URL
    headers: dict[str, str] = field(default_factory=dict)
    """With names in lower case."""
    content: bytes | None = None
    home: Origin | None = None
    """The one origin that may be given credentials."""
    secrets: tuple[str, ...] = ()
    """The names of the secrets in it, to blame when it is refused."""
    repeatable: bool = False
    """Whether it may be sent again when it is unknown if it arrived. A GET always may."""

    @property
    def at_home(self) -> bool:
        return origin_of(self.url) == self.home

    def with_headers(self, headers: dict[str, str]) -> "Request":
        return replace(self, headers=self.headers | headers)

    def moved(self, url: httpx.URL) -> "Request":
        """The same request for an address that a server chose, such as a redirect or a next page."""
        here, there = origin_of(self.url), origin_of(url)
        if there == here:
            return replace(self, url=url)
        if (here, there) == (("http", here.host, 80), ("https", here.host, 443)):
            return replace(self, url=url, home=there if self.at_home else self.home)
        if self.content is not None:
            raise UnusableAddress(
                f"{shown(self.url)} points on to another server, {there.host}, which is not sent the request's body.",
                "If that is the right server, put its address in `url`.",
            )
        harmless = {name: value for name, value in self.headers.items() if name in _HARMLESS_HEADERS}
        return replace(self, url=url, headers=harmless, secrets=())


@dataclass(frozen=True)
class Answer:
    request: Request
    """The request that was answered: the last one, after redirects."""
    response: httpx.Response
    content: bytes

    @property
    def status(self) -> int:
        return self.response.status_code

    @property
    def headers(self) -> httpx.Headers:
        return self.response.headers

    @cached_property
    def place(self) -> str:
        """The address, fit to show or to record."""
        return shown(self.request.url)

    @property
    def text(self) -> str:
        return self.content.decode(self.response.encoding or "utf-8", errors="replace")

    @property
    def is_web_page(self) -> bool:
        return _PAGE.match(self.content) is not None

    def link(self, target: str) -> httpx.URL:
        return parse_url(target, self.request.url)

    @property
    def content_type(self) -> str:
        return str(self.headers.get("content-type", "")).lower()

    @property
    def is_json(self) -> bool:
        return bool(self._parsed)

    def json(self) -> Any:
        if not self._parsed:
            raise self.unexpected(
                "a web page in place of JSON" if self.is_web_page else "something that is not JSON"
            )
        return self._parsed[0]

    @cached_property
    def _parsed(self) -> tuple[Any, ...]:
        """Kept, as both the rows and the next page are found in it. Empty if it is not JSON."""
        try:
            return (json.loads(self.content),)
        except (ValueError, RecursionError):
            return ()

    def unexpected(
        self, what: str, hint: str = "Check the address, and whether it wants a login."
    ) -> PipedeckError:
        return PipedeckError(f"{self.place} answered with {what}: {self.excerpt}", hint)

    def refusal(self, to_login: bool = False) -> "Refused":
        """This answer as a failure, with the server's own words."""
        said = f"{self.place} answered {self.status} {self.response.reason_phrase}".rstrip()
        secret = next(iter(self.request.secrets), None)
        # OAuth2 issuers and many logins say 400 to a wrong password.
        if secret and (self.status in (401, 403) or (to_login and self.status == 400)):
            names = " and ".join(self.request.secrets)
            message = f"The secret {names} was refused. {said}: {self.excerpt}"
            return Refused(
                self, message, f"Replace it with `pipedeck secret set {secret}`.", f"secret:{secret}"
            )
        message = f"{said}: {self.excerpt}"
        if self.status == 429 or self.status >= 500:
            hint = "Lower `rate`, or poll less often." if self.status == 429 else "The fault is the server's."
            return Refused(self, message, f"{hint} The next run asks again.", f"host:{self.request.url.host}")
        if self.status in (401, 403):
            return Refused(self, message, "Check the step's `auth` or `headers`.")
        return Refused(self, message, "Check the step's address and what it sends.")

    @property
    def excerpt(self) -> str:
        words = self.content[: 20 * _EXCERPT].decode(errors="replace").split()
        text = " ".join(words)
        if len(text) > _EXCERPT:
            # The cut falls between words, for half of an echoed secret would not be recognised and hidden.
            text = re.sub(r"[^\s\"',;<>]*\Z", "", text[:_EXCERPT]) + "…"
        return text or "(nothing)"


class Refused(PipedeckError):
    """The server answered, and not with success."""

    def __init__(self, answer: Answer, message: str, hint: str, cause: str | None = None) -> None:
        super().__init__(message, hint, cause)
        self.answer = answer
