"""The settings of a request, shared by every step that makes one."""

import json
import re
from base64 import b64encode
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import quote, urlencode

import httpx
import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, model_validator

from core.connections.http.addresses import Unsendable, UnusableAddress, parse_url
from core.connections.model import Connected
from core.connections.model import Rate as Rate
from core.durations import Duration
from core.errors import PipedeckError
from core.lists import as_list
from core.roles import Credential, Role
from core.templates import (
    PLACEHOLDER,
    SECRET,
    Lookup,
    as_json,
    as_text,
    names_in,
    render,
    render_json,
    render_url,
    values_in,
)


def _jmespath(expression: str) -> str:
    try:
        jmespath.compile(expression)
    except JMESPathError as error:
        raise ValueError(f"{expression!r} is not a JMESPath expression, such as data.next") from error
    return expression


def _url_template(template: str) -> str:
    template = template.strip()
    if not PLACEHOLDER.match(template):
        try:
            parse_url(PLACEHOLDER.sub("1", template))
        except UnusableAddress:
            raise ValueError("write a web address that starts with http:// or https://") from None
    return template


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError(f"{name!r} is not the name of a header")
    return name


JmesPath = Annotated[str, AfterValidator(_jmespath), Role.DATA]
UrlTemplate = Annotated[str, AfterValidator(_url_template), Role.ADDRESS]
HeaderName = Annotated[str, AfterValidator(_header_name)]
Headers = Annotated[dict[HeaderName, str], Role.TRANSPORT, Role.FIELDS, Role.GUARDED]
Params = Annotated[dict[str, Any], Role.FIELDS]
Statuses = Annotated[
    list[Annotated[int, Field(ge=100, le=599)]],
    BeforeValidator(
        lambda value: [value] if isinstance(value, int) else value, json_schema_input_type=int | list[int]
    ),
]
Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"], BeforeValidator(lambda name: str(name).upper())
]


class HttpModel(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True, serialize_by_alias=True
    )


class RequestSettings(HttpModel):
    """What to send. Each text may hold `{{ name }}`.

    Values are encoded for their place, and a parameter with no value is left out. A request has one body at
    most.
    """

    url: UrlTemplate = Field(description="The web address.")
    method: Method | None = Field(None, description="By default GET, or POST when there is a body.")
    params: Params = Field({}, description="Query parameters. A list repeats its parameter.")
    headers: Headers = Field({}, description="Headers, by name.")
    json_body: Annotated[Any, Role.JSON] = Field(None, alias="json", description="A body to send as JSON.")
    form: Annotated[dict[str, Any] | None, Role.FIELDS] = Field(
        None, description="A body to send as form fields."
    )
    text: Annotated[str | None, Role.TEXT] = Field(None, description="A body to send as plain text.")

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if sum(body is not None for body in self.bodies) > 1:
            raise ValueError("a request has one body: give only one of json, form and text")
        return self

    @property
    def bodies(self) -> list[Any]:
        return [self.json_body, self.form, self.text]

    @property
    def templates(self) -> list[Any]:
        """Every setting in which `{{ name }}` may stand."""
        return [self.url, self.params, self.headers, *self.bodies]

    @property
    def verb(self) -> str:
        return self.method or ("GET" if all(body is None for body in self.bodies) else "POST")

    def render_url(self, lookup: Lookup) -> httpx.URL:
        for name in names_in(self.url.partition("?")[0]):
            # Without its id, /items/{{ id }} would be the whole collection.
            if lookup(name) is None:
                raise UnusableAddress(f"The address needs {name}, which has no value.", "Fill it, or filter.")
        url = _parsed(render_url(self.url, lookup))
        return with_params(url, render_json(self.params, lookup)) if self.params else url

    def render_headers(self, lookup: Lookup) -> dict[str, str]:
        return {name.lower(): render_header(value, lookup) for name, value in self.headers.items()}

    def render_body(self, lookup: Lookup) -> tuple[str, bytes] | None:
        """The content type and the content."""
        if self.json_body is not None:
            return json_content(render_json(self.json_body, lookup))
        if self.form is not None:
            return "application/x-www-form-urlencoded", _query(render_json(self.form, lookup)).encode()
        if self.text is not None:
            for name in names_in(self.text):
                if as_json(lookup(name)) is None:
                    raise Unsendable(missing_in_text(name), "Fill it with coalesce, or filter the row out.")
            return "text/plain; charset=utf-8", render(self.text, lookup, _one_line).encode()
        return None


class Basic(HttpModel):
    user: Annotated[str, Role.USER] = Field(description="The user name.")
    password: Credential = Field("", description="The password, best as {{ secret.NAME }}.")


class OAuth2(HttpModel):
    """The client credentials grant, or with `refresh_token` that grant."""

    token_url: UrlTemplate = Field(description="Where tokens are issued.")
    client_id: str = Field(description="The client's id.")
    client_secret: Credential = Field(description="The client's secret, best as {{ secret.NAME }}.")
    refresh_token: Credential | None = Field(
        None, description="A lasting token that a person's consent gave."
    )
    scope: str | None = Field(None, description="Scopes, separated by spaces.")
    audience: str | None = Field(None, description="The API that the token is for, if the issuer asks.")


class Login(RequestSettings):
    """A request whose answer holds a token or sets a session cookie."""

    token: JmesPath | None = Field(None, description="Where the token is. Without it, the cookies are used.")
    page: UrlTemplate | None = Field(None, description="The page with the login form, if it is not at `url`.")
    welcome: str | None = Field(None, description="Words that pages show only after a good login.")
    header: HeaderName = Field(
        "Authorization",
        description="The header that carries the token. Authorization gets `Bearer ` in front.",
    )


class Auth(HttpModel):
    basic: Basic | None = Field(None, description="A user name and a password.")
    bearer: Credential | None = Field(None, description="A fixed token, best as {{ secret.NAME }}.")
    oauth2: OAuth2 | None = Field(None, description="OAuth2 client credentials. Tokens are renewed.")
    login: Annotated[Login | None, Role.GUARDED] = Field(
        None, description="A login request. It is made again when the session ends."
    )

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(way is not None for way in (self.basic, self.bearer, self.oauth2, self.login)) != 1:
            raise ValueError("give exactly one of basic, bearer, oauth2 and login")
        return self


class ClientSettings(HttpModel):
    """How a step's requests are made.

    - `oauth2` and `login` log in once a run, again shortly before the token's `expires_in` is up, and again
      when the server ends the session. Cookies last for the run.
    - A login form's page is opened first, and the form is sent with its hidden fields, such as a CSRF token.
      The login fails if the next page shows the form again, reports an error, or offers a login and no
      logout. `welcome` replaces those signs.
    - A server that is unreachable or busy is asked again. After a timeout, a cut answer or a 500, 502 or 504,
      only a request that is harmless to repeat is. A `Retry-After` of up to an hour is waited out; the run
      shows the wait, and can be stopped in it.
    - Steps with the same server, `rate` and secrets share that rate. `max_size` applies to the unpacked
      answer, and `ca_file` takes the place of the system's and the public authorities.
    - `HTTPS_PROXY`, `HTTP_PROXY` and `ALL_PROXY` in the service's environment name an HTTP proxy; SOCKS is
      refused. `NO_PROXY` takes names, `name:port` and ranges such as `192.168.0.0/16`. Loopback never goes
      through a proxy.
    - An address from a row, a page or a redirect may reach a private network only if its host stands in one
      of the pipeline's `url` settings or in `allow_hosts`. Behind a proxy, that check sees the name's
      addresses and not the proxy's connection, and a name that this machine cannot look up needs
      `allow_hosts`.
    """

    auth: Annotated[Auth | None, Role.TRANSPORT] = Field(
        None, description="How to log in: basic, bearer, oauth2 or login."
    )
    rate: Annotated[Rate | None, Role.TRANSPORT] = Field(
        None, description="The most requests to a server in a second, or as in 60/m."
    )
    retries: Annotated[int, Role.TRANSPORT] = Field(
        3, ge=0, le=20, description="How often to repeat a request after a passing fault."
    )
    request_timeout: Annotated[Duration, Role.TRANSPORT] = Field(
        timedelta(seconds=30),
        description="How long a server may be silent. A whole answer may take ten times that.",
    )
    max_size: ByteSize = Field(ByteSize(100_000_000), gt=0, description="The largest answer, such as 100MB.")
    allow_hosts: list[str] = Field(
        [], description="Hosts that addresses from data may lead to, even if private, and with credentials."
    )
    ca_file: str | None = Field(
        None, description="Certificates to trust, for a server with a private authority."
    )


class HttpSettings(ClientSettings, RequestSettings, Connected):
    """A request, and how it is made."""

    kinds: ClassVar[tuple[str, ...]] = ("http",)

    @property
    def place_on_server(self) -> str:
        """The first address that it would GET, without the parameters that only a run can fill in."""
        further = [value for _, value in self if isinstance(value, RequestSettings)]
        for request in (*further, self):
            address, _, query = request.url.partition("?")
            if request.verb == "GET" and not values_in(address):
                fixed = "&".join(pair for pair in query.split("&") if not values_in(pair))
                return f"{address}?{fixed}".removesuffix("?")
        return ""


_NOT_IN_HEADER = re.compile(r"[^ -~]+")
_parsed: Callable[[str], httpx.URL] = lru_cache(maxsize=64)(parse_url)


def with_params(url: httpx.URL, params: dict[str, Any]) -> httpx.URL:
    """Set these parameters, and leave the others exactly as they are spelt."""
    names = {quote(name, safe="") for name in params} | params.keys()
    kept = [pair for pair in url.query.decode().split("&") if pair and pair.partition("=")[0] not in names]
    try:
        return url.copy_with(query="&".join(filter(None, [*kept, _query(params)])).encode() or None)
    except httpx.InvalidURL as error:
        raise UnusableAddress(
            f"The address for {url.host} is too long.", "Send long values in a body."
        ) from error


def json_content(value: Any) -> tuple[str, bytes]:
    return "application/json", json.dumps(value, separators=(",", ":")).encode()


def render_header(template: str, lookup: Lookup) -> str:
    """A secret must arrive as it is, so one that a header cannot hold is refused rather than encoded."""

    def value_of(name: str) -> Any:
        if not name.startswith(SECRET):
            return lookup(name)
        value, secret = lookup(name).strip(), name.removeprefix(SECRET)
        if _NOT_IN_HEADER.search(value):
            what = "a line break" if re.search("[\r\n]", value) else "a character that is not printable ASCII"
            raise PipedeckError(
                f"The secret {secret} holds {what}, which a header cannot carry.",
                f"Copy it again, and set it with `pipedeck secret set {secret}`.",
                f"secret:{secret}",
            )
        return value

    return header_text(render(template, value_of))


def header_text(text: str) -> str:
    """Percent-encode what a header cannot hold, so that a value never starts another header."""
    return _NOT_IN_HEADER.sub(lambda found: quote(found[0]), text.strip())


def basic_header(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def _query(fields: dict[str, Any]) -> str:
    listed = ((name, as_list(value)) for name, value in fields.items())
    pairs = [(name, as_text(value)) for name, values in listed for value in values if value is not None]
    return urlencode(pairs, quote_via=quote)


def missing_in_text(name: str) -> str:
    return f"{name} has no value, and a text body has no way to say so."


def _one_line(text: str) -> str:
    if "\n" in text or "\r" in text:
        raise Unsendable(
            f"The value {text[:60]!r} holds a line break, which would start another record in a text body.",
            "Replace it in a `compute` step, or send JSON.",
        )
    return text
