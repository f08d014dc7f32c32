"""A connection to a web API."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import Field, model_validator

from core.connections.caller import Caller
from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.http.addresses import authority, parse_url
from core.connections.http.client import Client
from core.connections.http.listing import choices_in
from core.connections.http.login_pages import is_login_page
from core.connections.http.messages import Answer, Refused
from core.connections.http.settings import (
    ClientSettings,
    Headers,
    Params,
    RequestSettings,
    UrlTemplate,
)
from core.connections.http.verdicts import refusal_within, refuses_read
from core.connections.model import Choice, Connection, Need, Url, joined
from core.roles import Role
from core.templates import PLACEHOLDER, values_in

_LOGIN_ADDRESSES = {"login": ("url", "page"), "oauth2": ("token_url",)}


class HttpConnection(Connection, ClientSettings):
    """A web API or a site."""

    kind: ClassVar[str] = "http"
    example: ClassVar[str] = "https://api.example.org/v1"
    own_settings: ClassVar[tuple[str, ...]] = ("test_path",)
    login_settings: ClassVar[tuple[str, ...]] = ("auth",)
    has_sessions: ClassVar[bool] = False

    url: UrlTemplate = Field(description="The address that all of its requests start with.")
    headers: Headers = Field({}, description="Headers for every request.")
    params: Params = Field({}, description="Query parameters for every request.")
    test_path: Annotated[str | None, Role.DATA] = Field(
        None, description="What a test asks for. By default, what one of its pipelines reads."
    )

    @model_validator(mode="before")
    @classmethod
    def _complete_login_addresses(cls, given: Any) -> Any:
        """A login's address may be relative too."""
        base, auth = Url.split(str(given.get("url"))), given.get("auth")
        if not (base and isinstance(auth, dict)):
            return given
        for way, names in _LOGIN_ADDRESSES.items():
            if isinstance(login := auth.get(way), dict):
                written = {name: str(login[name]) for name in names if login.get(name)}
                relative = {name: text for name, text in written.items() if _is_relative(text)}
                auth = auth | {
                    way: login | {name: str(joined(base, text)) for name, text in relative.items()}
                }
        return given | {"auth": auth}

    @model_validator(mode="after")
    def _is_the_same_for_all(self) -> "HttpConnection":
        if names := values_in([self.url, self.headers, self.params, self.test_path]):
            raise ValueError(
                f"{{{{ {min(names)} }}}} has a value only in a step; here, only secrets have one"
            )
        if PLACEHOLDER.search(self.parts.server):
            raise ValueError("write the server's name in `url` itself, and not as a secret")
        joined(self.parts, self.test_path or "")
        return self

    @property
    def host(self) -> str:
        return authority(parse_url(self.parts.origin))

    def test(self, caller: Caller, needs: Sequence[Need]) -> str:
        """One GET. An API's own root often asks for no login, so an address that a step reads says more."""
        read = (need.place for need in needs if need.place and not need.writes)
        place = self.test_path or next(read, "")
        try:
            answer = self._get(caller, place)
        except Refused as refused:
            if self.test_path or refused.obstacle:
                raise
            answer = refused.answer
        outcome = f"{answer.place} answered {answer.status}."
        if answer.response.is_success and refuses_read(answer, has_rows=True):
            refusal = refusal_within(answer, "Check the login.")
            if refusal.cause == answer.request.login_cause:
                raise ConnectionFailure(refusal.message, refusal.hint, Obstacle.REFUSED_LOGIN, self.host)
        # A site's front page may offer a login to everyone.
        if place and answer.request.secrets and is_login_page(answer):
            message = f"{answer.place} answered with a login page."
            raise ConnectionFailure(message, "Check the login.", Obstacle.REFUSED_LOGIN, self.host)
        if place and answer.response.is_success:
            return outcome
        return (
            f"{outcome} It refused no login, but may not have looked at it. "
            "To be sure of the key, set `test_path` to an address that needs it and gives data."
        )

    def browse(self, caller: Caller, place: str) -> list[Choice]:
        return choices_in(self._get(caller, place))

    def _get(self, caller: Caller, place: str) -> Answer:
        try:
            url = str(joined(self.parts, place))
        except ValueError as error:
            raise ConnectionFailure(f"{place}: {error}.", "", Obstacle.UNREACHABLE, self.host) from None
        with Client(self.model_copy(update={"retries": 0}), caller) as client:
            return client.send(
                client.build(RequestSettings(url=url, headers=self.headers, params=self.params))
            )


def _is_relative(address: str) -> bool:
    return not (Url.split(address) or PLACEHOLDER.match(address))
