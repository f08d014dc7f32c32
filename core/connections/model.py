"""A connection: a server's address, login and limits under one name. Each kind of server has a subclass."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from core.connections.caller import Caller
from core.durations import parse_duration
from core.roles import Role

_PARTS = re.compile(r"([\w+]+://)((?:[^/?]*@)?)([^/?]*)([^?]*)\??(.*)", re.DOTALL)


def _per_second(value: object) -> object:
    if not isinstance(value, str):
        return value
    count, slash, period = (part.strip() for part in value.partition("/"))
    period = period if slash else "s"
    try:
        return float(count) / parse_duration(period if period[:1].isdigit() else f"1{period}").total_seconds()
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{value!r} is not a rate; write 2 for two a second, or 60/m") from None


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,59}", text.strip()):
        raise ValueError("a name is up to 60 letters, digits, dots, dashes and underscores")
    return text.strip()


def _day(value: object) -> object:
    try:
        return value if isinstance(value, date) else date.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(f"{value!r} is not a date such as 2027-03-01") from None


Rate = Annotated[float, Field(gt=0), BeforeValidator(_per_second, json_schema_input_type=float | str)]


class Url(NamedTuple):
    """A URL setting in pieces, each as it was written, so that `{{ name }}` may stand anywhere."""

    scheme: str
    """With its ://."""
    login: str
    """With its @."""
    server: str
    path: str
    query: str

    @classmethod
    def split(cls, text: str) -> "Url | None":
        found = _PARTS.fullmatch(text.strip())
        return cls(*found.groups()) if found else None

    @property
    def origin(self) -> str:
        return (self.scheme + self.server).lower()

    def __str__(self) -> str:
        return self.scheme + self.login + self.server + self.path + (f"?{self.query}" if self.query else "")


class Need(NamedTuple):
    """What one step wants of a server, for a test to try."""

    place: str
    """A table or a whole address, as its kind of connection understands it. Empty if the step cannot tell."""
    writes: bool


class Choice(NamedTuple):
    """One thing that a server has: a table, a file or a device."""

    value: str
    """As a step would name it."""
    detail: str = ""
    is_folder: bool = False
    selector: str = ""
    """In the answer of an API, the JMESPath expression that gives the values of all such choices."""


class Connected(BaseModel):
    """For the model of a step that reaches a server."""

    kinds: ClassVar[tuple[str, ...]]
    """The kinds of connection that it takes."""

    connection: Annotated[str | None, Role.CONNECTION, Role.TRANSPORT, Role.DATA] = Field(
        None,
        description="A connection's name. It gives the login, and the address is then relative to its own.",
    )

    @property
    def place_on_server(self) -> str:
        """See `Need.place`."""
        return ""


class Connection(BaseModel):
    """A subclass adds the settings of its kind, under the names that steps have for them."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True, serialize_by_alias=True
    )

    kind: ClassVar[str]
    example: ClassVar[str]
    """Of a URL."""
    own_settings: ClassVar[tuple[str, ...]] = ()
    """Those of the subclass that are not passed on to steps."""
    login_settings: ClassVar[tuple[str, ...]] = ()
    """Those that a step must leave to the connection."""
    has_sessions: ClassVar[bool] = True
    """Whether a step stays logged in while it works. `parallel` then counts runs, and `rate` logins."""

    name: Annotated[str, AfterValidator(_name), Role.DATA] = Field(
        alias="connection", description="The name that steps know it by."
    )
    url: Annotated[str, Role.ADDRESS] = Field(description="The server's address.")
    description: Annotated[str, Role.DATA] = Field("", description="A note for whoever is on call.")
    rate: Rate | None = Field(
        None, description="The most requests in a second, or as in 60/m, for all pipelines together."
    )
    parallel: int | None = Field(
        None, ge=1, le=256, description="The most requests at once, for all pipelines together."
    )
    expires: Annotated[date, BeforeValidator(_day)] | None = Field(
        None, description="The day on which its key ends. A reminder comes two weeks before."
    )
    folder: Annotated[str | None, Role.DATA] = Field(None, description="Where relative paths start.")

    def test(self, caller: Caller, needs: Sequence[Need]) -> str:
        """Log in, change nothing, and say what worked. Raises a `ConnectionFailure` for what stands in the way."""
        raise NotImplementedError

    def browse(self, caller: Caller, place: str) -> list[Choice]:
        """What the server has at a place that is relative to `url`."""
        raise NotImplementedError

    @property
    def parts(self) -> Url:
        parts = Url.split(self.url)
        assert parts
        return parts

    @property
    def host(self) -> str:
        """As `Gate.turn` is given it."""
        return self.parts.server

    def address(self, relative: str, folder: Path) -> str:
        """The whole address for a step whose relative paths start at `folder`. Raises ValueError for a foreign one."""
        return str(joined(self.parts, relative))

    def step_settings(self, folder: Path) -> dict[str, Any]:
        """What a step would have to say, beside the address, if it named no connection."""
        own = {*Connection.model_fields, *self.own_settings}
        settings = {name: getattr(self, name) for name in self.model_fields_set - own}
        if ca_file := settings.get("ca_file"):
            settings["ca_file"] = self.path_from(folder, ca_file)
        return settings

    def path_from(self, folder: Path, written: str) -> str:
        """One of its paths, for a step whose relative paths start at `folder`."""
        start = Path(self.folder) if self.folder else folder
        return written if start == folder or written.startswith("~") else str(start / written)


def joined(base: Url, relative: str) -> Url:
    """`readings` and `/readings` both go below the base's path. A whole address must be on the base's server."""
    if whole := Url.split(relative):
        if whole.origin != base.origin:
            raise ValueError(
                f"this is not on {base.origin}, where the connection leads. Write only what follows its address"
            )
        path, query = whole.path, whole.query
    else:
        below, _, query = relative.strip().partition("?")
        path = f"{base.path.rstrip('/')}/{below.lstrip('/')}" if below else base.path
    return base._replace(path=path, query="&".join(filter(None, [base.query, query])))
