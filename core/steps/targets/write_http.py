"""Sends rows to a web API, each of them once."""

import re
from functools import partial
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from core.connections.http.addresses import UnusableAddress
from core.connections.http.messages import Refused, Request
from core.connections.http.settings import HttpSettings, Method, json_content
from core.engine.context import StepRun
from core.engine.http_client import address_of, client_for
from core.engine.settings import Names
from core.engine.step import Target, Writer
from core.engine.traits import KeyRule, Platform, Repeat, Traits
from core.roles import Role
from core.sensors.readings import series_names
from core.tables.counts import Counts
from core.tables.table import Table
from core.targets.keys import key_columns, without_lost_rows
from core.targets.platform.batches import Fields, Packer, Packing
from core.targets.platform.destinations import Destination, Destinations, idempotent
from core.targets.platform.digests import Cells, digest
from core.targets.platform.sent_log import Batch, SentLog
from core.targets.platform.spans import HELD_BACK, Spans
from core.templates import SECRET, as_json, json_filler, names_in, render_json, secrets_in, values_in
from core.words import counted

_ROWS_AT_ONCE = 10_000
_NOT_FINAL = (401, 403, 408, 409, 429)
"""Refusals after which the very same request may yet succeed."""
_LOGIN_FORM = re.compile(r"password|log ?in|sign ?in", re.I)


class WriteHttp(HttpSettings, Target):
    """Send rows to a web API, one at a time or in batches.

    A row whose key was sent before is sent again only if its values have changed. With `destination`, each
    series is first created in the platform, once, and its id is then known as {{ destination }}.
    """

    method: Method | None = Field("POST", description="The request's method.")
    batch: int | None = Field(
        None,
        ge=1,
        le=_ROWS_AT_ONCE,
        description="Send up to this many rows at once: a JSON array, or lines of text.",
    )
    envelope: Annotated[Any, Role.JSON] = Field(
        None, description="JSON to wrap each batch in, with {{ batch }} where the array goes."
    )
    destination: Destination | None = Field(None, description="How to create each series in the platform.")
    mode: Literal["upsert", "append"] = Field(
        "upsert", description="upsert sends corrections too; append sends each key once, and needs no key."
    )
    key: Names = Field([], description="The columns that identify a row; by default the table's key.")
    reject_on: list[int] = Field(
        [], description="Statuses that set a request's rows aside as rejects, and do not fail the run."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.batch and self.json_body is None and self.text is None and not self.sends_whole_rows:
            raise ValueError("only JSON or text can carry a batch; a form or a GET holds one row")
        if self.envelope is not None and (
            not self.batch or self.text or "batch" not in names_in(self.envelope)
        ):
            raise ValueError("envelope wraps a JSON batch: set batch, and write {{ batch }} in the envelope")
        return self

    @property
    def traits(self) -> Traits:
        has_key = self.mode == "upsert" or bool(self.key)
        return Traits(
            address=address_of(self.url),
            key=KeyRule.NEEDS if self.mode == "upsert" and not self.key else KeyRule.KEEPS,
            on_repeat=Repeat.SKIPPED if has_key else Repeat.DOUBLES,
            platform=self.platform,
        )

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
    def channel(self) -> str:
        """Stands for where rows go. With no destinations, a key may be all that tells one channel from another."""
        place = _without_keys(self.url, self.params) if self.destination else [self.url, self.params]
        return digest(place)

    def open(self, run: StepRun) -> Writer:
        return _Sender(self, run)


class _Sender(Writer):
    def __init__(self, step: WriteHttp, run: StepRun) -> None:
        self._step, self._run = step, run
        self._client = client_for(step, run)
        channel = digest([run.node.id, step.channel])
        self._ledger = SentLog(run, step.platform or Platform(channel, channel), channel)
        self._destinations = step.destination and Destinations(
            step.destination, step.headers, self._client, run, self._ledger.platform_id
        )
        shared = values_in([step.url, step.params, step.headers, step.envelope]) - {"batch"}
        own = None if step.sends_whole_rows else values_in(step.bodies)
        packing = Packing(step.key, step.batch or 1, shared, own, sends_changes=step.mode == "upsert")
        self._packer = Packer(packing, self._ledger, run)

    def write(self, table: Table) -> Counts:
        step = self._step
        if len(table) and not step.key and not (step.destination and step.destination.per):
            key_columns([], table, upsert=step.mode == "upsert")  # Several sensors fail the run instead.
            table = without_lost_rows(table, self._run)
        with self._ledger.turn():
            counts, spans = self._resend(), Spans(self._ledger, self._run)
            for start in range(0, len(table), _ROWS_AT_ONCE):
                counts += self._write(table.slice(start, _ROWS_AT_ONCE), spans)
            spans.save()
        return counts

    def finish(self) -> Counts:
        counts = Counts()
        if self._ledger.unconfirmed():
            with self._ledger.turn():
                counts = self._resend()
        self._ledger.prune()
        self._client.close()
        if held := self._run.log.notes.get(HELD_BACK):
            self._run.log.warn(
                f"did not send {counted(held, 'old reading')} from a time for which the series was sent before; "
                "if the platform lacks any, a backfill or `state clear --positions --resend` sends them"
            )
        return counts

    def abort(self) -> None:
        self._client.close()

    def _resend(self) -> Counts:
        if (batch := self._ledger.unconfirmed()) is None:
            return Counts()
        if batch.layout != self._packer.layout:
            self._ledger.save(None)
            self._run.log.warn(
                "a request that may not have arrived cannot be repeated as it was, for the step has changed"
            )
            return Counts()
        self._run.log.info("sending again a request that an earlier run may not have delivered")
        try:
            return self._send(batch, self._request(batch))
        except Refused:
            if self._ledger.unconfirmed():
                raise
        return Counts()  # No position has passed these rows, so they come again.

    def _write(self, table: Table, spans: Spans) -> Counts:
        extras, series = self._extras(table)
        batches = self._packer.pack(table, extras, partial(spans.forgotten, table, series))
        counts = Counts(unchanged=len(table) - sum(len(batch.rows) for batch, _ in batches))
        refused: dict[int, str] = {}
        for done, (batch, rows) in enumerate(batches):
            self._run.check_stop()
            self._run.log.progress("sending", done, len(batches))
            request = self._request(batch)
            self._ledger.save(batch)
            try:
                counts += self._send(batch, request)
            except Refused as refusal:
                if refusal.answer.status not in self._step.reject_on:
                    raise
                refused |= dict.fromkeys(rows, refusal.message)
        self._run.rejects.add(table.take(list(refused)), list(refused.values()))
        spans.widen(table, series)
        return counts

    def _extras(self, table: Table) -> tuple[Fields, pa.Array]:
        """What `series` and `destination` mean for each row, and both as one name."""
        columns = self._destinations.columns(table) if self._destinations else table.shape.series
        coded = series_names(table, columns).combine_chunks().dictionary_encode()
        names = coded.dictionary.to_pylist()
        extras = {"series": Cells.coded(names, coded.indices)} if columns else {}
        if not self._destinations:
            return extras, coded.dictionary_decode()

        def first_row(name: str) -> dict[str, Any]:
            row = table.slice(pc.index(coded.indices, names.index(name)).as_py(), 1).records()[0]
            return dict(as_json(row)) | dict.fromkeys(extras, name)

        ids = Cells.coded(self._destinations.establish(names, first_row), coded.indices)
        return extras | {"destination": ids}, pc.binary_join_element_wise(
            ids.texts, coded.dictionary_decode(), " "
        )

    def _send(self, batch: Batch, request: Request) -> Counts:
        try:
            answer = self._client.send(idempotent(request, batch.idempotency_key))
        except (Refused, UnusableAddress) as error:
            # Kept, a request that can never succeed would block the platform even once the pipeline is mended.
            if isinstance(error, UnusableAddress) or self._is_final(error.answer.status):
                self._ledger.save(None)
            raise
        if answer.is_web_page and _LOGIN_FORM.search(answer.text):
            raise answer.unexpected(
                "a login page", "Nothing counts as sent. Check the step's `auth` or `headers`."
            )
        self._ledger.confirm(batch)
        return Counts(new=len(batch.rows) - batch.changed, changed=batch.changed)

    def _is_final(self, status: int) -> bool:
        return status in self._step.reject_on or (400 <= status < 500 and status not in _NOT_FINAL)

    def _request(self, batch: Batch) -> Request:
        return self._client.build(
            self._step, self._run.secrets.lookup(batch.shared | batch.rows[0]), self._body(batch)
        )

    def _body(self, batch: Batch) -> tuple[str, bytes] | None:
        step = self._step
        secrets = {SECRET + name: self._run.secrets.reveal(name) for name in secrets_in(step.bodies)}
        lookups = ((secrets | row).__getitem__ for row in batch.rows)
        if step.json_body is None and not step.sends_whole_rows:
            lines = [body for lookup in lookups if (body := step.render_body(lookup))]
            return (lines[0][0], b"\n".join(line for _, line in lines)) if lines else None
        items = batch.rows if step.sends_whole_rows else list(map(json_filler(step.json_body), lookups))
        if step.envelope is not None:
            return json_content(
                render_json(step.envelope, self._run.secrets.lookup(batch.shared | {"batch": items}))
            )
        return json_content(items if step.batch else items[0])


def _without_keys(url: str, *settings: Any) -> list[Any]:
    """The same after a key is replaced. A secret that is the address itself still counts."""
    rest = [url.partition("?")[2], *settings]
    return [address_of(url), render_json(rest, lambda name: [] if name.startswith(SECRET) else [name])]
