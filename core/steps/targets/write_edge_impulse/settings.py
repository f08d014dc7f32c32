"""The settings of `write_edge_impulse`."""

from datetime import timedelta
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from core.connections.http.settings import ClientSettings, Headers, RequestSettings, UrlTemplate
from core.connections.model import Connected
from core.datasets.projects.sampling import SampleSettings
from core.durations import Duration
from core.engine.http_client import address_of
from core.engine.step import Target
from core.engine.traits import Repeat, Traits
from core.roles import Credential, Role

KEY_HEADER = "x-api-key"


class WriteEdgeImpulseSettings(SampleSettings, ClientSettings, Connected, Target):
    kinds: ClassVar[tuple[str, ...]] = ("http",)

    api_key: Credential | None = Field(
        None, description="The project's API key, best as {{ secret.NAME }}. It selects the project."
    )
    project: str = Field("", description="What to call the project in messages.")
    url: UrlTemplate = Field("https://ingestion.edgeimpulse.com", description="The ingestion service.")
    headers: Headers = Field({}, description="Further headers. A connection gives the key as x-api-key.")
    request_timeout: Annotated[Duration, Role.TRANSPORT] = Field(
        timedelta(minutes=20), description="How long the service may take over one file."
    )

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if KEY_HEADER not in self.all_headers:
            raise ValueError(f"give the project's `api_key`, or a connection with the header {KEY_HEADER}")
        return self

    @property
    def all_headers(self) -> dict[str, str]:
        headers = {name.lower(): value for name, value in self.headers.items()}
        return headers | {KEY_HEADER: self.api_key} if self.api_key else headers

    @property
    def traits(self) -> Traits:
        return Traits(address=address_of(self.url), on_repeat=Repeat.MERGES, takes_corrections=True)

    def upload_to(self, category: str) -> RequestSettings:
        root = self.url.rstrip("/").removesuffix("/api")
        return RequestSettings(url=f"{root}/api/{category}/files", method="POST", headers=self.all_headers)
