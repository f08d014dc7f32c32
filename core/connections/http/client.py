"""The one HTTP client: httpx's, with retries, a rate, and rules on where credentials may go."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, lru_cache
from typing import Any, Self

import httpx

from core.connections.caller import Caller as Caller
from core.connections.failures import NotAsked
from core.connections.http.addresses import (
    CREDENTIAL_NAME,
    Origin,
    Unsendable,
    UnusableAddress,
    authority,
    fixed_origin,
    origin_of,
    parse_url,
    shown,
)
from core.connections.http.auth import LoginFailed, LoginTools, auth_from
from core.connections.http.messages import Answer, HttpRequest, Refused
from core.connections.http.network import GuardedTransport, Unanswered, Untrusted
from core.connections.http.pacing import LocalPacer, Pacer, retry_after
from core.connections.http.sessions import Session
from core.connections.http.settings import ClientSettings, RequestSettings, basic_header
from core.connections.http.transcript import Transcript
from core.durations import format_duration
from core.errors import PipedeckError, Stopped
from core.templates import SECRET, Lookup, secrets_in

MOST_REDIRECTS = 10
LONGEST_WAIT = timedelta(hours=1)
_HEADERS = {"user-agent": "pipedeck", "accept-encoding": "gzip, deflate"}
_NOT_TAKEN = (408, 425, 503, 509, 521, 523)
"""The server did nothing with the request, so any request may be repeated."""
_PASSING = (500, 502, 504, 520, 522, 524)
_LOGIN_PLACE = re.compile(
    r"log[-_]?[io]n|sign[-_]?in|authenticat|authoriz|\b(?:o?auth2?|sso|sessions?)\b", re.I
)
_FOREIGN_SITES = 64
"""How many origins that the pipeline does not name keep their cookies."""


class _InTurn(httpx.BaseTransport):
    """Every request waits for its turn: retries, redirects and logins too."""

    def __init__(self, transport: httpx.BaseTransport, pacer: Pacer, caller: Caller) -> None:
        self._transport, self._pacer, self._caller = transport, pacer, caller

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if pause := self._pacer.take_turn(request.url.host):
            self._caller.wait(pause, "")
        with self._caller.gate.turn(authority(request.url)):
            return self._transport.handle_request(request)


@dataclass(frozen=True)
class _Template:
    """What holds for every request that is made from the same settings."""

    settings: RequestSettings
    """Held, so that no other object takes its id."""
    secrets: tuple[str, ...]


def _no_values(name: str) -> Any:
    raise PipedeckError(f"{{{{ {name} }}}} has no value in this request.", "Only secrets can be used here.")


class Client:
    """A client from settings. Threads may share it. With no `pacer`, its `rate` is its own."""

    def __init__(self, settings: ClientSettings, caller: Caller, pacer: Pacer | None = None) -> None:
        self._settings, self._caller = settings, caller
        self._allowed = {host.strip().strip("[]").lower() for host in settings.allow_hosts}
        self.transcript = Transcript(caller.show) if caller.show else None
        self._own: set[Origin] = set()
        self._templates: dict[int, _Template] = {}
        self._pacer = pacer or LocalPacer(settings.rate, caller.clock)
        ca_file = caller.path(settings.ca_file) if settings.ca_file else None
        self._transport = GuardedTransport(settings, self._is_named, ca_file)
        # Cookies know no ports and cross subdomains, so each foreign origin has a jar of its own.
        self._home = self._session()
        self._away = lru_cache(_FOREIGN_SITES)(lambda origin: self._session())
        self.line = LoginTools(
            self.build,
            lambda request: self.send(request, logged_in=False),
            self.with_secrets(),
            caller.hide,
            self._home.cookies.jar,
            caller.clock,
        )
        self._auth = auth_from(settings.auth, self.line) if settings.auth else None
        self._auth_secrets = sorted(secrets_in(settings.auth.model_dump())) if settings.auth else []

    def _session(self) -> httpx.Client:
        return Session(
            transport=_InTurn(self._transport, self._pacer, self._caller),
            headers=_HEADERS,
            timeout=self._settings.request_timeout.total_seconds(),
            auth=httpx.Auth(),  # Without one, httpx would use a login that a server put into a link.
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def with_secrets(self, lookup: Lookup = _no_values) -> Lookup:
        secret = self._caller.secret
        return lambda name: secret(name.removeprefix(SECRET)) if name.startswith(SECRET) else lookup(name)

    def name_origin(self, url: str, written: Mapping[str, Any]) -> None:
        """Trust where a URL setting leads, if it and these values from the pipeline itself decide that."""
        if origin := fixed_origin(url, self._caller.secret, written):
            self._own.add(origin)

    def build(
        self, settings: RequestSettings, lookup: Lookup = _no_values, body: tuple[str, bytes] | None = None
    ) -> HttpRequest:
        """Fill in the settings. `lookup` gives every value but secrets; `body` replaces that of the settings."""
        template, lookup = self._template(settings), self.with_secrets(lookup)
        url, headers = settings.render_url(lookup), settings.render_headers(lookup)
        origin = origin_of(url)
        at_home = origin in self._own or origin.host in self._allowed or origin in self._named
        if not at_home:
            headers = _without_credentials(settings, headers, origin)
        if url.userinfo:
            headers.setdefault("authorization", basic_header(url.username, url.password))
            self._caller.hide(f"{url.username}:{url.password}")
        if body := body or settings.render_body(lookup):
            headers.setdefault("content-type", body[0])
        secrets = template.secrets if at_home else ()
        return HttpRequest(
            settings.verb, url, headers, body[1] if body else None, origin if at_home else None, secrets
        )

    def send(
        self, request: HttpRequest, logged_in: bool = True, before_repeat: Callable[[], None] | None = None
    ) -> Answer:
        """The successful answer, after redirects. Raises `Refused` for any other, and `Unanswered` for none.

        `before_repeat` is called before a request that the server may have taken is sent again.
        """
        if not (logged_in and request.at_home):
            return self._follow(request, logged_in, before_repeat)
        with self._caller.gate.login():
            return self._follow(request, logged_in, before_repeat)

    def _follow(
        self, request: HttpRequest, logged_in: bool, before_repeat: Callable[[], None] | None
    ) -> Answer:
        first, redirects = request, list[httpx.Response]()
        try:
            while len(redirects) <= MOST_REDIRECTS:
                answer = self.send_once(request, logged_in, before_repeat)
                answer.response.history = list(redirects)
                # The answer to a login holds a token that is not yet hidden.
                if self.transcript and logged_in:
                    self.transcript.add(answer)
                if (onward := redirect(answer)) is None:
                    if not answer.response.is_success:
                        raise answer.refusal()
                    return answer
                request = onward
                redirects.append(answer.response)
            raise UnusableAddress(
                f"{shown(request.url)} redirects more than {MOST_REDIRECTS} times.", "Check the address."
            )
        except PipedeckError as error:
            if request.method == first.method or first.may_repeat:
                raise
            # The first request was taken, and only the page with its result is missing.
            raise Unanswered(first.url, error.message.rstrip("."), sent=True) from error

    def send_once(
        self, request: HttpRequest, logged_in: bool = True, before_repeat: Callable[[], None] | None = None
    ) -> Answer:
        """The answer, whatever its status, after retries but without following a redirect."""
        auth = self._auth if logged_in and request.at_home else None
        if auth:
            request = replace(request, secrets=tuple(dict.fromkeys([*self._auth_secrets, *request.secrets])))
        for attempt in range(self._settings.retries):
            pause = min(0.25 * 2**attempt, 30)
            try:
                answer = self._exchange(request, auth)
            except Unanswered as error:
                if error.sent and not request.may_repeat:
                    raise
                trouble, may_be_taken = error.message, error.sent
            else:
                is_passing = request.may_repeat and answer.status in _PASSING
                if not (is_passing or answer.is_throttled or answer.status in _NOT_TAKEN):
                    return answer
                asked = self._asked_pause(answer)
                pause = asked or pause * (4 if answer.is_throttled else 1)
                trouble = f"{answer.place} answered {answer.status}."
                may_be_taken = not (answer.is_throttled or answer.status in _NOT_TAKEN)
                if asked or answer.is_throttled:
                    self._pacer.hold(request.url.host, pause)
                if answer.is_throttled and not asked:
                    self._caller.gate.pause(authority(request.url), pause)
            self._caller.wait(pause, f"{trouble} Waiting {_in_words(pause)} to ask again.")
            if before_repeat and may_be_taken:
                before_repeat()
        return self._exchange(request, auth)

    def _exchange(self, request: HttpRequest, auth: httpx.Auth | None) -> Answer:
        session = self._home if request.at_home else self._away(origin_of(request.url))
        built = session.build_request(
            request.method, request.url, headers=request.headers, content=request.content
        )
        try:
            answer = Answer(request, session.send(built, auth=auth or session.auth))
        except (httpx.RemoteProtocolError, httpx.InvalidURL) as error:  # httpx could not read a Location.
            raise UnusableAddress(f"{shown(request.url)} redirects to no web address.") from error
        # Here, and not among the retries, so that the others hear of it after the last attempt too.
        is_put_off = answer.is_throttled or answer.status in _NOT_TAKEN
        if is_put_off and (seconds := retry_after(answer, self._caller.clock.now())):
            self._caller.gate.pause(authority(request.url), seconds)
        return answer

    def _asked_pause(self, answer: Answer) -> float | None:
        seconds = retry_after(answer, self._caller.clock.now())
        if seconds and seconds > LONGEST_WAIT.total_seconds():
            refusal = answer.refusal()
            hint = f"It asks for a pause of over {format_duration(LONGEST_WAIT)}, so a later run asks again."
            raise Refused(answer, refusal.message, hint, refusal.cause, refusal.obstacle)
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


def redirect(answer: Answer) -> HttpRequest | None:
    """The request that httpx would follow a redirect with, less what may not go there."""
    request, onward = answer.request, answer.response.next_request
    if onward is None:
        return None
    url = parse_url(str(onward.url))
    if onward.method == request.method:
        return request.moved(url)
    if answer.status != 303 and not (request.is_login or _leads_to_result(answer, url)):
        # Browsers go on with a GET. That would look like a delivery, though nothing was delivered.
        hint = "Put the new address in `url`, or log in if it is a login page."
        cause = request.login_cause if _LOGIN_PLACE.search(url.path) else None
        raise Refused(answer, f"{answer.place} redirects the {request.method} to {shown(url)}.", hint, cause)
    headers = {name: value for name, value in request.headers.items() if name != "content-type"}
    return replace(request, method="GET", content=None, headers=headers, repeatable=None).moved(url)


def _leads_to_result(answer: Answer, url: httpx.URL) -> bool:
    """Some servers, such as Apps Script, take a POST and answer 302. One that has moved keeps the path's end."""
    old, new = (each.path.rstrip("/").rpartition("/")[2] for each in (answer.request.url, url))
    return answer.status == 302 and old != new and not _LOGIN_PLACE.search(url.host + url.path)


def was_not_taken(error: BaseException) -> bool:
    """Whether this failure of `Client.send` proves that the server did nothing with the request."""
    if isinstance(error, Refused):
        status = error.answer.status
        return status in _NOT_TAKEN or (300 <= status < 500 and status != 409)
    if isinstance(error, Unanswered):
        return not error.sent
    return isinstance(error, Unsendable | Untrusted | LoginFailed | NotAsked | Stopped)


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
