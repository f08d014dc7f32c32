"""The one HTTP client: logins, redirects, retries and the rate limit. Threads may share it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from core.clock import Clock
from core.connections.http.addresses import (
    CREDENTIAL_NAME,
    Origin,
    UnusableAddress,
    fixed_origin,
    origin_of,
    shown,
)
from core.connections.http.auth import Credentials
from core.connections.http.messages import Answer, Refused, Request
from core.connections.http.network import Network, Unanswered
from core.connections.http.pacing import Pacer, retry_after
from core.connections.http.settings import ClientSettings, RequestSettings, basic_header
from core.durations import format_duration
from core.errors import PipedeckError
from core.templates import SECRET, Lookup, secrets_in

MOST_REDIRECTS = 10
LONGEST_WAIT = timedelta(hours=1)
_REDIRECTS = (301, 302, 303, 307, 308)
_NOT_TAKEN = (408, 429, 503)
"""The server did nothing with the request, so any request may be repeated."""
_PASSING = (*_NOT_TAKEN, 500, 502, 504)


@dataclass(frozen=True)
class Caller:
    """What the client needs from whoever uses it."""

    secret: Callable[[str], str]
    wait: Callable[[float, str], None]
    """Sleeps for some seconds. The reason is empty for a routine pause, and is otherwise worth showing."""
    hide: Callable[[str], None]
    """Keeps a value out of all output."""
    clock: Clock = field(default_factory=Clock)
    named: Callable[[], Collection[Origin]] = frozenset
    """The origins that the pipeline names in other places."""
    path: Callable[[str], Path] = Path


@dataclass(frozen=True)
class _Template:
    """What holds for every request that is made from the same settings."""

    settings: RequestSettings
    """Held, so that no other object takes its id."""
    secrets: tuple[str, ...]


def _no_values(name: str) -> Any:
    raise PipedeckError(f"{{{{ {name} }}}} has no value in this request.", "Only secrets can be used here.")


class Client:
    def __init__(self, settings: ClientSettings, caller: Caller) -> None:
        self._settings, self._caller = settings, caller
        self._allowed = {host.strip().strip("[]").lower() for host in settings.allow_hosts}
        self._own: set[Origin] = set()
        self._templates: dict[int, _Template] = {}
        self._pacer = Pacer(settings.rate, caller.clock)
        self._network = Network(
            settings, self._is_named, caller.path(settings.ca_file) if settings.ca_file else None
        )
        self._credentials = settings.auth and Credentials(
            settings.auth, self.with_secrets(), self._log_in, caller.hide
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._network.close()

    def with_secrets(self, lookup: Lookup = _no_values) -> Lookup:
        secret = self._caller.secret
        return lambda name: secret(name.removeprefix(SECRET)) if name.startswith(SECRET) else lookup(name)

    def name_origin(self, url: str, written: Mapping[str, Any]) -> None:
        """Trust where a URL setting leads, if it and these values from the pipeline itself decide that."""
        if origin := fixed_origin(url, self._caller.secret, written):
            self._own.add(origin)

    def build(
        self, settings: RequestSettings, lookup: Lookup = _no_values, body: tuple[str, bytes] | None = None
    ) -> Request:
        """Fill in the settings. `lookup` gives every value but secrets; `body` replaces that of the settings."""
        template, lookup = self._template(settings), self.with_secrets(lookup)
        url, headers = settings.render_url(lookup), settings.render_headers(lookup)
        origin = origin_of(url)
        at_home = origin in self._own or origin.host in self._allowed or origin in self._named
        if not at_home:
            headers = _without_credentials(settings, headers, origin)
        if url.userinfo:
            headers.setdefault("authorization", basic_header(url.username, url.password))
            self._caller.hide(headers["authorization"].removeprefix("Basic "))
        if body := body or settings.render_body(lookup):
            headers.setdefault("content-type", body[0])
        secrets = template.secrets if at_home else ()
        return Request(
            settings.verb, url, headers, body[1] if body else None, origin if at_home else None, secrets
        )

    def send(self, request: Request) -> Answer:
        """The successful answer. Raises `Refused` for any other, `Unanswered` for none, or `UnusableAddress`."""
        for _ in range(MOST_REDIRECTS + 1):
            answer = self.send_once(request)
            if (onward := redirect(request, answer)) is None:
                if not answer.response.is_success:
                    raise answer.refusal()
                return answer
            request = onward
        raise UnusableAddress(
            f"{shown(request.url)} redirects more than {MOST_REDIRECTS} times.", "Check the address."
        )

    def send_once(self, request: Request) -> Answer:
        """The answer, whatever its status, after retries but without following a redirect."""
        if not self._credentials or not request.at_home:
            return self._persist(request)
        request = replace(request, secrets=(*self._credentials.secrets, *request.secrets))
        headers = self._credentials.headers()
        answer = self._persist(request.with_headers(headers))
        if answer.status == 401 and self._credentials.renewable:
            answer = self._persist(request.with_headers(self._credentials.headers(refused=headers)))
        return answer

    def _log_in(self, settings: RequestSettings, headers: dict[str, str]) -> Answer:
        assert self._credentials
        request = self.build(settings).with_headers(headers)
        answer = self._persist(replace(request, secrets=self._credentials.secrets, repeatable=True))
        # A login form answers with its cookie and a redirect to a page for people.
        if answer.response.is_success or (answer.status in (302, 303) and "set-cookie" in answer.headers):
            return answer
        raise answer.refusal(to_login=True)

    def _persist(self, request: Request) -> Answer:
        host, repeatable = request.url.host, request.repeatable or request.method in ("GET", "HEAD")
        for attempt in range(self._settings.retries):
            pause = min(0.25 * 2**attempt, 30)
            try:
                answer = self._exchange(request)
            except Unanswered as error:
                if error.sent and not repeatable:
                    raise
                trouble = error.message
            else:
                if answer.status not in (_PASSING if repeatable else _NOT_TAKEN):
                    return answer
                pause = self._asked_pause(answer) or pause * (4 if answer.status == 429 else 1)
                trouble = f"{answer.place} answered {answer.status}."
                if answer.status == 429:
                    self._pacer.hold(host, pause)
            self._caller.wait(pause, f"{trouble} Waiting {_in_words(pause)} to ask again.")
        return self._exchange(request)

    def _exchange(self, request: Request) -> Answer:
        if pause := self._pacer.take_turn(request.url.host):
            self._caller.wait(pause, "")
        return self._network.exchange(request)

    def _asked_pause(self, answer: Answer) -> float | None:
        seconds = retry_after(answer, self._caller.clock.now())
        if seconds and seconds > LONGEST_WAIT.total_seconds():
            refusal = answer.refusal()
            hint = f"It asks for a pause of over {format_duration(LONGEST_WAIT)}, so a later run asks again."
            raise Refused(answer, refusal.message, hint, refusal.cause)
        return seconds

    def _template(self, settings: RequestSettings) -> _Template:
        if id(settings) not in self._templates:
            self.name_origin(settings.url, {})
            self._templates[id(settings)] = _Template(settings, tuple(sorted(secrets_in(settings.templates))))
        return self._templates[id(settings)]

    @cached_property
    def _named(self) -> frozenset[Origin]:
        return frozenset(self._caller.named())

    def _is_named(self, host: str) -> bool:
        # The whole pipeline is searched last, as most steps call only their own host.
        own = host in self._allowed or any(host == origin.host for origin in list(self._own))
        return own or any(host == origin.host for origin in self._named)


def redirect(request: Request, answer: Answer) -> Request | None:
    """The request that a redirect asks for."""
    if answer.status not in _REDIRECTS or "location" not in answer.headers:
        return None
    url = answer.link(answer.headers["location"])
    if answer.status == 303 and request.method != "HEAD":
        return replace(request, method="GET", content=None).moved(url)
    if answer.status in (301, 302) and request.method not in ("GET", "HEAD"):
        # Browsers go on with a GET. That would look like a delivery, though nothing was delivered.
        hint = "Put the new address in `url`, or log in if it is a login page."
        raise Refused(answer, f"{answer.place} redirects the {request.method} to {shown(url)}.", hint)
    return request.moved(url)


def _without_credentials(
    settings: RequestSettings, headers: dict[str, str], origin: Origin
) -> dict[str, str]:
    if secrets := secrets_in([settings.url, settings.params, *settings.bodies]):
        raise UnusableAddress(
            f"The secret {min(secrets)} is not sent to {origin.host}, which the pipeline does not name.",
            f"If it belongs there, add it to the step: allow_hosts: [{origin.host}]",
        )
    private = {
        name.lower()
        for name, text in settings.headers.items()
        if secrets_in(text) or CREDENTIAL_NAME.search(name)
    }
    return {name: value for name, value in headers.items() if name not in private}


def _in_words(seconds: float) -> str:
    return format_duration(timedelta(seconds=round(seconds) if seconds > 1 else seconds))
