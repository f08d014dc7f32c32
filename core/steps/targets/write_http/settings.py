"""The settings of `write_http`."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from core.connections.http.settings import HttpSettings, Method, Statuses
from core.connections.http.verdicts import Accept
from core.engine.http_client import address_of
from core.engine.presettable import Presettable
from core.engine.settings import Columns
from core.engine.step import Target
from core.engine.traits import Input, KeyRule, Platform, Repeat, Traits, unchanged
from core.roles import Role
from core.secrets.extractor import PREFIX as TYPED
from core.targets.platform.cells import digest
from core.targets.platform.destinations import Destination
from core.targets.platform.stored import StoredRequest
from core.templates import PLACEHOLDER, SECRET, names_in, render_json, secrets_in


class WriteHttpSettings(HttpSettings, Presettable, Target):
    method: Method | None = Field("POST", description="The request's method.")
    batch: int | None = Field(
        None,
        ge=1,
        le=10_000,
        description="Send up to this many rows at once: a JSON array, or lines of text.",
    )
    envelope: Annotated[Any, Role.JSON] = Field(
        None, description="JSON to wrap each batch in, with {{ batch }} where the array goes."
    )
    destination: Destination | None = Field(None, description="How to create each series in the platform.")
    by_series: bool = Field(
        False,
        description="For a platform of time series. Readings go oldest first, and two series never share a "
        "place. A missing reading stays out, unless it corrects one that was sent: then it is null.",
    )
    stored: StoredRequest | None = Field(
        None, description="A request for the times that the platform has of a series. Those are not sent."
    )
    daily_limit: int | None = Field(
        None,
        ge=1,
        description="The most readings that one `url` takes in a UTC day. More wait for the next day, but old "
        "ones go uncounted until one of today was sent. More that are dated on one day are rejects.",
    )
    mode: Literal["upsert", "append"] = Field(
        "upsert", description="upsert sends corrections too; append sends each key once, and needs no key."
    )
    key: Columns = Field([], description="The columns that identify a row; by default the table's key.")
    reject_on: Statuses = Field(
        [], description="Statuses that set a request's rows aside as rejects, and do not fail the run."
    )

    accept: Accept | None = Field(
        None,
        description="A JMESPath test that each answer must pass. By default one that reports an error fails.",
    )
    idempotent: bool | None = Field(
        None,
        description="Whether the platform does nothing more when a request is repeated, as when it honours "
        "Idempotency-Key. By default that is assumed only of PUT and DELETE.",
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.batch and self.json_body is None and self.text is None and not self.sends_whole_rows:
            raise ValueError("only JSON or text can carry a batch; a form or a GET holds one row")
        if self.envelope is not None and (
            not self.batch or self.text or "batch" not in names_in(self.envelope)
        ):
            raise ValueError("envelope wraps a JSON batch: set batch, and write {{ batch }} in the envelope")
        if self.stored and not (self.by_series and self.mode == "append"):
            raise ValueError("stored compares the times of one series: set `by_series` and `mode: append`")
        if self.daily_limit and not self.by_series:
            raise ValueError("daily_limit counts readings by their times: set `by_series`")
        return self

    @property
    def traits(self) -> Traits:
        has_key = self.mode == "upsert" or bool(self.key) or self.by_series
        return Traits(
            address=address_of(self._home_of_rows),
            key=KeyRule.NEEDS if self.mode == "upsert" and not self.key else KeyRule.KEEPS,
            on_repeat=Repeat.SKIPPED if has_key else Repeat.DOUBLES,
            platform=self.platform,
            takes_corrections=self.mode == "upsert",
            writes=None if self.sends_whole_rows else tuple(self._names_sent),
            own_key=tuple(self.key),
            relies_on_key=not self.key and not (self.destination and self.destination.per),
        )

    def wire(self, step: str) -> Input:
        return Input(step, carries=unchanged())

    @property
    def sends_whole_rows(self) -> bool:
        return self.verb not in ("GET", "HEAD", "DELETE") and all(body is None for body in self.bodies)

    @property
    def platform(self) -> Platform | None:
        if self.destination is None:
            return None
        create = self.destination.create
        server = address_of(create.url).split("://")[-1].partition("/")[0]
        request = _without_keys(create.url, create.params, *create.bodies)
        return Platform(digest(request), digest([server, address_of(self.url).split("://")[-1]]))

    @property
    def sends_json(self) -> bool:
        return self.json_body is not None or self.sends_whole_rows

    @property
    def may_repeat(self) -> bool:
        return self.verb in ("PUT", "DELETE") if self.idempotent is None else self.idempotent

    @property
    def shared_names(self) -> list[str]:
        """Those whose values decide where a row goes. The rows of one request agree in them."""
        return [
            name
            for name in _values_in([self.url, self.params, self.headers, self.envelope])
            if name != "batch"
        ]

    @property
    def own_names(self) -> list[str] | None:
        """Those whose values make up a row's body. None is all of its columns."""
        return None if self.sends_whole_rows else _values_in(self.bodies)

    @property
    def request_names(self) -> list[str]:
        """Those that are filled in for each request, and not for each row."""
        return [*self.shared_names, *_values_in(self.form)]

    @property
    def _names_sent(self) -> list[str]:
        destination = self.destination.model_dump() if self.destination else {}
        return [*self.shared_names, *_values_in([*self.bodies, destination]), *destination.get("per", ())]

    @property
    def template(self) -> str:
        """Stands for what is sent of each row."""
        return digest([self.verb, *self.bodies, self.envelope, bool(self.batch)], 8)

    @property
    def place(self) -> str:
        """Stands for where rows go."""
        return self._place(self._home_of_rows, self.params)

    @property
    def _home_of_rows(self) -> str:
        """One address may take rows for many series. Where they are read back is the place of each."""
        return self.stored.url if self.stored else self.url

    def addresses(self, reveal: Callable[[str], str]) -> list[str]:
        """`place`, and what it was while a key that has since moved to the vault stood in it as typed."""
        typed = sorted(name for name in secrets_in([self.url, self.params]) if name.startswith(TYPED))
        earlier = [{name: reveal(name) for name in names} for names in (*([name] for name in typed), typed)]
        places = [self._place(*_typed_in([self._home_of_rows, self.params], values)) for values in earlier]
        return list(dict.fromkeys([self.place, *places]))

    def _place(self, url: str, params: dict[str, Any]) -> str:
        """With no destinations, a key may be all that tells one feed from another."""
        return digest(_without_keys(url, params) if self.destination else [url, params])


def _values_in(templates: Any) -> list[str]:
    """The names that are not secrets, in order."""
    return list(dict.fromkeys(name for name in names_in(templates) if not name.startswith(SECRET)))


def _typed_in(template: Any, secrets: dict[str, str]) -> Any:
    if isinstance(template, dict):
        return {name: _typed_in(item, secrets) for name, item in template.items()}
    if isinstance(template, list):
        return [_typed_in(item, secrets) for item in template]
    if isinstance(template, str):
        return PLACEHOLDER.sub(
            lambda found: secrets.get(found[1].strip().removeprefix(SECRET), found[0]), template
        )
    return template


def _without_keys(url: str, *settings: Any) -> list[Any]:
    """The same after a key is replaced. A secret that is the address itself still counts."""
    rest = [url.partition("?")[2], *settings]
    return [address_of(url), render_json(rest, lambda name: [] if name.startswith(SECRET) else [name])]
