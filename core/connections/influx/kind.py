"""A connection to InfluxDB."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, ClassVar

import jmespath
from pydantic import Field

from core.connections.caller import Caller
from core.connections.http.addresses import authority, parse_url
from core.connections.http.client import Client
from core.connections.influx.server import InfluxServer, InfluxSettings
from core.connections.model import Choice, Connection, Need, Url, joined
from core.roles import Role
from core.words import listed

_WEB_SCHEMES = {"influxdb://": "http://", "influxdbs://": "https://"}
_USUAL_PORT = 8086


class InfluxConnection(Connection, InfluxSettings):
    """An InfluxDB server of version 1, 2 or 3."""

    kind: ClassVar[str] = "influxdb"
    example: ClassVar[str] = "influxdb://host:8086"
    login_settings: ClassVar[tuple[str, ...]] = ("auth", "token")
    has_sessions: ClassVar[bool] = False

    url: Annotated[str, Role.ADDRESS] = Field(
        pattern=r"^influxdbs?://[^/?]", description="influxdb://host:8086 or, with TLS, influxdbs://host."
    )

    @property
    def host(self) -> str:
        return authority(parse_url(self._web.origin))

    @property
    def _web(self) -> Url:
        parts = self.parts
        lacks_port = parts.scheme == "influxdb://" and ":" not in parts.server.rpartition("]")[2]
        server = f"{parts.server}:{_USUAL_PORT}" if lacks_port else parts.server
        return parts._replace(scheme=_WEB_SCHEMES[parts.scheme], server=server)

    def address(self, relative: str, folder: Path) -> str:
        return str(joined(self._web, relative))

    def test(self, caller: Caller, needs: Sequence[Need]) -> str:
        places = [need.place.partition(" ") for need in needs if need.place]
        wanted = [{kind: name} for kind, _, name in dict.fromkeys(places)]
        if not (wanted or self.database or self.bucket):
            names = [choice.value for choice in self.browse(caller, "")]
            return f"{self.host} took the login, and has {listed(names) or 'no database yet'}."
        for place in wanted or [{}]:
            with self._reaching(caller, place) as (settings, client):
                InfluxServer(settings, client).try_writing()
        names = [name for _, _, name in places] or [self.bucket or self.database or ""]
        return f"{self.host} allows writing to {listed(sorted(set(names)))}."

    def browse(self, caller: Caller, place: str) -> list[Choice]:
        with self._reaching(caller, {}) as (settings, client):
            if self.bucket or self.org:
                request, path = settings.request("GET", "/api/v2/buckets", limit="100"), "buckets[].name"
            else:
                request = settings.request("GET", "/query", q="SHOW DATABASES")
                path = "results[0].series[0].values[*][0]"
            names = jmespath.search(path, client.send(client.build(request)).json()) or []
        return [Choice(name) for name in names if not name.startswith("_")]

    @contextmanager
    def _reaching(self, caller: Caller, place: dict[str, str]) -> Iterator[tuple[InfluxSettings, Client]]:
        settings = self.model_copy(update={"url": str(self._web), "retries": 0, **place})
        with Client(settings, caller) as client:
            yield settings, client
