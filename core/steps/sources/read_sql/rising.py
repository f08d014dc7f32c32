"""Asks a table or a query for the rows that follow a value of its `cursor` column."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC
from functools import reduce
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, moment
from core.connections.sql.database import Database
from core.connections.sql.fitting import without_end_zeros
from core.connections.sql.selection import ISO_DAY, Selection
from core.engine.context import StepRun
from core.engine.running.feeds import shelf_of
from core.engine.running.handover import DELIVERED
from core.engine.state import Kind
from core.errors import PipedeckError
from core.history.numbers import Numbers
from core.history.provenance import ReadKind, RecordFacts, new_answer
from core.history.records import marks_of
from core.history.scope import EARLIEST, Spans, spans_of
from core.history.shelf import DamagedFile
from core.history.source_history import History, Identity
from core.progress.cursor import Cursor, Rising, RisingRows
from core.progress.polling import Pieces
from core.steps.sources.read_sql.released import ReleasedCursor
from core.tables.matching import among_rows
from core.tables.origins import LINE_BITS
from core.tables.schemas import conform, merge_schemas
from core.tables.spelling import as_text, is_moment, is_number, spell_times
from core.tables.table import Table

_AFTER = "pipedeck_after"
_IDS_AT_ONCE = 10_000
_NEAR = 30 * DAY


def asked_of(selection: Selection, cursor: str | None) -> RecordFacts:
    """A new row comes with the earlier ones that share its key, so any that its answer lacks are gone."""
    return RecordFacts(cursor or "", selection.primary_key, since=EARLIEST)


class RisingColumn(Rising):
    gives_all_in_order = True

    def __init__(
        self,
        selection: Selection,
        column: str,
        run: StepRun,
        typed: Callable[[pa.Table], Table],
        reconnect: Callable[[], Database],
    ) -> None:
        """`typed` numbers the rows from 1 on, across calls."""
        self._selection, self._run, self._typed, self._reconnect = selection, run, typed, reconnect
        self._history = History(shelf_of(run), Numbers({}), Identity())
        self.name = selection.column(column)
        self._column = selection.database.quote(self.name)
        self._asked = asked_of(selection, self.name)
        self._released = ReleasedCursor(run.state[Kind.CURSOR], self.name)
        self._place, self._reading, self._rows = "", ReadKind.ANSWER, 0

    def read(self, place: str, may_correct: bool) -> Pieces:
        cursor, released = Cursor(self, self.name, "", self._run), self._released
        self._place = place
        if cursor.trail and not may_correct:
            self._reading = ReadKind.APPENDED
        if released.value is not None:
            # If so many of the last values are gone, the column has begun again.
            if self._selection.has(f"{self._column} >= {_AFTER}", {_AFTER: released.middle}):
                cursor.take_over(released.floor)
            else:
                released.forget()
        yield from cursor.read()
        released.forget()

    def ask(self, after: Any) -> Iterator[RisingRows]:
        self._run.provenance.describe(self._place, replace(new_answer(self._asked), reading=self._reading))
        condition = "" if after is None else f"{self._column} > {_AFTER} OR {self._column} IS NULL"
        for rows in self._selection.rows(condition, {_AFTER: after}, [self.name]):
            values = rows[self.name]
            if values.null_count:
                self._run.log.warn(
                    f"{values.null_count:,} rows have no {self.name}, so every run reads them again"
                )
            table = self._typed(rows)
            if self._released.value is not None and len(table):
                was_delivered = pa.array(self._released.was_delivered(rows, _spelled(values).to_pylist()))
                lines = pc.bit_wise_and(table.origins, (1 << LINE_BITS) - 1)
                table = table.with_column(DELIVERED, was_delivered.take(pc.subtract(lines, self._rows + 1)))
            self._rows += rows.num_rows
            if rivals := list(self._rivals_of(table)):
                table = _stacked([*rivals, table])
            yield RisingRows(table, _comparable(self._past(values.drop_null())))

    def _rivals_of(self, table: Table) -> Iterator[Table]:
        """The rows of earlier polls that have a key of these under another id, and are still in the database.

        In one answer with them, the new rows clash, as in a first run. Alone, they would be corrections.
        """
        key = self._history.shape.key
        ids = (
            marks_of(table.data.schema, self._history.shape, key, self._asked).ids
            if key and len(table)
            else ()
        )
        if not (earlier := self._earlier(table, ids)):
            return
        with closing(self._reconnect()) as database:  # The first connection is in the middle of its answer.
            for rows in self._rows_like(earlier, ids, self._selection.through(database)):
                self._rows += rows.num_rows
                if rows.num_rows:
                    found = self._typed(rows)
                    yield found.filter(among_rows(found.data, earlier))

    def _earlier(self, table: Table, ids: Sequence[str]) -> pa.Table | None:
        """The keys and ids of the kept rows that have a key of these rows, but none of their ids."""
        history, key = self._history, list(self._history.shape.key)
        if not ids or DELIVERED in table.columns or self._run.assignment.dry:
            return None
        if not {*key, *ids} <= set(table.columns) & set(history.columns.names):
            return None
        try:
            kept = history.rows.find(table.data.select(key)).select([*key, *ids]).drop_null()
        except DamagedFile:  # A run fails on it by itself, and a reread replaces it.
            return None
        return kept.filter(pc.invert(among_rows(kept, table.data.select(kept.column_names))))

    def _rows_like(self, earlier: pa.Table, ids: Sequence[str], selection: Selection) -> Iterator[pa.Table]:
        """At least these rows. Only whole numbers are sure to be spelled in the database as in the history."""
        time, is_unique = self._history.shape.time, ids in ((self.name,), selection.primary_key)
        if is_unique and len(ids) == 1 and pa.types.is_integer(earlier[ids[0]].type):
            column, numbers = selection.database.quote(ids[0]), pc.unique(earlier[ids[0]]).to_pylist()
            for start in range(0, len(numbers), _IDS_AT_ONCE):
                listed = ", ".join(map(str, numbers[start : start + _IDS_AT_ONCE]))
                yield from selection.rows(f"{column} IN ({listed})")
        elif time and time in earlier.column_names:
            # Each request is for whole days, so those that are near each other are asked for together.
            near = Spans(time, ((first, last + _NEAR) for first, last in spans_of(earlier[time])))
            for first, last in near.spans:
                yield from selection.around([time], moment(first), moment(last - _NEAR))

    def count(self, after: Any, lasts: Sequence[Any]) -> list[int]:
        column, bounds = self._column, {f"pipedeck_{number:03}": last for number, last in enumerate(lasts)}
        among = f"{column} <= {max(bounds)}" + ("" if after is None else f" AND {column} > {_AFTER}")
        sums = self._selection.counts(
            [f"{column} <= {name}" for name in bounds], among, bounds | {_AFTER: after}
        )
        return [total - before for before, total in pairwise([0, *sums])]

    def _past(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """A time in the future would hide every row until then."""
        if not (is_moment(values.type) or pa.types.is_string(values.type)):
            return values
        utc_now, local_now = (self._run.now().astimezone(zone) for zone in (UTC, self._run.zone))
        zoned = getattr(values.type, "tz", None)
        latest = utc_now.isoformat() if zoned else max(utc_now.isoformat(), local_now.isoformat())
        text = pc.replace_substring(as_text(values), " ", "T")
        ahead = pc.greater(pc.utf8_slice_codeunits(text, 0, 19), latest[:19])
        return values.filter(pc.invert(pc.and_(ahead, pc.match_substring_regex(text, ISO_DAY))))


def _stacked(tables: list[Table]) -> Table:
    schema = reduce(merge_schemas, (table.data.schema for table in tables))
    return Table.concat([replace(table, data=conform(table.data, schema)) for table in tables])


def _comparable(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """As numbers or text that sort as the values do. Rounding down makes a poll start earlier, which is safe."""
    if not pa.types.is_decimal(values.type):
        return _spelled(values)
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        numbers = values.cast(pa.string()).cast(pa.float64())
        return pc.subtract(numbers, pc.multiply(pc.abs(numbers), 2**-51))


def _spelled(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """As JSON can hold them. A server reads a time or an exact decimal back from its text."""
    kind = values.type
    if pa.types.is_timestamp(kind):
        return spell_times(values, separator=" ", zone="")
    if is_moment(kind) or pa.types.is_decimal(kind):
        return without_end_zeros(values.cast(pa.string()))
    if len(values) > values.null_count and not (is_number(kind) or pa.types.is_string(kind)):
        raise PipedeckError("The `cursor` column holds no numbers, times or text.", "Name another column.")
    return values
