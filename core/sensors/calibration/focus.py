"""Works out which readings a change can touch, and which others are needed to work those out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import HOUR
from core.sensors.calibration.register import Register, spellings
from core.sensors.channels import names_of
from core.sensors.names import station_of
from core.sensors.timeline import EARLIEST, LATEST, Timeline, column, whole_numbers
from core.tables.series import InputRows, extremes_by, times_of
from core.tables.table import Table, fold

Span = tuple[int, int]
"""A first and a last time, in microseconds."""
_FIRST_LOOK = 3 * HOUR
_WIDENING = 8
_NEAR_SHARE = 48
"""A first look at this share of a flat-line test's span shows most sensors to be moving."""


@dataclass(frozen=True)
class RegisterFocus:
    """Spans are by the folded name of the register's `series`, which is called the logger here."""

    gives: dict[str, Span]
    reads: dict[str, Span]
    sensors: set[str] | None = None
    near: dict[str, Span] | None = None
    """Less than `reads`, and enough for a sensor that is not standing still."""

    @property
    def touched(self) -> Span | None:
        return hull(self.gives.values()) if self.gives else None

    @property
    def needed(self) -> list[Span]:
        return list(self.reads.values())

    def sensors_in(self, register: Register) -> set[str]:
        return register.sensors_on(self.gives) if self.sensors is None else self.sensors


def focus_of_edit(before: Register, after: Register) -> RegisterFocus:
    loggers = dict.fromkeys([*before.loggers_needed_by, *after.loggers_needed_by], (EARLIEST, LATEST))
    return RegisterFocus(loggers, loggers, after.differing_from(before))


def focus_of_changes(
    register: Register, changed: Iterable[tuple[str, Table]], inputs: InputRows
) -> RegisterFocus:
    """A changed row changes the values within the register's reach, and those change the flags around them."""
    settings, reach = register.settings, register.reach
    loggers = register.remembered("loggers", lambda: _loggers_by_spelling(register))
    seen = _Sightings(loggers, changed)
    spans = seen.spans()
    touched = {}
    for logger, needed in register.loggers_needed_by.items():
        if causes := [spans[other] for other in needed if other in spans]:
            first, last = hull(causes)
            touched[logger] = first - reach, last + reach + settings.looks_back
    gives, reads = touched, touched
    if settings.looks_at_neighbours and touched:
        gives, reads = _with_neighbours(touched, seen, inputs, _FIRST_LOOK)

    def needs(looks_back: int) -> dict[str, Span]:
        found: dict[str, Span] = {}
        for logger, (first, last) in gives.items():
            first, last = hull([(first - looks_back, last), reads.get(logger, (first, last))])
            for other in register.loggers_needed_by[logger]:
                found[other] = hull([(first - reach, last + reach), found.get(other, (first, last))])
        return found

    near = needs(settings.looks_back // _NEAR_SHARE) if settings.looks_back else None
    return RegisterFocus(gives, needs(settings.looks_back), near=near)


def hull(spans: Iterable[Span]) -> Span:
    firsts, lasts = zip(*spans, strict=True)
    return min(firsts), max(lasts)


def _loggers_by_spelling(register: Register) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {}
    for period in register.periods:
        for name in spellings(period):
            found.setdefault(name, set()).add(fold(period.series))
    return {name: sorted(loggers) for name, loggers in found.items()}


class _Sightings:
    """The times of each series that the register names. A series of each input counts by itself."""

    def __init__(self, loggers: dict[str, list[str]], tables: Iterable[tuple[str, Table]]) -> None:
        self.loggers = loggers
        self.numbers: dict[tuple[str, str], int] = {}
        self.rows = self.times_in(tables)

    def times_in(self, tables: Iterable[tuple[str, Table]]) -> pa.Table:
        pieces = [pa.table({"series": whole_numbers([]), "time": whole_numbers([])})]
        for step, table in tables:
            if len(table) and table.shape.time:
                names = names_of(table)
                numbers = whole_numbers(
                    self._number(step, fold(name)) for name in names.dictionary.to_pylist()
                )
                pieces.append(
                    pa.table({"series": numbers.take(names.indices), "time": times_of(table)}).drop_null()
                )
        return pa.concat_tables(pieces)

    def spans(self) -> dict[str, Span]:
        names = [name for _, name in self.numbers]
        found: dict[str, Span] = {}
        for number, first, last in extremes_by(self.rows, "series", "time"):
            for logger in self._loggers_of(names[number]):
                found[logger] = hull([(first, last), found.get(logger, (first, last))])
        return found

    def pairs(self) -> Iterator[tuple[int, str]]:
        for (_, name), number in self.numbers.items():
            for logger in self._loggers_of(name):
                yield number, logger

    def _number(self, step: str, name: str) -> int | None:
        return self.numbers.setdefault((step, name), len(self.numbers)) if self._loggers_of(name) else None

    def _loggers_of(self, name: str) -> list[str]:
        station = station_of(name)
        by_station = self.loggers.get(station, []) if station else []
        return list(dict.fromkeys([*self.loggers.get(name, ()), *by_station]))


def _with_neighbours(
    touched: dict[str, Span], seen: _Sightings, inputs: InputRows, look: int
) -> tuple[dict[str, Span], dict[str, Span]]:
    """The spans with one more reading on either side, and with two. It looks further until it has them."""
    gives: dict[str, Span] = {}
    reads: dict[str, Span] = {}
    changed = set(seen.numbers.values())
    while touched:
        first, last = hull(touched.values())
        first, last = first - look, last + look
        rows = seen.times_in(inputs.between(first, last)).sort_by(
            [("series", "ascending"), ("time", "ascending")]
        )
        pairs = [(number, logger) for number, logger in seen.pairs() if logger in touched]
        has_more = first > inputs.extent[0], last < inputs.extent[1]
        unsettled: dict[str, Span] = {}
        for (number, logger), (has_rows, *times) in zip(pairs, _around(rows, pairs, touched), strict=True):
            if not (has_rows or number in changed):  # It merely needs a logger that has changed.
                continue
            if (times[0] is None and has_more[0]) or (times[3] is None and has_more[1]):
                unsettled[logger] = touched[logger]
            for spans, neighbours in ((gives, times[1:3]), (reads, times)):
                known = spans.get(logger, touched[logger])
                spans[logger] = hull([known, *((time, time) for time in neighbours if time is not None)])
        touched, look = unsettled, look * _WIDENING
    return gives, reads


def _around(
    rows: pa.Table, pairs: list[tuple[int, str]], spans: dict[str, Span]
) -> Iterable[tuple[int, ...]]:
    """For each series: whether it has rows in its logger's span, and the two times before and the two after."""
    timeline, series = (
        Timeline(column(rows, "series"), column(rows, "time")),
        whole_numbers(n for n, _ in pairs),
    )
    starts = timeline.place(series, whole_numbers(spans[logger][0] for _, logger in pairs))
    ends = timeline.place(series, whole_numbers(spans[logger][1] for _, logger in pairs), "right")
    places = pc.subtract(starts, 2), pc.subtract(starts, 1), ends, pc.add(ends, 1)
    times = (timeline.times.take(timeline.within(each, series)).to_pylist() for each in places)
    return zip(pc.less(starts, ends).to_pylist(), *times, strict=True)
