"""One run of `write_http`."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.http_client import client_for
from core.engine.state import Kind
from core.engine.step import Writer
from core.engine.traits import Platform
from core.errors import PipedeckError, suggest
from core.sensors.readings import series_names
from core.steps.targets.write_http.choosing import Chooser, RowsToSend
from core.steps.targets.write_http.posting import Poster, RowsRefused
from core.steps.targets.write_http.settings import WriteHttpSettings
from core.tables.counts import Counts
from core.tables.table import Table, match_column
from core.targets.platform import released
from core.targets.platform.batches import Batch, concatenated, grouped
from core.targets.platform.bodies import faults_in_text, json_items, text_items, whole_items
from core.targets.platform.cells import Cells, compact_json, digest, joined
from core.targets.platform.channels import Claim, claim_channel
from core.targets.platform.daily_limit import DailyLimit
from core.targets.platform.destinations import Destinations
from core.targets.platform.rows import DESTINATION, SERIES, TIME, RequestRows
from core.targets.platform.sent_log import SentLog
from core.targets.platform.stored import StoredTimes
from core.targets.platform.timelines import Owners, has_values, time_column
from core.targets.platform.units import faults_in_units
from core.templates import as_json
from store import deliveries

_ROWS_AT_ONCE = 100_000
_BATCHES_AT_ONCE = 32
"""Made one by one, batches of 500 rows take five times as long."""
_OWNERS = "series at"
"""The kind of state that has which series each of the platform's was given."""


class Sender(Writer):
    def __init__(self, step: WriteHttpSettings, run: StepRun) -> None:
        self._step, self._run, assignment = step, run, run.assignment
        addresses = step.addresses(run.secrets.reveal)
        claims = [
            Claim(node.id, node.step.template)
            for node in assignment.nodes
            if isinstance(node.step, WriteHttpSettings) and node.step.place == step.place
        ]
        with run.state.transaction() as db:
            channel = claim_channel(db, assignment, addresses, Claim(run.node.id, step.template), claims)
            platform = step.platform or Platform(channel.name, channel.name)
            platform_id = deliveries.join_platform(
                db, assignment.pipeline_id, assignment.family_id, run.node.id, *platform
            )
            spans = deliveries.sent_spans(db, platform_id, channel.name)
        self._client, self._log = client_for(step, run), SentLog(run, platform_id, channel.name)
        self._chooser = Chooser(step, run, self._log, channel, spans)
        self._limit = DailyLimit(step.daily_limit, step.url, run) if step.daily_limit else None
        self._poster = Poster(step, run, self._client, self._log, self._limit)
        self._destinations = step.destination and Destinations(
            step.destination, step.headers, bool(step.idempotent), self._client, run, platform_id
        )
        self._stored = step.stored and StoredTimes(step.stored, step.headers, self._client, run)
        self._owners, self._template = Owners(run.state[_OWNERS], step.place + step.template), step.template
        self._between = "," if step.sends_json else "\n"

    def write(self, table: Table) -> Counts:
        unsettled: list[str] = []
        if self._step.by_series:
            table = table.take(pc.sort_indices(table.column(time_column(RequestRows(table, {})))))
        with self._log.turn():
            counts = self._repeat_in_flight()
            for start in range(0, len(table), _ROWS_AT_ONCE):
                counts += self._write(self._sendable(table.slice(start, _ROWS_AT_ONCE), unsettled))
        if self._destinations and unsettled:
            raise self._destinations.unsettled(list(dict.fromkeys(unsettled)))
        if self._limit:
            self._limit.require_room()
        return counts

    def finish(self) -> Counts:
        counts = Counts()
        if self._log.in_flight():
            with self._log.turn():
                counts = self._repeat_in_flight()
        self._chooser.finish()
        self._client.close()
        return counts

    def abort(self) -> None:
        self._client.close()

    def _sendable(self, table: Table, unsettled: list[str]) -> RequestRows:
        """Without the rows that the body cannot hold, and those of the series that it adds to `unsettled`."""
        columns = self._destinations.columns(table) if self._destinations else table.shape.series
        if self._step.own_names is not None:
            sent = [*self._step.shared_names, *self._step.own_names, *columns]
            faults = faults_in_units(table, sent, columns, self._step.key, self._run.state[Kind.TYPES])
            table = self._run.rejects.sift(table, faults)
        coded = series_names(table, columns).combine_chunks().dictionary_encode()
        names = coded.dictionary.to_pylist()
        extras = {SERIES: Cells(names, coded.indices)} if columns else {}

        def first_row(name: str) -> dict[str, Any]:
            row = table.slice(pc.index(coded.indices, names.index(name)).as_py(), 1).records()[0]
            return dict(as_json(row)) | dict.fromkeys(extras, name)

        if self._destinations:
            ids = self._destinations.establish(names, first_row)
            unsettled += [name for name, found in zip(names, ids, strict=True) if found is None]
            extras[DESTINATION] = Cells(ids, coded.indices)
        used = [*self._step.shared_names, *(self._step.own_names or ())]
        if TIME in used and table.shape.time and not match_column(TIME, table.columns):
            extras[TIME] = Cells.of(table.column(table.shape.time))
        rows = RequestRows(table, extras)
        for name in used:
            if not rows.has(name):
                hint = suggest(name, rows.names)
                if self._step.preset:
                    hint = (
                        f'Give its value or its column, as in `with: {{{name}: "{{{{ COLUMN }}}}"}}`. {hint}'
                    )
                raise PipedeckError(f"{{{{ {name} }}}} names nothing that this step has.", hint.strip())
        if rows.destination:
            rows = rows.filter(rows.destination.json.is_valid())
        if self._step.by_series:
            is_whole = has_values(rows, self._step.own_names or [])
            is_due = self._chooser.or_sent_before(rows, is_whole)
            self._run.log.count("readings with no value", is_due.false_count)
            rows = rows.filter(is_due)
        if self._step.text is not None:
            faults = faults_in_text(self._step.text, rows)
            self._run.rejects.sift(rows.table, faults)
            rows = rows.filter(faults.is_null())
        return rows

    def _write(self, rows: RequestRows) -> Counts:
        if not rows.size:
            return Counts()
        shared = {name: rows.field(name) for name in self._step.request_names}
        if rows.destination:
            shared[DESTINATION] = rows.destination
        if self._step.by_series:
            self._owners.claim(rows, tuple(self._step.key) or rows.table.shape.key, shared)
        items = self._items(rows)
        contents = [*(cells.json for cells in shared.values()), items]
        choice = self._chooser.choose(rows, contents, self.attempt, self.orphans)
        due, done = choice.is_due.true_count, 0
        counts, refused = Counts(unchanged=rows.size - due), dict[int, str]()
        batches_of = partial(self._batches, choice, shared, items)
        groups = grouped(pc.indices_nonzero(choice.is_due), shared, self._step.batch or 1)
        times = rows.times(time_column(rows)) if self._step.by_series else pa.nulls(0)
        if self._limit:
            groups = self._limit.past_first(groups, times)
        for chosen, batch in batches_of(groups):
            self._run.check_stop()
            self._run.log.progress("sending", done, due)
            done += len(chosen)
            if self._stored:
                is_there = self._stored.among(times.take(chosen), _values_at(shared, chosen))
                if is_there.true_count:
                    [(_, present)] = batches_of([chosen.filter(is_there)])
                    self._note_as_sent(present)
                    counts += Counts(unchanged=is_there.true_count)
                chosen = chosen.filter(pc.invert(is_there))
            counted: dict[str, int] = {}
            if self._limit and len(chosen):
                address, is_new = (
                    self._limit.address(_values_at(shared, chosen)),
                    pc.invert(choice.is_changed),
                )
                is_surplus = self._limit.surplus(address, times.take(chosen), is_new.take(chosen))
                refused |= dict.fromkeys(chosen.filter(is_surplus).to_pylist(), self._limit.surplus_reason)
                chosen = chosen.filter(pc.invert(is_surplus))
                chosen = chosen[: self._limit.fitting(address, times.take(chosen))]
                counted = self._limit.count(address, times.take(chosen), is_new.take(chosen))
            if not len(chosen):
                continue
            if len(chosen) < batch.size:
                [(_, batch)] = batches_of([chosen])
            try:
                self._poster.post(batch)
                counts += _counts_of(batch)
            except RowsRefused as refusal:
                if self._limit and len(refusal.places) == batch.size:
                    self._limit.take_back(counted)
                if refusal.is_fatal:
                    raise
                lost = chosen.take(refusal.places)
                refused |= dict.fromkeys(lost.to_pylist(), refusal.message)
                changed = batch.changed - choice.is_changed.take(lost).true_count
                counts += Counts(new=batch.size - len(lost) - changed, changed=changed)
        self._run.rejects.add(rows.table.take(list(refused)), list(refused.values()))
        return counts

    def _items(self, rows: RequestRows) -> pa.Array:
        """Each row's part of a body."""
        step = self._step
        if step.text is not None:
            return text_items(step.text, rows)
        if step.json_body is not None:
            return json_items(step.json_body, rows)
        return whole_items(rows) if step.sends_json else joined([], rows.size)

    def _batches(
        self, choice: RowsToSend, shared: dict[str, Cells], items: pa.Array, groups: Iterable[pa.Array]
    ) -> Iterator[tuple[pa.Array, Batch]]:
        """Each group of rows with its request."""
        waiting, has_changes = iter(groups), choice.is_changed.true_count > 0
        while some := list(islice(waiting, _BATCHES_AT_ONCE)):
            bodies = concatenated(items, some, self._between)
            logged = [b""] * len(some) if choice.entries is None else concatenated(choice.entries, some, b"")
            for chosen, body, entries in zip(some, bodies, logged, strict=True):
                changed = choice.is_changed.take(chosen).true_count if has_changes else 0
                values = _values_at(shared, chosen)
                yield (
                    chosen,
                    Batch(self._template, values, body, len(chosen), changed, choice.scheme, entries),
                )

    def _note_as_sent(self, batch: Batch) -> None:
        self._log.begin(None)  # This saves the last confirmation, whose place the next one takes.
        self._log.confirm(batch)

    def _repeat_in_flight(self) -> Counts:
        if (stored := self._log.in_flight()) is None:
            return Counts()
        if self._stored:
            self._log.begin(None)
            return Counts()  # Its rows come again, and the platform is then asked which it has.
        batch = self._released_batch(stored) if "layout" in stored else Batch.load(stored)
        if (
            batch is None
            or batch.template != self._step.template
            or not batch.shared.keys() >= set(self._step.request_names)
        ):
            self._log.begin(None)
            self._run.log.warn(
                "a request that may not have arrived is not repeated, for the step has changed"
            )
            return Counts()
        self._run.log.info("sending again a request that an earlier run may not have delivered")
        try:
            self._poster.post_again(batch)
        except RowsRefused:
            return Counts()  # The target's place has not passed these rows, so they come again.
        return _counts_of(batch)

    def _released_batch(self, stored: dict[str, Any]) -> Batch | None:
        """Version 0.1 stored each row's values, in place of the body."""
        step, shared, records = self._step, stored["shared"], stored["rows"]
        own = step.own_names and sorted(step.own_names)
        if stored["layout"] != digest([sorted(step.shared_names), own, (step.batch or 1) > 1], 2):
            return None
        places = pa.arange(0, len(records))
        fields = {name: Cells([record[name] for record in records], places) for name in records[0]}
        if step.own_names is None:
            body = ",".join(map(compact_json, records))
        else:
            items = self._items(RequestRows(Table(pa.table({}), places), fields))
            [body] = concatenated(items, [places], self._between)
        entries, key = released.entries_of(stored), stored["idempotency_key"]
        return Batch(
            step.template,
            shared | records[0],
            body,
            len(records),
            stored["changed"],
            released.SCHEME,
            entries,
            key,
        )


def _values_at(shared: dict[str, Cells], chosen: pa.Array) -> dict[str, Any]:
    return {name: cells.at(chosen[0].as_py()) for name, cells in shared.items()}


def _counts_of(batch: Batch) -> Counts:
    return Counts(new=batch.size - batch.changed, changed=batch.changed)
