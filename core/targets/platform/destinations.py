"""Established destinations: each series is created in the platform once, and its id is saved at once."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from textwrap import shorten
from typing import Any
from uuid import uuid4

import jmespath
from pydantic import Field

from core.connections.http.client import Client
from core.connections.http.messages import Refused, Request
from core.connections.http.settings import JmesPath, RequestSettings
from core.engine.context import StepRun
from core.engine.settings import Names, Settings
from core.errors import PipedeckError
from core.tables.table import Table, match_column
from core.templates import names_in, values_in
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
        self._settings, self._client, self._run = settings, client, run
        inherited = {name: text for name, text in headers.items() if "destination" not in names_in(text)}
        self._create = settings.create.model_copy(update={"headers": inherited | settings.create.headers})
        self._platform_id = platform_id

    def columns(self, table: Table) -> tuple[str, ...]:
        """Those that tell destinations apart."""
        if self._settings.per:
            return tuple(self._settings.per)
        shape, names = table.shape, values_in(self._create.templates)
        used = {found for name in names if (found := match_column(name, table.columns))}
        lacks_series = "series" in names and not (shape.series or match_column("series", table.columns))
        mixed = used - {shape.time, *shape.series}
        if shape.series or shape.key == (shape.time,):  # Only a key column can still divide a series.
            mixed &= set(shape.key)
        if mixed or lacks_series:
            columns = ", ".join(sorted(mixed)) or "COLUMN"
            raise PipedeckError(
                "These rows do not say which of them share a destination.",
                f"Name the columns that tell destinations apart, as in `destination.per: [{columns}]`.",
            )
        return shape.series

    def establish(self, names: list[str], first_row: Callable[[str], Mapping[str, Any]]) -> list[Any]:
        """The id of each of these series, which are created if need be."""
        with self._run.workspace.store.read() as db:
            known = deliveries.established(db, self._platform_id, names)
        ids = []
        for series in names:
            key, remote_id = known.get(series, (None, None))
            key = key or str(uuid4())
            if remote_id is None:
                remote_id = self._create_one(series, first_row(series), key)
            ids.append(self._identify(series, key, remote_id) if isinstance(remote_id, dict) else remote_id)
        return ids

    def _create_one(self, series: str, row: Mapping[str, Any], key: str) -> dict[str, Any]:
        """Give the parts of the answer that may hold the id."""
        self._run.check_stop()
        request = self._client.build(self._create, self._run.secrets.lookup(row))
        with self._run.state.transaction() as db:
            deliveries.save_destination(db, self._platform_id, series, key, None)
        try:
            answer = self._client.send(idempotent(request, key))
        except Refused as refused:
            if 400 <= refused.answer.status < 500 and refused.answer.status != 409:
                self._save(series, str(uuid4()), None)  # A platform would replay its refusal to the same key.
            raise
        location = answer.headers.get("location")
        body = answer.json() if answer.is_json or not location else None
        return {"body": body, "location": location and str(answer.link(location))}

    def _identify(self, series: str, key: str, answer: dict[str, Any]) -> Any:
        """An answer with no id is kept in its place, so that mending `id` creates nothing a second time."""
        path, called = self._settings.id, series or "the source"
        found = jmespath.search(path, answer["body"]) if path else answer["location"]
        if not isinstance(found, str | int) or found == "":
            kept = self._run.secrets.scrubber.in_json(answer)
            self._save(series, key, kept)
            raise PipedeckError(
                f"The answer to creating {called} has no {f'id at {path}' if path else 'Location header'}: "
                + shorten(json.dumps(kept["body"]), 300),
                "Set `destination.id` to where the id is; the request is not repeated. If nothing was created, "
                "mend `destination.create`, or use `state clear`.",
            )
        self._save(series, key, found)
        self._run.log.info(f"created the destination {found} for {called}")
        return found

    def _save(self, series: str, key: str, remote_id: Any) -> None:
        with self._run.workspace.store.write() as db:
            deliveries.save_destination(db, self._platform_id, series, key, remote_id)
