"""Posts line protocol and queries. Version 3 takes them at the paths of both earlier versions."""

import gzip
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlencode

import jmespath
from pydantic import Field

from core.connections.http.client import Client
from core.connections.http.messages import Answer, Refused
from core.connections.http.settings import (
    ClientSettings,
    Headers,
    Params,
    RequestSettings,
    UrlTemplate,
    json_content,
)
from core.errors import PipedeckError
from core.roles import Credential, Role

_OWN_PATH = re.compile(r"(/api/v2/write|/api/v3/write_lp|/write)?/*$")
_ABOUT_LINES = re.compile(
    r"partial write|pars(e|ing)|conflict|retention|\b(line|point|field|tag|column)s?\b", re.I
)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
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
        self.settings, self._client = settings, client
        self._writes = cache(self._write_to)
        # Version 2 knows a bucket `a/b` to InfluxQL as the database a with the retention policy b.
        database, _, policy = (settings.bucket or "").partition("/")
        self._query = settings.request(
            "POST", "/query", db=database or settings.database, rp=policy, epoch="ns"
        )
        self._delete = settings.request("POST", "/api/v2/delete", bucket=settings.bucket, org=settings.org)

    def _write_to(self, policy: str) -> RequestSettings:
        # Version 1.6 takes `precision=us` for nanoseconds. All agree on `ns`.
        settings = self.settings
        if settings.bucket:
            place = {"bucket": settings.bucket, "org": settings.org}
            return settings.request("POST", "/api/v2/write", precision="ns", **place)
        place = {"db": settings.database, "rp": policy or settings.retention_policy}
        return settings.request("POST", "/write", precision="ns", **place)

    def write(self, lines: bytes, policy: str = "") -> Refusal | None:
        """A point that comes twice takes its own place, so the request may be repeated."""
        request = self._client.build(self._writes(policy), body=("text/plain; charset=utf-8", lines))
        request = replace(request, repeatable=True)
        if request.url.host not in _THIS_MACHINE:  # Packing takes longer than a trip within the machine.
            request = replace(
                request.with_headers({"content-encoding": "gzip"}), content=gzip.compress(lines, 1)
            )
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

    def query(self, statements: str) -> list[dict[str, Any]]:
        """The series that InfluxQL statements give, with times in nanoseconds."""
        form = "application/x-www-form-urlencoded", urlencode({"q": statements}).encode()
        answer = self._ask(self._query, form)
        said = answer.json()
        if not (isinstance(said, dict) and said.get("results")):
            raise answer.unexpected("something that InfluxDB would not say")
        found = [series for result in said["results"] for series in result.get("series", ())]
        for part in (*said["results"], *found):
            if part.get("error") or part.get("partial"):
                reason = part.get("error", "it gives only a part of its answer")
                raise PipedeckError(f"{answer.place} said: {reason}")
        return [series for series in found if series.get("values")]

    def delete(self, selection: dict[str, str]) -> None:
        """For version 2."""
        self._ask(self._delete, json_content(selection))

    def bucket_retention(self) -> int:
        """For version 2. In seconds; 0 is for ever."""
        settings = self.settings
        request = settings.request("GET", "/api/v2/buckets", name=settings.bucket, org=settings.org)
        return jmespath.search("buckets[0].retentionRules[0].everySeconds", self._ask(request).json()) or 0

    def _ask(self, settings: RequestSettings, body: tuple[str, bytes] | None = None) -> Answer:
        # Not with `send`: a token that may only write gets 401 here, and the connection must not be held for that.
        answer = self._client.send_once(self._client.build(settings, body=body))
        if not answer.response.is_success:
            raise PipedeckError(f"{answer.place} answered {answer.status}: {_reason(answer)}")
        return answer

    def _hint_for_missing(self, reason: str) -> str:
        settings = self.settings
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
