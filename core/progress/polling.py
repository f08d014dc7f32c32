"""Which windows of time to ask a source for. It is asked generously, since the history drops the rows that it knows.

A poll starts at the oldest position among the live series. Once a day it is a sweep, which starts a week back.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from core.clock import DAY, HOUR, SECOND, micros, moment
from core.engine.context import StepRun
from core.engine.state import Kind
from core.engine.step import Checkpoint
from core.errors import PipedeckError
from core.history.scope import Spans
from core.progress.positions import Positions
from core.sensors.readings import Extent, within
from core.sensors.series import ASKED, Asked, Position
from core.tables.table import Table
from core.tables.window import Window

LATEST_ARRIVAL = 7 * DAY
"""How late a row may be, and still be found by a poll."""
_LIVE = DAY
"""A series that is quiet for longer, or is this far behind the others and not catching up, is not waited for."""
_LOOKOUT = HOUR
"""How far a poll looks back while a series is not live, for one that returns is seldom the most prompt."""
_GIVEN_UP = 90 * DAY
_BEGAN = "began"
"""The entry that has the start of the first poll, since a `start` such as 1d moves on with the clock."""

Fetch = Callable[[datetime, datetime], Iterator[Table]]
Pieces = Iterator[Table | Checkpoint]


class Overfull(PipedeckError):
    """The window holds more rows than the source gives at once."""


@dataclass(frozen=True)
class PollRange:
    """In microseconds."""

    start: int
    overlap: int
    slice: int | None
    """None if the source takes no end, and so always answers up to now."""


def read_window(window: Window, reach: PollRange, positions: Positions, fetch: Fetch) -> Pieces:
    """A resync or a backfill, which leaves the positions alone."""

    def read(since: int, until: int) -> Pieces:
        for table in fetch(moment(since), moment(until)):
            wanted = within(table, window)
            positions.observe(wanted)
            yield wanted

    return _in_slices(micros(window.since), micros(window.until), reach, read)


class Poll:
    def __init__(
        self,
        run: StepRun,
        reach: PollRange,
        positions: Positions,
        device: str,
        own: dict[str, Position],
        fetch: Fetch,
    ) -> None:
        """`own` holds the positions of the device's series."""
        self._run, self._reach, self._positions, self._device, self._fetch = (
            run,
            reach,
            positions,
            device,
            fetch,
        )
        self._entries = run.state[Kind.POSITION]
        self._now = micros(run.now())
        stored = self._entries.get(ASKED + device)
        self._asked = Asked._make(stored) if stored else Asked(self._now, self._now, reach.start)
        self._own = own
        self._watched = {name: position for name, position in own.items() if not position.retired}
        self._waiting: dict[str, Extent] = {}
        """How far each series was read in this poll, until its position may move there."""

    def read(self) -> Pieces:
        self._run.rejects.expects_repeats = True
        began = self._entries[_BEGAN] = min(self._entries.get(_BEGAN, self._now), self._reach.start)
        since, is_sweep = self._opening(), abs(self._now - self._asked.swept) >= DAY
        if is_sweep:
            since = min(since, self._sweep_start(began))
        since = _floor(since)
        self._asked = Asked(self._now, self._now if is_sweep else self._asked.swept)
        self._owe(since)
        yield from _in_slices(since, self._now, self._reach, partial(self._read_and_save, since))
        if is_sweep:
            for first, last in self._after_dead_series(since):
                yield from _in_slices(first, last, self._reach, self._read)
        while self._waiting:
            behind, since, until = min(self._waiting, key=self._place), self._earliest_waiting(), since
            self._run.log.info(
                f"{behind or 'the source'} is new or back, so asking from {moment(since):%Y-%m-%d %H:%M} UTC"
            )
            yield from _in_slices(since, until, self._reach, self._read)
            self._settle(since)
        self._owe(None)

    def _opening(self) -> int:
        reach, asked = self._reach, self._asked
        live = [self._watched[name].reached for name in _live(self._watched, asked.polled)]
        if not self._own:
            since = min(reach.start, asked.polled)
        elif not live:
            newest = max(position.reached for position in self._own.values())
            since = max(asked.polled - _LIVE, newest - reach.overlap)
        elif len(live) < len(self._watched):
            since = min(min(live) - reach.overlap, max(live) - _LOOKOUT)
        else:
            since = min(live) - reach.overlap
        return min(since, self._now, self._now if asked.owed is None else asked.owed)

    def _sweep_start(self, began: int) -> int:
        """Past the newest position lie no known rows, so asking from there is cheap however old it is."""
        newest = max((position.reached for position in self._watched.values()), default=self._now)
        return min(max(began, min(self._asked.swept, self._now) - LATEST_ARRIVAL), newest)

    def _after_dead_series(self, since: int) -> list[tuple[int, int]]:
        """The day that follows each position before `since`. A backlog that stops short of the sweep begins there."""
        ends = (position.reached for position in self._watched.values() if self._reach.slice)
        days = ((end, min(end + DAY, since)) for end in ends if self._now - _GIVEN_UP < end < since)
        return Spans("", days).spans

    def _read(self, since: int, until: int) -> Pieces:
        found: list[tuple[str, Extent]] = []
        for table in self._fetch(moment(since), moment(until)):
            found += self._positions.observe(table, until if self._reach.slice else None).items()
            yield table
        known, waiting = self._positions.known, self._waiting
        for name, extent in found:
            is_ahead = name not in known or extent.last > known[name].reached
            if is_ahead and (name not in waiting or extent.last > waiting[name].last):
                waiting[name] = extent

    def _read_and_save(self, opening: int, since: int, until: int) -> Pieces:
        yield from self._read(since, until)
        self._settle(opening)
        if self._waiting:
            self._owe(self._earliest_waiting())
        else:
            self._owe(until if until < self._now else None)
        yield Checkpoint()  # The next slice may fail.

    def _settle(self, since: int) -> None:
        """Move the series whose every reading from their position on has now been read."""
        ready = {name: extent for name, extent in self._waiting.items() if self._place(name) >= since}
        self._waiting = {name: extent for name, extent in self._waiting.items() if name not in ready}
        self._positions.move(ready, dict.fromkeys(ready, self._device))

    def _place(self, name: str) -> int:
        position = self._positions.known.get(name)
        return position.reached if position else self._reach.start

    def _earliest_waiting(self) -> int:
        return _floor(min(map(self._place, self._waiting)))

    def _owe(self, since: int | None) -> None:
        self._entries[ASKED + self._device] = list(self._asked._replace(owed=since))


def _live(watched: dict[str, Position], polled: int) -> set[str]:
    newest = max((position.reached for position in watched.values()), default=0)
    return {
        name
        for name, (reached, arrivals) in watched.items()
        if arrivals.arrived >= polled - _LIVE and (reached >= newest - _LIVE or len(arrivals.gaps) > 1)
    }


def _in_slices(since: int, until: int, reach: PollRange, read: Callable[[int, int], Pieces]) -> Pieces:
    """Read each slice, oldest first. One that is overfull is halved."""
    since, until = _floor(since), _ceiling(until)
    length = reach.slice or until - since
    while True:
        end = min(since + length, until)
        try:
            yield from read(since, end)
        except Overfull:
            if end - since <= SECOND or not reach.slice:
                raise
            length = _ceiling((end - since) // 2)
            continue
        if end == until:
            return
        # Growing back costs a wasted request now and then, and spares thousands after a dense stretch.
        since, length = end, min(_ceiling(length * 3 // 2), reach.slice or length)


def _floor(microseconds: int) -> int:
    """Servers are asked in whole seconds."""
    return microseconds // SECOND * SECOND


def _ceiling(microseconds: int) -> int:
    return -_floor(-microseconds)
