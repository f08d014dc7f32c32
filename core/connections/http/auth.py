"""Turns `auth` settings into headers, and renews them when a session ends."""

import threading
from collections.abc import Callable
from urllib.parse import quote_plus

import jmespath

from core.connections.http.messages import Answer, Refused
from core.connections.http.settings import Auth, Login, OAuth2, RequestSettings, basic_header, header_text
from core.templates import Lookup, render, secrets_in

Ask = Callable[[RequestSettings, dict[str, str]], Answer]
"""Makes a request, with these extra headers and without `auth`."""


class Credentials:
    def __init__(self, auth: Auth, lookup: Lookup, ask: Ask, hide: Callable[[str], None]) -> None:
        self.secrets = tuple(sorted(secrets_in(auth.model_dump())))
        self.renewable = bool(auth.oauth2 or auth.login)
        self._auth, self._lookup, self._ask, self._hide = auth, lookup, ask, hide
        self._lock = threading.Lock()
        self._headers: dict[str, str] | None = None

    def headers(self, refused: dict[str, str] | None = None) -> dict[str, str]:
        """Threads that were refused with the same headers share one renewal."""
        with self._lock:
            if self._headers is None or self._headers is refused:
                self._headers = self._obtain()
                for value in self._headers.values():
                    self._hide(value.removeprefix("Bearer ").removeprefix("Basic "))
            return self._headers

    def _obtain(self) -> dict[str, str]:
        auth = self._auth
        if auth.basic:
            return {
                "authorization": basic_header(self._text(auth.basic.user), self._text(auth.basic.password))
            }
        if auth.oauth2:
            return _carrying(_token(self._grant(auth.oauth2), "access_token"))
        if auth.login:
            return self._log_in(auth.login)
        return _carrying(self._text(auth.bearer or ""))

    def _grant(self, client: OAuth2) -> Answer:
        """Issuers take the client's secret in the form or in a header, and many take it in only one of them."""
        form = {"grant_type": "client_credentials", "scope": client.scope, "audience": client.audience}
        identity = {"client_id": client.client_id, "client_secret": client.client_secret}
        try:
            return self._ask(RequestSettings(url=client.token_url, form=form | identity), {})
        except Refused as refused:
            if refused.answer.status not in (400, 401, 403):
                raise
        header = basic_header(*(quote_plus(self._text(text)) for text in identity.values()))
        self._hide(header.removeprefix("Basic "))
        return self._ask(RequestSettings(url=client.token_url, form=form), {"authorization": header})

    def _log_in(self, login: Login) -> dict[str, str]:
        answer = self._ask(login, {})
        if login.token:
            return _carrying(_token(answer, login.token), login.header.lower())
        cookies = [cookie.partition(";")[0] for cookie in answer.headers.get_list("set-cookie")]
        if not cookies:
            raise _no_session(answer, "no cookie", "Say where the token is in the answer, with `token`.")
        return {"cookie": header_text("; ".join(cookies))}

    def _text(self, template: str) -> str:
        return render(template, self._lookup)


def _carrying(token: str, header: str = "authorization") -> dict[str, str]:
    scheme = "Bearer " if header == "authorization" else ""
    return {header: scheme + header_text(token.removeprefix(scheme))}


def _token(answer: Answer, path: str) -> str:
    token = jmespath.search(path, answer.json())
    if not token or not isinstance(token, str | int):
        raise _no_session(answer, f"no token at {path}", "Check the credentials, and where the token is.")
    return str(token)


def _no_session(answer: Answer, what: str, hint: str) -> Refused:
    # The answer is not quoted: it may hold a token in a place that nothing knows to hide.
    secret = next(iter(answer.request.secrets), None)
    return Refused(answer, f"The login at {answer.place} gave {what}.", hint, secret and f"secret:{secret}")
