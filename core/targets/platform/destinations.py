"""Established destinations: each series is created in the platform once, and its id is saved at once."""

import json
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from textwrap import shorten
from typing import Any
from uuid import uuid4

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import Field

from core.connections.http.client import Client, was_not_taken
from core.connections.http.continuations import require_end
from core.connections.http.messages import Answer, HttpRequest, Refused
from core.connections.http.settings import JmesPath, RequestSettings
from core.connections.http.verdicts import check_read, longest_list, refusal_within, refuses_write
from core.engine.context import StepRun
from core.engine.settings import Names
from core.errors import PipedeckError
from core.lists import as_list
from core.models import Settings
from core.tables.table import Table, match_column
from core.templates import Lookup, as_text, names_in, render, render_json, values_in
from core.words import listed
from store import deliveries
from store.tables.pipelines import PipelineRow


class Search(RequestSettings):
    id: JmesPath | None = Field(
        None,
        description="Where the id is in the answer, as in [?name=='{{ series }}'].id. By default it is "
        "`destination.id` of the listed item that has the values which `create` sends.",
    )


class Destination(Settings):
    create: RequestSettings = Field(
        description="The request that creates one. It may use {{ series }} and the columns of the series' first "
        "row, and has the step's `auth` and `headers`."
    )
    id: JmesPath | None = Field(
        None, description="Where the new id is in the answer. By default its Location header."
    )
    find: Search | None = Field(
        None, description="A request that looks for one in the platform. If it is there, it is not created."
    )
    per: Names = Field([], description="The columns that tell destinations apart; by default the series.")


def with_idempotency_key(request: HttpRequest, key: str, may_repeat: bool) -> HttpRequest:
    return replace(request, repeatable=may_repeat, headers={"idempotency-key": key} | request.headers)


class Destinations:
    def __init__(
        self,
        settings: Destination,
        headers: dict[str, str],
        honours_keys: bool,
        client: Client,
        run: StepRun,
        platform_id: int,
    ) -> None:
        """A platform that `honours_keys` does nothing more when a request repeats an Idempotency-Key."""
        self._settings, self._client, self._run = settings, client, run
        self._honours_keys, self._platform_id = honours_keys, platform_id
        inherited = {name: text for name, text in headers.items() if "destination" not in names_in(text)}
        self._create = settings.create.model_copy(update={"headers": inherited | settings.create.headers})
        self._find = settings.find and settings.find.model_copy(
            update={"headers": inherited | settings.find.headers}
        )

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
        """The id of each of these series, which are created if need be. None for one that a person must settle."""
        with self._run.workspace.store.read() as db:
            known = deliveries.established(db, self._platform_id)
        if known.keys() == {""} and len(names) == 1 and names != [""]:
            # The source's one series has been named.
            known[names[0]] = known[""]
            self._save(names[0], *known[""])
        ids = []
        for series in names:
            key, remote_id = known.get(series, ("", None))
            if remote_id is None:
                remote_id = self._find_or_create(series, self._run.secrets.lookup(first_row(series)), key)
            elif isinstance(remote_id, dict):
                remote_id = self._identify(series, key, remote_id)
            ids.append(remote_id)
        return ids

    def unsettled(self, names: list[str]) -> PipedeckError:
        with self._run.workspace.store.read() as db:
            pipeline = db.get_one(PipelineRow, self._run.assignment.pipeline_id).name
        which = shlex.join([pipeline, names[0]])
        return PipedeckError(
            f"It is unknown whether the platform created a destination for {listed(names) or 'the source'}, "
            "as the answer was lost. Its rows wait.",
            f"Look in the platform. If it exists: `pipedeck destination adopt {which} ID`. "
            f"If not: `pipedeck destination forget {which}`. With `destination.find`, pipedeck looks by itself.",
        )

    def _find_or_create(self, series: str, lookup: Lookup, begun_key: str) -> Any:
        self._run.check_stop()
        if self._find and (found := self._search(self._find, lookup)) is not None:
            self._save(series, begun_key or str(uuid4()), found)
            self._run.log.info(f"found the destination {found} for {series or 'the source'}")
            return found
        if begun_key and not (self._find or self._honours_keys):
            return None
        key, request = begun_key or str(uuid4()), self._client.build(self._create, lookup)
        with self._run.state.transaction() as db:
            deliveries.save_destination(db, self._platform_id, series, key, None)
        try:
            answer = self._client.send(with_idempotency_key(request, key, self._honours_keys))
        except Exception as error:
            # With keys, an earlier try may have arrived. But a platform would replay a refusal to the same key.
            is_settled = not self._honours_keys or (isinstance(error, Refused) and error.cause is None)
            if was_not_taken(error) and is_settled:
                self._save(series, "", None)
            elif isinstance(error, PipedeckError) and not (self._find or self._honours_keys):
                error.hint = self.unsettled([series]).hint
            raise
        location = answer.headers.get("location")
        parts = {
            "body": answer.json() if answer.is_json else None,
            "location": location and str(answer.link(location)),
        }
        if self._id_in(parts) is None and (refuses_write(answer) or answer.is_web_page):
            if not answer.is_web_page:
                self._save(series, "", None)
            raise refusal_within(answer, "Check `destination.create`.")
        return self._identify(series, key, parts)

    def _id_in(self, answer: dict[str, Any]) -> Any:
        path = self._settings.id
        found = jmespath.search(path, answer["body"]) if path else answer["location"]
        return found if _is_id(found) else None

    def _identify(self, series: str, key: str, answer: dict[str, Any]) -> Any:
        """An answer with no id is kept in its place, so that mending `id` creates nothing a second time."""
        path, called = self._settings.id, series or "the source"
        if (found := self._id_in(answer)) is None:
            kept = self._run.secrets.scrubber.in_json(answer)
            self._save(series, key, kept)
            raise PipedeckError(
                f"The answer to creating {called} has no {f'id at {path}' if path else 'Location header'}: "
                + shorten(json.dumps(kept["body"]), 300),
                "Set `destination.id` to where the id is; the request is not repeated. If nothing was created, "
                "mend `destination.create`, and use `pipedeck destination forget`.",
            )
        self._save(series, key, found)
        self._run.log.info(f"created the destination {found} for {called}")
        return found

    def _search(self, find: Search, lookup: Lookup) -> Any:
        """None only if the platform has said that there is none."""
        try:
            answer = self._client.send(replace(self._client.build(find, lookup), repeatable=True))
        except Refused as refused:
            if refused.answer.status == 404:
                return None
            raise
        if answer.status == 204:
            return None
        found = self._ids_at(find.id, answer, lookup) if find.id else self._ids_of_matches(answer, lookup)
        ids = list(dict.fromkeys(filter(_is_id, found)))
        if len(ids) > 1 or (not ids and any(each is not None for each in found)):
            raise answer.unexpected(
                "no single id for this series",
                "Narrow `destination.find` or its `id`, or choose one with `pipedeck destination adopt`.",
            )
        if not ids:
            check_read(answer, None, has_rows=False)
            require_end(answer, len(longest_list(answer.json())))
        return ids[0] if ids else None

    def _ids_at(self, path: str, answer: Answer, lookup: Lookup) -> list[Any]:
        expression = render(path, lookup, lambda text: text.replace("'", "\\'"))
        try:
            found = jmespath.search(expression, answer.json())
        except JMESPathError as error:
            raise answer.unexpected(
                f"nothing that {expression} can read", "Check `destination.find.id`."
            ) from error
        return as_list(found)

    def _ids_of_matches(self, answer: Answer, lookup: Lookup) -> list[Any]:
        """A platform may ignore a filter, or list BH10 for BH1, so items are compared with what `create` sends."""
        document, path = answer.json(), self._settings.id or "id"
        items = [document] if _is_id(jmespath.search(path, document)) else longest_list(document)
        body = self._create.json_body or self._create.form
        fields = (
            {name: text for name, text in body.items() if values_in(text)} if isinstance(body, dict) else {}
        )
        sent = {name: as_text(value) for name, value in render_json(fields, lookup).items()}
        matches = [
            item
            for item in items
            if isinstance(item, dict)
            and all(as_text(item[name]) == sent[name] for name in sent.keys() & item.keys())
        ]
        # `id` may start at an envelope, as data.id does. A match with no id is an error, and not a miss.
        ids = [(jmespath.search(path, item), item.get(path.rpartition(".")[2])) for item in matches]
        return [next(filter(_is_id, each), "") for each in ids]

    def _save(self, series: str, key: str, remote_id: Any) -> None:
        with self._run.workspace.store.write() as db:
            deliveries.save_destination(db, self._platform_id, series, key, remote_id)


def _is_id(value: Any) -> bool:
    return type(value) in (str, int) and value != ""
