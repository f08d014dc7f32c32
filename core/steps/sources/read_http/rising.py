"""Asks an API for the rows that follow a value of its `cursor` column."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros
from core.connections.http.continuations import require_end
from core.engine.context import StepRun
from core.engine.running.handover import DELIVERED
from core.engine.state import Kind
from core.progress.cursor import Cursor, Rising, RisingRows
from core.progress.polling import Pieces
from core.steps.sources.read_http.pages import Page
from core.steps.sources.read_http.settings import ReadHttpSettings
from core.tables.table import Table, match_column
from core.templates import as_json

_IDS_TAKEN_OVER = 100
"""Rows behind a cursor of version 0.1.0 that are read again, to be known if their ids are ever used again."""


class RisingField(Rising):
    def __init__(
        self,
        step: ReadHttpSettings,
        run: StepRun,
        tables_after: Callable[[Any], Iterator[tuple[Table, list[Page]]]],
    ) -> None:
        assert step.cursor
        self._step, self._column, self._run, self._tables_after = step, step.cursor, run, tables_after
        self.device_columns = step.item_names
        self._delivered_up_to: Any = None
        self._gaps: list[tuple[Any, ...]] = []

    def read(self, device: str, patience: int) -> Pieces:
        """Version 0.1.0 kept a bare value, and the gaps below it in which a row might yet appear."""
        cursor, entries = (
            Cursor(self, self._column, device, self._run, patience),
            self._run.state[Kind.CURSOR],
        )
        if not cursor.trail and (value := cursor.trail.floor) is not None:
            self._delivered_up_to = value
            self._gaps = list(map(tuple, entries.get(f"gaps in {cursor.key}", ())))
            if type(value) is int and not cursor.trail.is_time and patience:
                first = self._step.cursor_start if type(self._step.cursor_start) is int else 0
                value = min(value, max(value - _IDS_TAKEN_OVER, first))
            cursor.take_over(min([value, *(low for low, *_ in self._gaps)]))
        yield from cursor.read()
        entries.pop(f"gaps in {cursor.key}", None)

    def ask(self, after: Any) -> Iterator[RisingRows]:
        for table, pages in self._tables_after(after):
            if not any(page.raw.data.num_rows for page in pages):
                yield RisingRows(table, pa.chunked_array([], pa.null()))
                continue
            column = table.column(self._column)
            # The next request gives what follows this page, but none would give what lies behind it.
            if not self._step.paging and _falls(column.drop_null()):
                require_end(pages[-1].answer, None)
            if self._delivered_up_to is not None:
                table = table.with_column(
                    DELIVERED, pa.array(map(self._was_delivered, column.to_pylist()), pa.bool_())
                )
            yield RisingRows(table, self._values(column, pages))

    def _values(self, values: pa.ChunkedArray, pages: list[Page]) -> pa.ChunkedArray:
        """The cursor passes rejects too where it can, or a page of them would stop it for good."""
        if pa.types.is_timestamp(values.type):
            return values.filter(pc.less_equal(values, self._run.now()))
        raw = pages[0].raw.data
        spelt = match_column(self._column, raw.column_names)
        if spelt and pa.types.is_integer(raw[spelt].type):
            return pa.chunked_array([chunk for page in pages for chunk in page.raw.data[spelt].chunks])
        return values

    def _was_delivered(self, value: Any) -> bool:
        value = micros(value) if isinstance(value, datetime) else as_json(value)
        if type(self._delivered_up_to) is int and str(value).isdecimal():
            value = int(value)  # The cursor has the number that the API gave, whatever the column's type.
        if value is None or isinstance(value, str) != isinstance(self._delivered_up_to, str):
            return False
        at = bisect_left(self._gaps, (value,))
        return bool(value <= self._delivered_up_to and not (at and value < self._gaps[at - 1][1]))


def _falls(values: pa.ChunkedArray) -> bool:
    return len(values) > 1 and bool(values[0].as_py() > values[-1].as_py())
