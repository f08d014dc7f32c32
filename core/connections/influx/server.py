"""Posts line protocol. Version 3 takes it at the paths of both earlier versions."""

import gzip
import re
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from core.connections.http.client import Client
from core.connections.http.messages import Answer, Refused
from core.connections.http.settings import ClientSettings, Headers, Params, RequestSettings, UrlTemplate
from core.errors import PipedeckError
from core.roles import Credential, Role

_OWN_PATH = re.compile(r"(/api/v2/write|/api/v3/write_lp|/write)?/*$")
_ABOUT_LINES = re.compile(
    r"partial write|pars(e|ing)|conflict|retention|\b(line|point|field|tag|column)s?\b", re.I
)
_DROPPED = re.compile(r"dropped=(\d+)\s*$")


class InfluxSettings(ClientSettings):
    url: UrlTemplate = Field(description="The server, such as http://localhost:8086.")
    database: str | None = Field(None, min_length=1, description="For version 1 or 3.")
    retention_policy: str | None = Field(None, description="For version 1; by default the database's own.")
    bucket: str | None = Field(None, min_length=1, description="For version 2.")
    org: Annotated[str | None, Role.DATA] = Field(None, description="The bucket's organization.")
    token: Annotated[Credential | None, Role.TRANSPORT] = Field(
        None, description="For version 2 or 3, best as {{ secret.NAME }}. Version 1 takes `auth.basic`."
    )
    headers: Headers = Field({}, description="Headers for every request.")
    params: Params = Field({}, description="Query parameters for every request.")

    def request(self, method: Any, path: str, **params: str | None) -> RequestSettings:
        address, mark, query = self.url.partition("?")
        token = {"authorization": f"Token {self.token}"} if self.token else {}
        return RequestSettings(
            url=_OWN_PATH.sub("", address, count=1) + path + mark + query,
            method=method,
            params=self.params | {name: value for name, value in params.items() if value},
            headers=self.headers | token,
        )


class Refusal(NamedTuple):
    """Of some lines of a batch. The others may have been stored."""

    reason: str
    dropped: int
    """How many, or 0 if the server does not say."""


class InfluxServer:
    def __init__(self, settings: InfluxSettings, client: Client) -> None:
        self._settings, self._client = settings, client
        # Version 1.6 takes `precision=us` for nanoseconds. All agree on `ns`.
        if settings.bucket:
            place = {"bucket": settings.bucket, "org": settings.org}
            self._write = settings.request("POST", "/api/v2/write", precision="ns", **place)
        else:
            place = {"db": settings.database, "rp": settings.retention_policy}
            self._write = settings.request("POST", "/write", precision="ns", **place)

    def write(self, lines: bytes) -> Refusal | None:
        """A point that comes twice takes its own place, so the request may be repeated."""
        request = self._client.build(self._write, body=("text/plain; charset=utf-8", gzip.compress(lines, 1)))
        request = replace(request.with_headers({"content-encoding": "gzip"}), repeatable=True)
        try:
            answer = self._client.send(request)
        except Refused as refused:
            status, reason = refused.answer.status, _reason(refused.answer)
            if status == 413 or (status in (400, 422) and _ABOUT_LINES.search(reason)):
                dropped = _DROPPED.search(reason)
                return Refusal(_DROPPED.sub("", reason).strip()[:300], int(dropped[1]) if dropped else 0)
            if status == 404:
                raise PipedeckError(refused.message, self._hint_for_missing(reason)) from None
            raise
        if answer.content.strip():
            raise answer.unexpected("something that InfluxDB would not say")
        return None

    def try_writing(self) -> None:
        """With no points. A complaint about that comes only after the login and the database are accepted."""
        self.write(b"")

    def _hint_for_missing(self, reason: str) -> str:
        settings = self._settings
        if (name := settings.bucket or settings.database) and (name in reason or "organization" in reason):
            return "Check the name, or create it in InfluxDB first."
        return "Check `url`. Version 1 takes a `database`, and version 2 a `bucket`."


def _reason(answer: Answer) -> str:
    """Version 3 says under `data` what is wrong with each line."""
    with suppress(PipedeckError, AttributeError, LookupError, TypeError):
        said = answer.json()
        details = said.get("data") or []
        details = [details] if isinstance(details, dict) else details
        reasons = [said.get("error") or said["message"], *(each["error_message"] for each in details[:1])]
        return " ".join(": ".join(reasons).split())
    return answer.excerpt
