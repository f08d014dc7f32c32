"""Keeps two loggers from merging: where nothing tells their rows apart, their files must agree."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from core.engine.context import StepRun
from core.engine.records.recording import load_table, save_table
from core.errors import PipedeckError
from core.formats.content import MB
from core.formats.raw import Values
from core.formats.values.columns import as_text
from core.sensors.readings import times_of
from core.tables.table import Table

_COMPARED = 2
"""Files that overlap the same time have been compared with each other, so a few stand for all."""


@dataclass(frozen=True)
class Span:
    first: int
    last: int
    station: str

    @classmethod
    def of(cls, times: Values, station: str) -> "Span":
        ends = pc.min_max(times).as_py()
        return cls(ends["min"], ends["max"], station)

    def joined(self, other: "Span | None") -> "Span":
        return Span(min(self.first, other.first), max(self.last, other.last), self.station) if other else self

    def overlap(self, other: "Span") -> int:
        """Negative if they share no moment."""
        return (
            min(self.last, other.last) - max(self.first, other.first) if self.station == other.station else -1
        )


class Clashes:
    def __init__(
        self, spans: Mapping[str, Span], reread: Callable[[str], Iterable[Table]], run: StepRun
    ) -> None:
        self._spans, self._reread, self._run = dict(spans), reread, run
        self._batches = lru_cache(2 * _COMPARED)(self._copy)
        self._starts = sorted((span.first, path) for path, span in spans.items())
        self._longest = max((span.last - span.first for span in spans.values()), default=0)

    def check(self, path: str, rows: Table, span: Span, ignored: str | None) -> None:
        """Compare new rows with the files that cover the same time. `ignored` names a column that may differ."""
        overlaps = [(span.overlap(self._spans[name]), name) for name in self._near(span) if name != path]
        for overlap, other in sorted(overlaps, reverse=True)[:_COMPARED]:
            for others in self._meeting(other, span) if overlap >= 0 else ():
                if difference := _difference(rows, others, ignored):
                    raise PipedeckError(
                        f"{path} and {other} disagree about {difference}.",
                        "If they are from two loggers, tell them apart with `series`, or with a named part of "
                        "`path` such as {station}.csv. If one corrects the other, move the old one away.",
                    )
        self._spans[path] = whole = span.joined(self._spans.get(path))
        self._longest = max(self._longest, whole.last - whole.first)
        insort(self._starts, (whole.first, path))

    def _meeting(self, path: str, span: Span) -> Iterator[Table]:
        for first, last, rows in self._batches(path):
            if first <= span.last and span.first <= last:
                yield load_table(rows) if isinstance(rows, Path) else rows

    def _copy(self, path: str) -> list[tuple[int, int, Table | Path]]:
        """A file's batches with their times, so that it is read once and not for each batch of another."""
        batches: list[tuple[int, int, Table | Path]] = []
        for rows in self._reread(path):
            if len(rows) and rows.shape.time:
                span = Span.of(times_of(rows), "")
                batches.append((span.first, span.last, self._saved(rows) if rows.data.nbytes > MB else rows))
        return batches

    def _saved(self, rows: Table) -> Path:
        save_table(path := self._run.scratch / uuid4().hex, rows)
        return path

    def _near(self, span: Span) -> set[str]:
        """The files that start close enough to reach the span."""
        low, high = (bisect_left(self._starts, (at,)) for at in (span.first - self._longest, span.last + 1))
        return {path for _, path in self._starts[low:high]}


def _difference(ours: Table, theirs: Table, ignored: str | None) -> str | None:
    assert ours.shape.time and theirs.shape.time
    times, their_times = ours.data[ours.shape.time], theirs.data[theirs.shape.time]
    matches = pc.index_in(times, their_times)
    for name in ours.columns:
        if name not in (ours.shape.time, ignored) and name in theirs.columns:
            left, right = _comparable(ours.data[name], theirs.data[name].take(matches))
            if pc.any(differs := pc.not_equal(left, right)).as_py():
                telling = pc.and_(_identifies(times), _identifies(their_times).take(matches))
                if (row := pc.index(pc.and_(differs, telling), True).as_py()) >= 0:
                    return (
                        f"{times[row].as_py():%Y-%m-%d %H:%M:%S} UTC: {name} is {left[row]} and {right[row]}"
                    )
    return None


def _identifies(times: Values) -> Values:
    """Whether each row is the only one of its time, in a file where that is the rule."""
    found, counts = pc.value_counts(times).flatten()
    single = found.filter(pc.equal(counts, 1)) if len(found) * 2 > len(times) else found[:0]
    return pc.is_in(times, single)


def _comparable(left: Values, right: Values) -> tuple[Values, Values]:
    is_plain = left.type == right.type and not (pa.types.is_nested(left.type) or pa.types.is_null(left.type))
    return (left, right) if is_plain else (as_text(left), as_text(right))
