"""Reads on from the last value of a rising column. The rows at that value are read again."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.state import Kind
from core.steps.sources.read_sql.late_rows import LateRows, storable
from core.steps.sources.read_sql.released import take_known
from core.steps.sources.read_sql.selection import ISO_DAY, Selection
from core.tables.spelling import as_text, is_moment
from core.words import counted

MOST_TIES_REREAD = 500
VALUE = "pipedeck_cursor"


@dataclass
class Mark:
    value: Any = None
    ties: int = 0
    """How many rows have this value."""


class Cursor:
    def __init__(self, selection: Selection, column: str, run: StepRun, local_now: datetime) -> None:
        self._selection, self._run, self._local_now = selection, run, local_now
        self._name = selection.column(column)
        self._column = selection.database.quote(self._name)
        self._entry, self._trail_entry = f"column {self._name}", f"behind {self._name}"
        self._marks = run.state[Kind.CURSOR]
        last = self._marks.get(self._entry, {})
        self._digests = Counter(last.get("digests", ()))
        self.is_delivered = False
        """Whether the targets got the rows that were given last before there was a history."""
        self._begin(Mark(last.get("value"), last.get("ties", 0)))

    def _begin(self, start: Mark) -> None:
        self._start, self._reached = start, Mark()
        stored = None if start.value is None else self._marks.get(self._trail_entry)
        self._trail = LateRows(
            self._selection, self._name, stored, start.value, int(self._local_now.timestamp())
        )

    def read(self) -> Iterator[pa.Table]:
        if self._start.value is not None:
            yield from self._look_back()
        for rows in self._selection.rows(self._condition(), {VALUE: self._start.value}, [self._name]):
            new = rows
            if +self._digests:
                known = take_known(rows, self._digests)
                self.is_delivered = True
                yield rows.filter(known)
                new, self.is_delivered = rows.filter(pc.invert(known)), False
            self._advance(rows)
            yield new

    def _look_back(self) -> Iterator[pa.Table]:
        if self._trail.has_restarted(self._start.value):
            self._run.log.info(f"the last values of {self._name} are gone, so reading from the start")
            del self._marks[self._entry]
            self._begin(Mark())
            return
        for rows in self._trail.missed(self._start.value):
            self._run.log.info(f"reading {counted(rows.num_rows, 'row')} from behind the last {self._name}")
            yield rows
        self._marks[self._trail_entry] = self._trail.packed()

    def _condition(self) -> str:
        start, column = self._start, self._column
        if start.value is None:
            return ""
        # Too many rows to read in each poll are taken for the same ones as long as their number is.
        if (
            start.ties > MOST_TIES_REREAD
            and self._selection.count(f"{column} = {VALUE}", {VALUE: start.value}) == start.ties
        ):
            self._reached = start
            return f"{column} > {VALUE} OR {column} IS NULL"
        return f"{column} >= {VALUE} OR {column} IS NULL"

    def _advance(self, rows: pa.Table) -> None:
        if missing := rows[self._name].null_count:
            self._run.log.warn(f"{missing:,} rows have no {self._name}, so every run reads them again")
        past = self._past(rows[self._name].drop_null())
        if not len(past):
            return
        distinct, sizes = pc.value_counts(past).flatten()
        values, counts, before = storable(distinct), sizes.to_pylist(), self._reached
        if values[0] == before.value:
            counts[0] += before.ties
        elif before.ties:
            values, counts = [before.value, *values], [before.ties, *counts]
        self._trail.add(values[:-1], counts[:-1])
        self._reached = mark = Mark(values[-1], counts[-1])
        self._marks[self._entry], self._marks[self._trail_entry] = asdict(mark), self._trail.packed()

    def _past(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """A time in the future would hide every row until then."""
        if not (is_moment(values.type) or pa.types.is_string(values.type)):
            return values
        utc_now = self._local_now.astimezone(UTC)
        zoned = getattr(values.type, "tz", None)
        latest = utc_now.isoformat() if zoned else max(utc_now.isoformat(), self._local_now.isoformat())
        text = pc.replace_substring(as_text(values), " ", "T")
        ahead = pc.greater(pc.utf8_slice_codeunits(text, 0, 19), latest[:19])
        return values.filter(pc.invert(pc.and_(ahead, pc.match_substring_regex(text, ISO_DAY))))
