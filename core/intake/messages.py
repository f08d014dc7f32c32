"""Turns pushed messages into typed rows. A message that gives none is a reject, and holds up no other."""

import io
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

import pyarrow as pa

from core.clock import SECOND, moment
from core.engine.context import StepRun
from core.engine.state import Kind
from core.errors import PipedeckError, suggest
from core.formats.documents.json_documents import json_records, parse_json
from core.formats.documents.records import Record, table_of
from core.formats.raw import BadLine, RawRows
from core.formats.reader import open_document
from core.formats.settings import Format, ReaderSettings
from core.history.provenance import ReadKind, RecordFacts, header_of, new_answer
from core.intake.timing import bare
from core.intake.typed_source import Intake, TypedSource
from core.progress.inbox import Arrival, PushedMessage
from core.tables.schemas import stacked
from core.tables.table import Table, match_column

RECEIVED_AT = "received_at"
_OWN = "message_"
_RECEIPTS = "receipts"
_RECEIPTS_KEPT = 3_000
_RECEIPT_AGE = 120 * SECOND
"""A broker repeats only what it sent just before the link broke."""
_LONE_VALUE = re.compile(r"[^\x00-\x1f{\[<][^\x00-\x1f]{0,199}")
_LONGEST_REJECT = 2**20
_BATCH_MESSAGES = 50_000
_BATCH_BYTES = 8 * 2**20

_Parsed = tuple[int, PushedMessage, list[Record]]
"""A message with its number and its records."""


class MessageSource(ReaderSettings, TypedSource):
    @property
    def place(self) -> str:
        """Where its rows come from, as an origin shows it."""
        return "inbox"

    def labels(self, topic: str) -> dict[str, str | None]:
        """The columns that a message gets from its topic."""
        return {}

    def intake(self, run: StepRun) -> Intake:
        return Intake(self, run)

    def retry(self, rejects: Table, run: StepRun) -> Iterator[Table]:
        return self.intake(run).retry(rejects)


class MessageReader:
    """For one step in one run."""

    def __init__(self, settings: MessageSource, intake: Intake, run: StepRun) -> None:
        self._settings, self._intake, self._run, self._place = settings, intake, run, settings.place
        self._labels = cache(settings.labels)
        self._needed = settings.time or settings.key
        # With a time of its own, a message that comes twice must give the same row twice.
        self._stamps = not self._needed or bool(match_column(RECEIVED_AT, [*settings.time, *settings.key]))
        self._is_json = settings.format in (None, Format.JSON) and not settings.encoding
        self._receipts: dict[int, int] = dict(run.state[Kind.CURSOR].get(_RECEIPTS, []))
        """When each of the latest stamped messages arrived, by its digest."""
        self._headers: list[int] = []
        """By message. One with other fields adds to a reading, and does not correct it."""

    def tables(self, messages: Iterable[PushedMessage], start: int) -> Iterator[tuple[Table, int]]:
        """Of the messages after the first `start`. Each table comes with the number of the last one that it covers."""
        self._headers = [0] * (start + 1)
        answer = replace(new_answer(RecordFacts()), reading=ReadKind.MESSAGES, headers=self._headers)
        self._run.provenance.describe(self._place, answer)
        for parts, number in self._groups(islice(enumerate(messages, 1), start, None)):
            if tables := [table for rows in parts for table in self._typed(rows)]:
                self._save_receipts()
                yield stacked(tables), number

    def _groups(
        self, messages: Iterable[tuple[int, PushedMessage]]
    ) -> Iterator[tuple[Iterable[RawRows], int]]:
        """Neighbours that are JSON share a table. Any other message is a document with a header of its own."""
        parsed: list[_Parsed] = []
        size = 0
        for number, message in messages:
            document = None
            self._headers.append(0)
            try:
                if message.arrival == Arrival.LOST_SESSION:
                    self._report_lost_session(message)
                elif (records := self._records(message)) is None:
                    document = self._document(number, message)
                    self._headers[number] = header_of(document[0].data.column_names if document else ())
                else:
                    records = self._labelled(records, message)
                    parsed.append((number, message, records))
                    self._headers[number] = header_of(set().union(*records))
            except PipedeckError as error:
                self._reject(number, message, error)
            size += len(message.payload)
            if parsed and (document or len(parsed) >= _BATCH_MESSAGES or size >= _BATCH_BYTES):
                yield self._joined(parsed), parsed[-1][0]
                parsed, size = [], 0
            if document:
                yield document, number
        if parsed:
            yield self._joined(parsed), parsed[-1][0]

    def _report_lost_session(self, notice: PushedMessage) -> None:
        when = moment(notice.at).astimezone(self._run.zone)
        self._run.problems.report(
            "lost session",
            f"the broker had lost the session at {when:%Y-%m-%d %H:%M}, so messages from before may be missing",
            "Look for gaps with `pipedeck gaps NAME`, and turn on the broker's persistence; then dismiss this.",
        )

    def _save_receipts(self) -> None:
        if latest := sorted(self._receipts.items(), key=lambda receipt: receipt[1])[-_RECEIPTS_KEPT:]:
            self._receipts = {digest: at for digest, at in latest if at >= latest[-1][1] - _RECEIPT_AGE}
            self._run.state[Kind.CURSOR][_RECEIPTS] = list(map(list, self._receipts.items()))

    def _records(self, message: PushedMessage) -> list[Any] | None:
        """None if it is neither JSON nor a lone value."""
        if not self._is_json:
            return None
        try:
            text = message.payload.decode().strip()
        except UnicodeDecodeError:
            return None
        try:
            value = parse_json(text)
        except PipedeckError:
            if not (self._stamps and _LONE_VALUE.fullmatch(text)):
                return None
            value = text
        if not isinstance(value, dict | list):
            if not self._stamps:
                raise PipedeckError(f"a lone value has no {self._needed[0]}; set `time: {RECEIVED_AT}`")
            return [{"value": value}]
        if isinstance(value, dict) and not self._settings.records and self._is_one_record(value):
            return [value]
        return json_records(value, self._settings)[0]

    def _is_one_record(self, fields: Record) -> bool:
        """A list beside a reading's time, such as its gateways, is not the readings."""
        if self._needed and self._needed[0] in fields:
            return not isinstance(fields[self._needed[0]], list)
        return list not in map(type, fields.values())

    def _labelled(self, records: list[Any], message: PushedMessage) -> list[Record]:
        labels: dict[str, Any] = self._labels(message.topic)
        objects = [record if isinstance(record, dict) else {"value": record} for record in records]
        if self._stamps and not all(RECEIVED_AT in record for record in objects):
            if not self._is_new(message):
                return []
            stamp = {RECEIVED_AT: _stamp(message)}
            objects = [stamp | record for record in objects]
        return [_with_labels(record, labels) for record in objects] if labels else objects

    def _is_new(self, message: PushedMessage) -> bool:
        """A new time of arrival would make a second reading of an old message."""
        if message.arrival == Arrival.RETAINED:
            return False
        if not message.number:
            return True
        digest = message.number << 32 | zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))
        if message.arrival == Arrival.REPEATED and self._receipts.get(digest, message.at) != message.at:
            return False
        self._receipts[digest] = message.at
        return True

    def _document(self, number: int, message: PushedMessage) -> list[RawRows]:
        stream, zone = io.BytesIO(message.payload), self._run.zone.key
        with open_document(stream, "the message", self._settings, zone=zone) as document:
            batches = list(document.read())
        if not any(rows.data.num_rows or rows.bad_lines or rows.data.num_columns > 1 for rows in batches):
            raise PipedeckError("the message is neither JSON nor a table with rows")
        labels = self._labels(message.topic)
        if self._stamps and not all(RECEIVED_AT in rows.data.column_names for rows in batches):
            if not self._is_new(message):
                return []
            labels = labels | {RECEIVED_AT: _stamp(message)}
        return [_with_columns(rows, labels, number) for rows in batches]

    def _joined(self, parsed: list[_Parsed]) -> Iterator[RawRows]:
        try:
            data = table_of([record for _, _, records in parsed for record in records])
        except PipedeckError as error:  # One is too deep or too wide, or all together are.
            if len(parsed) == 1:
                self._reject(parsed[0][0], parsed[0][1], error)
            else:
                yield from self._joined(parsed[: len(parsed) // 2])
                yield from self._joined(parsed[len(parsed) // 2 :])
            return
        numbers = [number for number, _, records in parsed for _ in records]
        yield RawRows(data, pa.array(numbers, pa.int64()))

    def _typed(self, rows: RawRows) -> Iterator[Table]:
        """Failing for a column that one stray message lacks would keep the inbox from ever emptying."""
        names = self._intake.labelled(rows).column_names
        wanted = [*self._settings.time, *self._settings.series, *self._settings.key]
        lacking = [name for name in wanted if bare(name) not in map(bare, names)]
        if rows.data.num_rows and not lacking:
            yield self._intake.take(rows, self._place)
            return
        self._intake.reject_lines(rows.bad_lines, self._place)
        if rows.data.num_rows:
            table = Table(rows.data, self._run.origins.of_lines(self._place, rows.lines))
            self._run.rejects.add(table, f"the message has no {lacking[0]}. {suggest(lacking[0], names)}")

    def _reject(self, number: int, message: PushedMessage, error: PipedeckError) -> None:
        text = message.payload[:_LONGEST_REJECT].decode(errors="backslashreplace")
        reason = f"{message.topic}: {error.message}" if message.topic else error.message
        self._intake.reject_lines([BadLine(number, text, reason)], self._place)


def _stamp(message: PushedMessage) -> str:
    return moment(message.at).isoformat(timespec="microseconds")


def _with_labels(record: Record, labels: Record) -> Record:
    """The topic decides the series. A field of the message that says otherwise is kept beside it."""
    labelled = labels | record
    for name in labels.keys() & record.keys():
        if labels[name] is not None:
            labelled[name] = labels[name]
            if record[name] is not None and str(record[name]) != labels[name]:
                labelled[_OWN + name] = record[name]
    return labelled


def _with_columns(rows: RawRows, labels: dict[str, str | None], number: int) -> RawRows:
    data = rows.data
    for name, value in labels.items():
        if name in data.column_names and value is not None:
            if set(data[name].unique().to_pylist()) <= {value, None}:
                data = data.drop_columns(name)
            else:
                data = data.rename_columns({name: _OWN + name})
        if name not in data.column_names:
            data = data.append_column(name, pa.repeat(pa.scalar(value, pa.string()), data.num_rows))
    return replace(rows, data=data, lines=pa.repeat(number, data.num_rows))
