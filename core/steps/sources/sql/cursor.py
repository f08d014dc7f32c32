"""Reads on from the last value of a rising column, and passes no row at that value on twice.

A row can be committed after one with a higher value. So earlier marks are kept, and if more rows now lie between
one of them and the last than were read, reading goes on from that one.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from core.databases.values import as_text, is_number
from core.engine.context import StepRun
from core.engine.state import Kind
from core.steps.sources.sql.selection import ISO_DAY, Selection

MOST_DIGESTS = 500
VALUE, EARLIER = "pipedeck_cursor", "pipedeck_earlier"
LONGEST_COMMIT_SECONDS = 3_600


@dataclass
class Mark:
    value: Any = None
    ties: int = 0
    """How many rows have this value."""
    digests: list[str] = field(default_factory=list)
    """Of those rows, if they are few."""
    below: int = 0
    """How many rows with a lower value were read."""


class Cursor:
    def __init__(self, selection: Selection, column: str, run: StepRun, local_now: datetime) -> None:
        self._selection, self._run, self._local_now = selection, run, local_now
        self._name = selection.column(column)
        self._entry = f"column {self._name}"
        self._marks = run.state(Kind.CURSOR)
        self._column = selection.database.quote(self._name)
        self._start, self._reached = self._opening(Mark(**self._marks.get(self._entry, {}))), Mark()
        self._passed = self._start.below

    def _opening(self, last: Mark) -> Mark:
        entry, now = f"before {self._name}", self._local_now.timestamp()
        earlier = self._marks.get(entry, [])
        if earlier and self._has_missed(oldest := Mark(**earlier[0][1]), last):
            self._run.log(f"rows were committed behind the last {self._name}, so reading from further back")
            earlier, last = [], oldest
        if not earlier or now - earlier[-1][0] >= LONGEST_COMMIT_SECONDS:
            self._marks[entry] = [*earlier[-1:], [now, asdict(last)]]
        return last

    def _has_missed(self, earlier: Mark, last: Mark) -> bool:
        if earlier.value == last.value:
            return False
        between = f"{self._column} < {VALUE}" + f" AND {self._column} >= {EARLIER}" * (
            earlier.value is not None
        )
        return (
            self._selection.count(between, {VALUE: last.value, EARLIER: earlier.value})
            > last.below - earlier.below
        )

    def read(self) -> Iterator[pa.Table]:
        for rows in self._selection.rows(self._condition(), {VALUE: self._start.value}, [self._name]):
            self._advance(rows)
            yield self._without_delivered(rows)

    def _condition(self) -> str:
        start, column = self._start, self._column
        if start.value is None:
            return ""
        # Too many rows to remember singly are taken for the same ones as long as their number is.
        settled = not start.digests and self._selection.count(f"{column} = {VALUE}", {VALUE: start.value})
        if settled == start.ties:
            self._passed += start.ties
        return f"{column} {'>' if settled == start.ties else '>='} {VALUE} OR {column} IS NULL"

    def _without_delivered(self, rows: pa.Table) -> pa.Table:
        values = rows[self._name].drop_null()
        if not (self._start.digests and len(values) and _storable(values[0]) == self._start.value):
            return rows
        tied = pc.equal(rows[self._name], values[0]).fill_null(False).combine_chunks()
        delivered = set(self._start.digests)
        known = pa.array([digest in delivered for digest in _digests(rows.filter(tied))])
        self._run.count("already_known", known.true_count)
        return rows.filter(pc.invert(pc.replace_with_mask(tied, tied, known)))

    def _advance(self, rows: pa.Table) -> None:
        if missing := rows[self._name].null_count:
            self._run.warn(f"{missing:,} rows have no {self._name}, so every run reads them again")
        values = self._past(rows[self._name].drop_null())
        if not len(values):
            return
        if (last := _storable(values[-1])) != self._reached.value:
            self._reached = Mark(last)
        tied, mark = rows.filter(pc.equal(rows[self._name], values[-1])), self._reached
        self._passed += len(values)
        mark.ties += tied.num_rows
        mark.below = self._passed - mark.ties
        mark.digests = sorted(mark.digests + _digests(tied)) if mark.ties <= MOST_DIGESTS else []
        self._marks[self._entry] = asdict(mark)

    def _past(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """A time in the future would hide every row until then."""
        if is_number(values.type) or not len(values):
            return values
        utc_now = self._local_now.astimezone(UTC)
        zoned = getattr(values.type, "tz", None)
        latest = utc_now.isoformat() if zoned else max(utc_now.isoformat(), self._local_now.isoformat())
        text = pc.replace_substring(as_text(values), " ", "T")
        ahead = pc.greater(pc.utf8_slice_codeunits(text, 0, 19), latest[:19])
        return values.filter(pc.invert(pc.and_(ahead, pc.match_substring_regex(text, ISO_DAY))))


def _storable(scalar: pa.Scalar) -> Any:
    """A server reads a time or an exact decimal back from its text."""
    value = scalar.as_py()
    return value if isinstance(value, int | float | str) else str(value)


def _digests(rows: pa.Table) -> list[str]:
    cells = zip(*(_spelled(values) for values in rows.columns), strict=True)
    return [hashlib.sha256(repr(row).encode()).hexdigest()[:16] for row in cells]


def _spelled(values: pa.ChunkedArray) -> list[str | None]:
    """The same whether the rest of its batch made 20 a whole number, a decimal or text."""
    numbers = pa.types.is_decimal(values.type)
    return list(as_text(values.cast(pa.string()).cast(pa.float64()) if numbers else values).to_pylist())
