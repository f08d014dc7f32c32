"""How far a source that is asked by a rising column has been read.

A row can appear after one with a higher value, as when two writes commit out of order. It then lies in a gap
between two values that were read, so the latest gaps are remembered for a while, and are asked for again.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros, moment
from core.engine.context import StepRun
from core.engine.state import Kind
from core.formats.raw import Values
from core.steps.sources.read_http.pages import Page
from core.tables.table import Table, match_column
from core.templates import as_json

_MOST_GAPS = 1_000


class Gap(NamedTuple):
    """Between two values, which are numbers, text, or times in microseconds."""

    low: Any
    high: Any
    until: int
    """The first run from this time on is the last to ask for it."""

    @property
    def has_room(self) -> bool:
        return self.low != self.high and not (
            type(self.low) is type(self.high) is int and self.high - self.low == 1
        )


class Cursor:
    """The highest value of a rising column. It is saved only once the last page has been read."""

    def __init__(self, column: str, feed: str, run: StepRun, patience: int) -> None:
        """`patience` is how late a row may be, in microseconds."""
        self._column, self._run, self._key = column, run, f"{column} of {feed}" if feed else column
        self._entries, self._began, self._patience = run.state[Kind.CURSOR], micros(run.now()), patience
        stored = self._entries.get(self._key)
        self.value: Any = moment(stored["time"]) if isinstance(stored, dict) else stored
        self._start = stored["time"] if isinstance(stored, dict) else stored
        gaps = map(Gap._make, self._entries.get(f"gaps in {self._key}", ()))
        self._gaps = [gap for gap in gaps if patience and self._start is not None and gap.high <= self._start]
        self._latest: list[Any] = [] if self._start is None else [self._start]
        self._filled: set[Any] = set()

    def late_pages(
        self, ask: Callable[[Any], Iterator[Page]], look: Callable[[Page], Table]
    ) -> Iterator[Page]:
        """The rows that now lie in a gap. `ask` gives the pages that follow a value."""
        after = self._gaps[0].low if self._gaps else None
        while after is not None:
            reached = after
            for page in ask(moment(after) if isinstance(self.value, datetime) else after):
                values = self._by_line(page, look)
                if late := [
                    line for line, value in values.items() if value > after and self._is_in_gap(value)
                ]:
                    wanted = pc.is_in(page.raw.lines, pa.array(late, page.raw.lines.type))
                    rows = replace(
                        page.raw, data=page.raw.data.filter(wanted), lines=page.raw.lines.filter(wanted)
                    )
                    yield page._replace(raw=rows)
                numbers = list(values.values())
                reached = max([reached, *numbers])
                if numbers and numbers[0] < numbers[-1] >= self._gaps[-1].high:
                    break  # The pages rise, and have passed the last gap.
            ahead = (max(gap.low, reached) for gap in self._gaps if gap.high > reached)
            after = next(ahead, None) if reached > after else None

    def _by_line(self, page: Page, look: Callable[[Page], Table]) -> dict[int, Any]:
        table = look(page) if page.raw.data.num_rows else None
        if table is None or (numbers := self._ordered(values := self._values(table, [page]))) is None:
            return {}
        lines = page.raw.lines if len(values) == len(page.raw.lines) else table.origins
        pairs = zip(lines.to_pylist(), numbers.to_pylist(), strict=True)
        return {line: value for line, value in pairs if value is not None}

    def _is_in_gap(self, value: Any) -> bool:
        at = bisect_left(self._gaps, (value,))
        return at > 0 and value < self._gaps[at - 1].high

    def falls(self, table: Table) -> bool:
        """Whether the newest of these rows come first."""
        values = table.column(self._column).drop_null() if len(table) else []
        return len(values) > 1 and _is_above(values[0].as_py(), values[-1].as_py())

    def note(self, table: Table, pages: list[Page]) -> None:
        if not any(page.raw.data.num_rows for page in pages):
            return
        values = self._values(table, pages)
        if pa.types.is_timestamp(values.type):
            values = values.filter(pc.less_equal(values, self._run.now()))
        if (highest := pc.max(values).as_py()) is not None:
            self.value = highest if _is_above(highest, self.value) else self.value
        if (numbers := self._ordered(values)) is not None:
            distinct = pc.unique(numbers).drop_null().sort()
            self._latest = sorted({*self._latest, *distinct[-_MOST_GAPS:].to_pylist()})[-_MOST_GAPS:]
            if self._gaps:
                self._filled.update(distinct.filter(pc.less(distinct, self._gaps[-1].high)).to_pylist())

    def _values(self, table: Table, pages: list[Page]) -> Values:
        """The cursor passes rejects too where it can, or a page of them would stop it for good."""
        values, raw = table.column(self._column), pages[0].raw.data
        spelt = match_column(self._column, raw.column_names)
        if spelt and pa.types.is_integer(raw[spelt].type) and not pa.types.is_timestamp(values.type):
            return pa.chunked_array([chunk for page in pages for chunk in page.raw.data[spelt].chunks])
        return values

    def save(self) -> None:
        if self.value is None:
            return
        is_time = isinstance(self.value, datetime)
        self._entries[self._key] = {"time": micros(self.value)} if is_time else as_json(self.value)
        if gaps := [list(gap) for gap in self._open_gaps() if gap.has_room and gap.until > self._began]:
            self._entries[f"gaps in {self._key}"] = gaps[-_MOST_GAPS:]
        else:
            self._entries.pop(f"gaps in {self._key}", None)

    def _open_gaps(self) -> Iterator[Gap]:
        filled = sorted(self._filled)
        for low, high, until in self._gaps:
            inside = filled[bisect_left(filled, low) : bisect_left(filled, high)]
            yield from (Gap(*ends, until) for ends in pairwise([low, *inside, high]))
        new = [value for value in self._latest if self._start is None or value >= self._start]
        yield from (Gap(*ends, self._began + self._patience) for ends in pairwise(new))

    def _ordered(self, values: Values) -> Values | None:
        """The values as gaps hold them. None if they do not compare with those read before."""
        if pa.types.is_timestamp(values.type):
            values = values.cast(pa.timestamp("us", "UTC")).cast(pa.int64())
        is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        if not (is_number or pa.types.is_string(values.type)):
            return None
        return None if self._latest and isinstance(self._latest[0], str) == is_number else values


def _is_above(value: Any, former: Any) -> bool:
    try:
        return bool(value > former)
    except TypeError:  # There is none yet, or the column has another type now.
        return True
