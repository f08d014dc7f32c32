"""Which windows of time to ask a source for, so that no series hides another's readings.

A poll starts at the oldest position among the live series. One that is new or comes back is then asked for
from `start` or from its own position, and once a day the poll starts at the oldest position of all, or
looks a week back for series that are new and late.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY, HOUR, SECOND, micros, moment
from core.engine.context import StepRun
from core.engine.state import Kind
from core.engine.step import Checkpoint
from core.errors import PipedeckError
from core.progress.positions import Positions
from core.sensors.readings import Extent, series_names, times_of, within
from core.sensors.series import ASKED, Asked, Position
from core.tables.table import Table
from core.tables.window import Window

LIVE = DAY
"""A series that is quiet for longer, or is this far behind the others and not catching up, is not waited for."""
LOOKOUT = HOUR
"""How far a poll looks back while a series is not live, for one that returns is seldom the most prompt."""
SETTLED = 7 * DAY
"""Older readings that were delivered are not passed on again: a ledger may have forgotten them."""
_ROUNDING = 2 * DAY
"""A reading from further before the window was not asked for. The source gives it because it came in late."""

Fetch = Callable[[datetime, datetime], Iterator[Table]]


class Overfull(PipedeckError):
    """The window holds more rows than the source gives at once. Raised before any of them is handed over."""


@dataclass(frozen=True)
class Reach:
    """In microseconds."""

    start: int
    overlap: int
    slice: int | None
    """None if the source takes no end, and so always answers up to now."""


def read_window(window: Window, reach: Reach, positions: Positions, fetch: Fetch) -> Iterator[Table]:
    """A resync or a backfill, which leaves the positions alone."""
    for _, tables in _slices(_floor(micros(window.since)), _ceiling(micros(window.until)), reach, fetch):
        for table in tables:
            wanted = within(table, window)
            positions.observe(wanted)
            yield wanted


class Poll:
    def __init__(
        self, run: StepRun, reach: Reach, positions: Positions, feed: str, own: dict[str, Position]
    ) -> None:
        """`own` holds the positions of the feed's series."""
        self._run, self._reach, self._positions, self._feed = run, reach, positions, feed
        self._entries = run.state[Kind.POSITION]
        self._now = micros(run.now())
        stored = self._entries.get(ASKED + feed)
        self._asked = Asked._make(stored) if stored else Asked(self._now, self._now, reach.start)
        self._own = own
        self._watched = {name: position for name, position in own.items() if not position.retired}
        self._live = _live(self._watched, self._asked.polled)
        self._settled = self._now - SETTLED
        self._waiting: dict[str, Extent] = {}
        """How far each series was read in this poll, until its position may move there."""

    def read(self, fetch: Fetch) -> Iterator[Table | Checkpoint]:
        since = _floor(self._opening())
        self._owe(since)
        yield from self._read(since, _ceiling(self._now), fetch, first=True)
        while self._waiting:
            behind, since, until = min(self._waiting, key=self._place), self._earliest_waiting(), since
            self._run.log.info(
                f"{behind or 'the source'} is new or back, so asking from {moment(since):%Y-%m-%d %H:%M} UTC"
            )
            yield from self._read(since, until, fetch, first=False)
            self._settle(since)
        self._owe(None)

    def _opening(self) -> int:
        reach, asked = self._reach, self._asked
        if not self._own:
            marks = [min(reach.start, asked.polled)]
        elif self._live:
            live = [self._watched[name].reached for name in self._live]
            marks = [min(live) - reach.overlap]
            if len(live) < len(self._watched):
                marks.append(max(max(live) - LOOKOUT, min(one.reached for one in self._watched.values())))
        else:
            newest = max(position.reached for position in self._own.values())
            marks = [max(asked.polled - LIVE, newest - reach.overlap)]
        if asked.owed is not None:
            marks.append(asked.owed)
        if self._now - asked.swept >= DAY:
            marks += [position.reached - reach.overlap for position in self._watched.values()]
            marks.append(asked.swept)
            if self._own.keys() != {self._feed}:
                # A new series that always lags the others is in no poll's window, but is in this one.
                self._settled = max(self._settled, min(marks))
                marks.append(max(reach.start, self._now - SETTLED))
            asked = asked._replace(swept=self._now)
        self._asked = asked._replace(polled=self._now)
        return min(*marks, self._now)

    def _read(self, since: int, until: int, fetch: Fetch, first: bool) -> Iterator[Table | Checkpoint]:
        for end, tables in _slices(since, until, self._reach, fetch):
            for table in tables:
                table = self._unsettled(table, since)
                self._note(self._positions.observe(table, end if self._reach.slice else None))
                yield table
            if first:
                self._settle(since)
                self._owe(self._earliest_waiting() if self._waiting else end if end < until else None)
                yield Checkpoint()  # The next slice may fail.

    def _note(self, extents: dict[str, Extent]) -> None:
        known, waiting = self._positions.known, self._waiting
        for name, extent in extents.items():
            ahead = name not in known or extent.last > known[name].reached
            if ahead and (name not in waiting or extent.last > waiting[name].last):
                waiting[name] = extent

    def _settle(self, since: int) -> None:
        """Move the series whose every reading from their position on has now been read."""
        ready = {name: extent for name, extent in self._waiting.items() if self._place(name) >= since}
        self._waiting = {name: extent for name, extent in self._waiting.items() if name not in ready}
        self._positions.move(ready, dict.fromkeys(ready, self._feed))

    def _place(self, name: str) -> int:
        position = self._positions.known.get(name)
        return position.reached if position else self._reach.start

    def _earliest_waiting(self) -> int:
        return _floor(min(map(self._place, self._waiting)))

    def _owe(self, since: int | None) -> None:
        self._entries[ASKED + self._feed] = list(self._asked._replace(owed=since))

    def _unsettled(self, table: Table, since: int) -> Table:
        """Without the old readings of other series that come along when one is asked for from far back."""
        settled = self._settled
        if (
            not len(table)
            or not self._own
            or (pc.min(times := times_of(table)).as_py() or settled) >= settled
        ):
            return table
        # A reading at the very position is kept, for a rewind asks for it.
        marks = [
            min(position.reached - self._reach.overlap * (name in self._live) + self._is_done(name), settled)
            for name, position in self._own.items()
        ]
        mark = pa.array(marks, pa.int64()).take(pc.index_in(series_names(table), pa.array(list(self._own))))
        unasked = pc.less(times, since - _ROUNDING)
        unsettled = table.filter(pc.or_(pc.greater_equal(times, mark).fill_null(True), unasked))
        self._run.log.count("already_known", len(table) - len(unsettled))
        return unsettled

    def _is_done(self, name: str) -> bool:
        return name not in self._live and self._own[name].reached == self._own[name].newest


def _live(watched: dict[str, Position], polled: int) -> set[str]:
    newest = max((position.reached for position in watched.values()), default=0)
    return {
        name
        for name, (reached, arrivals) in watched.items()
        if arrivals.arrived >= polled - LIVE and (reached >= newest - LIVE or len(arrivals.gaps) > 1)
    }


def _slices(since: int, until: int, reach: Reach, fetch: Fetch) -> Iterator[tuple[int, Iterator[Table]]]:
    """The end and the tables of each slice, oldest first. One that is overfull is halved."""
    length = reach.slice or until - since
    while True:
        end = min(since + length, until)
        tables = fetch(moment(since), moment(end))
        try:
            first = next(tables, None)
        except Overfull:
            if end - since <= SECOND:
                raise
            length = _ceiling((end - since) // 2)
            continue
        yield end, chain([] if first is None else [first], tables)
        if end == until:
            return
        # Growing back costs a wasted request now and then, and spares thousands after a dense stretch.
        since, length = end, min(_ceiling(length * 3 // 2), reach.slice or length)


def _floor(microseconds: int) -> int:
    """Servers are asked in whole seconds."""
    return microseconds // SECOND * SECOND


def _ceiling(microseconds: int) -> int:
    return -_floor(-microseconds)
