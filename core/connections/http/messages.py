"""A request that is ready to send, and the answer to it."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import httpx

from core.connections.failures import Obstacle, ServerError, cause_at
from core.connections.http.addresses import Origin, UnusableAddress, origin_of, parse_url, shown
from core.errors import PipedeckError
from core.secrets.scrubber import WORD_ENDS

_HARMLESS_HEADERS = {"accept", "accept-language", "content-type", "user-agent"}
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)|<[^>]*>?", re.I | re.S)
_PAGE = re.compile(
    rb"\A(?:\xef\xbb\xbf)?\s*+(?:<\?xml[^>]*>\s*+)?(?><!--.*?-->\s*)*+<(?:!doctype html|html|head|body|form|h[1-6]"
    rb"|title|meta|link|script|noscript|style|iframe|div|main|center|p|br)[\s/>]",
    re.I | re.S,
)
_BAD, _KEY = r"invalid|expired|revoked|unknown|missing|bad|wrong|incorrect", r"key|token|credential|password"
BAD_KEY = re.compile(rf"(?:{_BAD}).{{0,20}}(?:{_KEY})|(?:{_KEY}).{{0,30}}(?:{_BAD}|not valid)", re.I)
_EXCERPT = 300


@dataclass(frozen=True)
class HttpRequest:
    method: str
    url: httpx.URL
    headers: dict[str, str] = field(default_factory=dict)
    """With names in lower case."""
    content: bytes | None = None
    home: Origin | None = None
    """The one origin that may be given credentials."""
    secrets: tuple[str, ...] = ()
    """The names of the secrets in it, to blame when it is refused."""
    repeatable: bool | None = None
    """Whether it may be sent again when it is unknown if it arrived. By default only a GET or a HEAD may."""
    is_login: bool = False

    @property
    def may_repeat(self) -> bool:
        return self.method in ("GET", "HEAD") if self.repeatable is None else self.repeatable

    @property
    def host_cause(self) -> str:
        return cause_at(self.url.host, Obstacle.UNREACHABLE)

    @property
    def login_cause(self) -> str:
        return (
            f"secret:{self.secrets[0]}" if self.secrets else cause_at(self.url.host, Obstacle.REFUSED_LOGIN)
        )

    @property
    def at_home(self) -> bool:
        return origin_of(self.url) == self.home

    def with_headers(self, headers: dict[str, str]) -> "HttpRequest":
        return replace(self, headers=self.headers | headers)

    def moved(self, url: httpx.URL) -> "HttpRequest":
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
    request: HttpRequest
    """The request that was answered: the last one, after redirects."""
    response: httpx.Response

    @property
    def content(self) -> bytes:
        return self.response.content

    @property
    def is_throttled(self) -> bool:
        """GitHub and others say 403 to a caller who is over the limit."""
        is_spent = "retry-after" in self.headers or self.headers.get("x-ratelimit-remaining") == "0"
        return self.status == 429 or (self.status == 403 and is_spent)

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
        return self.response.text

    @property
    def states_its_end(self) -> bool:
        """Otherwise the body ends when the connection does, so a broken connection looks like its end."""
        return bool(self.response.extensions.get("states_its_end", True))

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
        request, message = self.request, f"{said}: {self.excerpt}"
        obstacle = self._obstacle(to_login)
        if self.is_throttled:
            hint = "Lower `rate`, or poll less often. The next run asks again."
            return Refused(self, message, hint, request.host_cause, obstacle)
        if obstacle is Obstacle.UNREACHABLE:
            hint = "The fault is the server's. The next run asks again."
            return Refused(self, message, hint, request.host_cause, obstacle)
        # OAuth2 issuers and many logins say 400 to a wrong password.
        if request.secrets and (self.status in (401, 403) or (to_login and self.status == 400)):
            message = f"The secret {' or '.join(request.secrets)} was refused. {message}"
            remedy = (
                "Give its account that right, or replace" if obstacle is Obstacle.NO_PERMISSION else "Replace"
            )
            hint = f"{remedy} it with `pipedeck secret set {request.secrets[0]}`."
            return Refused(self, message, hint, request.login_cause, obstacle)
        if obstacle:
            return Refused(
                self, message, "Check the step's `auth` or `headers`.", request.login_cause, obstacle
            )
        return Refused(self, message, "Check the step's address and what it sends.")

    def _obstacle(self, to_login: bool) -> Obstacle | None:
        if self.is_throttled:
            return Obstacle.BUSY
        if self.status >= 500 or self.status in (408, 425):
            return Obstacle.UNREACHABLE
        # Gateways say 403 to a key that they do not know, and others to a good key that lacks a right.
        if to_login or self.status == 401 or (self.status == 403 and BAD_KEY.search(self.excerpt)):
            return Obstacle.REFUSED_LOGIN
        return Obstacle.NO_PERMISSION if self.status == 403 else None

    @property
    def excerpt(self) -> str:
        start = self.content[: 20 * _EXCERPT].decode(errors="replace")
        words = _MARKUP.sub(" ", start).strip() if self.is_web_page else ""
        return excerpt_of(words or start)


def excerpt_of(text: str) -> str:
    text = " ".join(text.split())
    if len(text) > _EXCERPT:
        # The cut falls between words, where the start of an echoed secret is still recognised and hidden.
        text = re.sub(rf"[^{WORD_ENDS}]*\Z", "", text[:_EXCERPT]) + "…"
    return text or "(nothing)"


class Refused(ServerError):
    """The server answered, and not with success."""

    def __init__(
        self,
        answer: Answer,
        message: str,
        hint: str,
        cause: str | None = None,
        obstacle: Obstacle | None = None,
    ) -> None:
        super().__init__(message, hint, cause, obstacle)
        self.answer = answer
