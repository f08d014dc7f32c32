"""Keeps two loggers from merging: where nothing tells their rows apart, their files must agree."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.table import Table
from core.errors import PipedeckError
from core.formats.columns import as_text
from core.formats.raw import Values

_COMPARED = 2
"""Files that overlap the same time have been compared with each other, so a few stand for all."""


@dataclass(frozen=True)
class Span:
    first: int
    last: int
    station: str

    def joined(self, other: "Span | None") -> "Span":
        return Span(min(self.first, other.first), max(self.last, other.last), self.station) if other else self

    def overlap(self, other: "Span") -> int:
        """Negative if they share no moment."""
        return (
            min(self.last, other.last) - max(self.first, other.first) if self.station == other.station else -1
        )


class Clashes:
    def __init__(self, spans: Mapping[str, Span], reread: Callable[[str], Iterable[Table]]) -> None:
        self._spans, self._reread = dict(spans), reread
        self._starts = sorted((span.first, path) for path, span in spans.items())
        self._longest = max((span.last - span.first for span in spans.values()), default=0)

    def check(self, path: str, rows: Table, span: Span, ignored: str | None) -> None:
        """Compare new rows with the files that cover the same time. `ignored` names a column that may differ."""
        overlaps = [(span.overlap(self._spans[name]), name) for name in self._near(span) if name != path]
        for overlap, other in sorted(overlaps, reverse=True)[:_COMPARED]:
            for others in self._reread(other) if overlap >= 0 else ():
                if difference := _difference(rows, others, ignored):
                    raise PipedeckError(
                        f"{path} and {other} disagree about {difference}.",
                        "If they are from two loggers, tell them apart with `series`, or with a named part of "
                        "`path` such as {station}.csv. If one corrects the other, move the old one away.",
                    )
        self._spans[path] = whole = span.joined(self._spans.get(path))
        self._longest = max(self._longest, whole.last - whole.first)
        insort(self._starts, (whole.first, path))

    def _near(self, span: Span) -> set[str]:
        """The files that start close enough to reach the span."""
        low, high = (bisect_left(self._starts, (at,)) for at in (span.first - self._longest, span.last + 1))
        return {path for _, path in self._starts[low:high]}


def _difference(ours: Table, theirs: Table, ignored: str | None) -> str | None:
    time = ours.shape.time
    if (
        not time
        or not theirs.shape.time
        or any(_repeats(table.data[table.shape.time]) for table in (ours, theirs))
    ):
        return None  # Where a file has several rows for one time, the time does not identify a row.
    matches = pc.index_in(ours.data[time], theirs.data[theirs.shape.time])
    for name in ours.columns:
        if name not in (time, ignored) and name in theirs.columns:
            left, right = _comparable(ours.data[name], theirs.data[name].take(matches))
            if (row := pc.index(pc.not_equal(left, right), True).as_py()) >= 0:
                return f"{ours.data[time][row].as_py():%Y-%m-%d %H:%M:%S} UTC: {name} is {left[row]} and {right[row]}"
    return None


def _repeats(times: Values) -> bool:
    return bool(pc.count_distinct(times).as_py() * 2 <= len(times))


def _comparable(left: Values, right: Values) -> tuple[Values, Values]:
    is_plain = left.type == right.type and not (pa.types.is_nested(left.type) or pa.types.is_null(left.type))
    return (left, right) if is_plain else (as_text(left), as_text(right))
