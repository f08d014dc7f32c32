"""The `auth` settings as httpx's logins. A token or a session is renewed before it ends, and when it has."""

import math
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.cookiejar import CookieJar
from typing import Any
from urllib.parse import quote_plus, urlencode

import httpx
import jmespath

from core.clock import Clock
from core.connections.failures import Obstacle, ServerError, obstacle_of
from core.connections.http.addresses import origin_of, shown
from core.connections.http.login_pages import login_form, sign_of_failure
from core.connections.http.messages import Answer, HttpRequest, Refused
from core.connections.http.settings import (
    Auth,
    Login,
    OAuth2,
    RequestSettings,
    basic_header,
    header_text,
    render_header,
)
from core.connections.http.verdicts import refuses_read
from core.errors import PipedeckError
from core.templates import Lookup, render, secrets_in

_EARLY_SECONDS = 60
"""How long before its end a token is renewed, unless that is more than a tenth of its life."""
_SHORTEST_SESSION_ID = 12


class LoginFailed(ServerError):
    """There is no token or session, so the request that needed one was not taken."""


@dataclass(frozen=True)
class LoginTools:
    """What a login needs from its client."""

    build: Callable[[RequestSettings], HttpRequest]
    send: Callable[[HttpRequest], Answer]
    """Without `auth`."""
    lookup: Lookup
    hide: Callable[[str], None]
    cookies: CookieJar
    clock: Clock


def auth_from(settings: Auth, line: LoginTools) -> httpx.Auth:
    secrets = tuple(sorted(secrets_in(settings.model_dump())))
    if settings.basic:
        user, password = (
            render(text, line.lookup) for text in (settings.basic.user, settings.basic.password)
        )
        line.hide(f"{user}:{password}")
        return httpx.BasicAuth(user, password)
    if settings.oauth2:
        return _OAuth2(settings.oauth2, line, secrets)
    if settings.login:
        return _Login(settings.login, line, secrets)
    return _Bearer(_carrying(render_header(settings.bearer or "", line.lookup), line))


class _Bearer(httpx.Auth):
    def __init__(self, headers: dict[str, str]) -> None:
        self._headers = headers

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers.update(self._headers)
        yield request


@dataclass(frozen=True)
class _Grant:
    headers: dict[str, str] = field(default_factory=dict)
    renew_at: float = math.inf


class _Renewing(httpx.Auth):
    """Threads share one login. A refused one is not tried again, as that could lock the account."""

    def __init__(self, line: LoginTools, secrets: tuple[str, ...]) -> None:
        self._line, self._secrets = line, secrets
        self._lock = threading.Lock()
        self._grant: _Grant | None = None
        self._failure: PipedeckError | None = None

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        grant = self.current()
        response = yield self._signed(request, grant)
        if self._has_ended(response):
            response = yield self._signed(request, self.current(ended=grant))
            if response.status_code < 400 and self._has_ended(response):
                message = f"{shown(request.url)} asks for a login again, straight after one."
                cause = HttpRequest(request.method, request.url, secrets=self._secrets).login_cause
                raise LoginFailed(
                    message, "Check the user name and the password.", cause, Obstacle.REFUSED_LOGIN
                )

    def current(self, ended: _Grant | None = None) -> _Grant:
        with self._lock:
            grant = self._grant
            if grant and grant is not ended and self._line.clock.now().timestamp() < grant.renew_at:
                return grant
            if self._failure is None:
                try:
                    self._grant = self._obtain()
                    return self._grant
                except PipedeckError as error:
                    self._failure = error
            failure = self._failure
            raise LoginFailed(failure.message, failure.hint, failure.cause, obstacle_of(failure))

    def _obtain(self) -> _Grant:
        raise NotImplementedError

    def _signed(self, request: httpx.Request, grant: _Grant) -> httpx.Request:
        request.headers.update(grant.headers)
        return request

    def _has_ended(self, response: httpx.Response) -> bool:
        """Some servers say 403 to a token that has expired."""
        return response.status_code in (401, 403) and not _as_answer(response).is_throttled

    def _ask(self, request: HttpRequest) -> Answer:
        try:
            return self._line.send(replace(request, secrets=self._secrets, repeatable=True))
        except Refused as refused:
            raise refused.answer.refusal(to_login=True) from None

    def _token_in(self, answer: Answer, path: str, header: str = "authorization") -> _Grant:
        token = jmespath.search(path, answer.json()) if answer.is_json else None
        if not token or not isinstance(token, str | int):
            raise _no_session(
                answer, f"gave no token at {path}", "Check the credentials, and where the token is."
            )
        life = _lifetime(answer.json())
        renew_at = self._line.clock.now().timestamp() + life - min(_EARLY_SECONDS, life / 10)
        return _Grant(_carrying(str(token), self._line, header), renew_at)


class _OAuth2(_Renewing):
    def __init__(self, client: OAuth2, line: LoginTools, secrets: tuple[str, ...]) -> None:
        super().__init__(line, secrets)
        self._client = client

    def _obtain(self) -> _Grant:
        return self._token_in(self._ask_issuer(), "access_token")

    def _ask_issuer(self) -> Answer:
        """Issuers take the client's secret in the form or in a header, and many take it in only one of them."""
        client, line = self._client, self._line
        form = {
            "grant_type": "refresh_token" if client.refresh_token else "client_credentials",
            "refresh_token": client.refresh_token,
            "scope": client.scope,
            "audience": client.audience,
        }
        identity = {"client_id": client.client_id, "client_secret": client.client_secret}
        try:
            return self._ask(line.build(RequestSettings(url=client.token_url, form=form | identity)))
        except Refused as refused:
            if refused.answer.status not in (400, 401, 403):
                raise
        user, password = (quote_plus(render(text, line.lookup)) for text in identity.values())
        line.hide(f"{user}:{password}")
        request = line.build(RequestSettings(url=client.token_url, form=form))
        return self._ask(request.with_headers({"authorization": basic_header(user, password)}))


class _Login(_Renewing):
    def __init__(self, login: Login, line: LoginTools, secrets: tuple[str, ...]) -> None:
        super().__init__(line, secrets)
        self._login, self._fields = login, list(login.form or ())
        self._page = RequestSettings(url=login.page or login.url, headers=login.headers)
        self._session_cookies: set[str] = set()
        self._login_paths: set[str] = set()

    def _obtain(self) -> _Grant:
        login, line = self._login, self._line
        if login.token:
            return self._token_in(self._ask(line.build(login)), login.token, login.header.lower())
        line.cookies.clear()
        page, request = line.build(self._page), line.build(login)
        if login.form is not None and login.verb == "POST":
            request = self._filled_in(page, request)
        answer = self._ask_for_session(request)
        self._login_paths = {page.url.path, request.url.path} - {"/"}
        if failure := self._failure_in(answer, page.url):
            hint = "Check the credentials. If they are right, set `login.welcome` to words that only members see."
            raise _no_session(replace(answer, request=replace(request, secrets=self._secrets)), failure, hint)
        for cookie in line.cookies:
            self._session_cookies.add(cookie.name)
            if cookie.value and len(cookie.value) >= _SHORTEST_SESSION_ID:
                line.hide(cookie.value)
        return _Grant()

    def _filled_in(self, page: HttpRequest, request: HttpRequest) -> HttpRequest:
        """As a browser would send it: with the form's hidden fields, such as a CSRF token, and to its action."""
        form = None
        with suppress(Refused):  # A login's address need not have a page.
            answer = self._line.send(page)
            form = login_form(answer, self._fields)
        if form is None:
            return request
        hidden = urlencode({name: value for name, value in form.hidden.items() if name not in self._fields})
        content = b"&".join(filter(None, [hidden.encode(), request.content]))
        url = request.url
        if form.action and not self._login.page and origin_of(answer.link(form.action)) == origin_of(url):
            url = answer.link(form.action)
        return replace(
            request, url=url, content=content, headers={"referer": str(page.url)} | request.headers
        )

    def _ask_for_session(self, request: HttpRequest) -> Answer:
        """A login may send people on to a page that is gone, and work all the same."""
        try:
            return self._ask(replace(request, is_login=True))
        except Refused as refused:
            if refused.answer.status == 404 and refused.answer.response.history:
                return refused.answer
            raise

    def _failure_in(self, answer: Answer, page: httpx.URL) -> str | None:
        if not len(self._line.cookies):
            return "gave no cookie, and `token` does not say where a token is"
        if self._login.welcome:
            return None if self._login.welcome in answer.text else f"did not show {self._login.welcome!r}"
        if refuses_read(answer, has_rows=False):
            return "answered with a refusal"
        return sign_of_failure(answer, self._fields, page)

    def _signed(self, request: httpx.Request, grant: _Grant) -> httpx.Request:
        """The session's cookies go to the step's own server, even if the login lies on another host or path."""
        if self._session_cookies:
            pairs = dict(
                pair.partition("=")[::2] for pair in request.headers.get("cookie", "").split("; ") if pair
            )
            pairs |= {
                each.name: each.value or ""
                for each in self._line.cookies
                if each.name in self._session_cookies
            }
            request.headers["cookie"] = "; ".join(f"{name}={value}" for name, value in pairs.items())
        return super()._signed(request, grant)

    def _has_ended(self, response: httpx.Response) -> bool:
        """A site sends a visitor whose session is over to its login form, or shows that form."""
        if super()._has_ended(response):
            return True
        if response.request.url.path in self._login_paths:
            return False
        if response.next_request:
            return response.next_request.url.path in self._login_paths
        answer = _as_answer(response)
        is_welcome = self._login.welcome and self._login.welcome in answer.text
        return not is_welcome and login_form(answer, self._fields) is not None


def access_token(client: OAuth2, line: LoginTools) -> str:
    """For a protocol other than HTTP, such as mail."""
    grant = _OAuth2(client, line, tuple(sorted(secrets_in(client.model_dump())))).current()
    return grant.headers["authorization"].removeprefix("Bearer ")


def _as_answer(response: httpx.Response) -> Answer:
    return Answer(HttpRequest(response.request.method, response.request.url), response)


def _carrying(token: str, line: LoginTools, header: str = "authorization") -> dict[str, str]:
    scheme = "Bearer " if header == "authorization" else ""
    token = header_text(token.removeprefix(scheme))
    line.hide(token)
    return {header: scheme + token}


def _lifetime(document: Any) -> float:
    """In seconds. Issuers give it as a number or as text."""
    stated = str(jmespath.search("expires_in || expiresIn", document))
    return float(stated) if stated.replace(".", "", 1).isdecimal() and float(stated) > 0 else math.inf


def _no_session(answer: Answer, what: str, hint: str) -> Refused:
    # The answer is not quoted: it may hold a token in a place that nothing knows to hide.
    message = f"The login at {answer.place} {what}."
    return Refused(answer, message, hint, answer.request.login_cause, Obstacle.REFUSED_LOGIN)
