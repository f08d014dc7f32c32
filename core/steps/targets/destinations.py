"""Established destinations: each series is created in the platform once, and its id is saved at once."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from uuid import uuid4

import jmespath
from pydantic import Field

from core.engine.context import StepRun
from core.engine.step import Names, Settings
from core.http.client import Client
from core.http.messages import Answer, Refused, Request
from core.http.settings import JmesPath, RequestSettings
from core.templates import names_in
from store import deliveries


class Destination(Settings):
    create: RequestSettings = Field(
        description="The request that creates one. It may use {{ series }} and the columns of the series' first "
        "row, and has the step's `auth` and `headers`."
    )
    id: JmesPath | None = Field(
        None, description="Where the new id is in the answer. By default its Location header."
    )
    per: Names = Field([], description="The columns that tell destinations apart; by default the series.")


def idempotent(request: Request, key: str) -> Request:
    return replace(request, repeatable=True, headers={"idempotency-key": key} | request.headers)


class Destinations:
    def __init__(
        self, settings: Destination, headers: dict[str, str], client: Client, run: StepRun, platform_id: int
    ) -> None:
        self.per = tuple(settings.per)
        self._settings, self._client, self._run = settings, client, run
        inherited = {name: text for name, text in headers.items() if "destination" not in names_in(text)}
        self._create = settings.create.model_copy(update={"headers": inherited | settings.create.headers})
        self._platform_id = platform_id

    def establish(self, first_rows: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """The id of each of these series, which are created if need be."""
        with self._run.workspace.store.read() as db:
            known = deliveries.established(db, self._platform_id, list(first_rows))
        ids = {}
        for series, row in first_rows.items():
            key, remote_id = known.get(series, (None, None))
            ids[series] = self._created(series, row, key or str(uuid4())) if remote_id is None else remote_id
        return ids

    def _created(self, series: str, row: Mapping[str, Any], key: str) -> Any:
        self._run.check_stop()
        request = self._client.build(self._create, self._run.lookup(row))
        with self._run.transaction() as db:
            deliveries.save_destination(db, self._platform_id, series, key, None)
        try:
            remote_id = self._id_in(self._client.send(idempotent(request, key)))
        except Refused as refused:
            if 400 <= refused.answer.status < 500 and refused.answer.status != 409:
                self._save(series, str(uuid4()), None)  # A platform would replay its refusal to the same key.
            raise
        self._save(series, key, remote_id)
        self._run.log(f"created the destination {remote_id}{f' for {series}' if series else ''}")
        return remote_id

    def _save(self, series: str, key: str, remote_id: Any) -> None:
        with self._run.workspace.store.write() as db:
            deliveries.save_destination(db, self._platform_id, series, key, remote_id)

    def _id_in(self, answer: Answer) -> Any:
        path, location = self._settings.id, answer.headers.get("location")
        found = jmespath.search(path, answer.json()) if path else location and str(answer.link(location))
        if not isinstance(found, str | int) or found == "":
            raise answer.unexpected(
                f"no id at {path}" if path else "no Location header",
                "Set `destination.id` to where the id is. The platform may have created the destination already.",
            )
        return found
