"""What the rows that a source has kept show of its loggers' clocks.

Only the history can tell a new reading from one that was dated ahead and is given again.
"""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

from core.clock import DAY
from core.sensors.clocks.order import DRIFT, Jumps, Stretch, follow
from core.sensors.clocks.placed import load_places
from core.sensors.latest import MARK
from core.sensors.logs.channels import ChannelLog
from core.sensors.readings import Extent
from core.sensors.series import AHEAD, Arrivals, Entries, Position, read_positions

_STRETCHES, _CROWDED = "stretches", "crowded"


class SourceClocks:
    def __init__(self, watched: Mapping[str, Any], positions: Entries) -> None:
        """Both are the source's entries: of its sensors, and of its positions."""
        self._after: int = watched.get(MARK, {}).get("change", -1)
        self._stretches = {name: Stretch(*fields) for name, fields in watched.get(_STRETCHES, {}).items()}
        self.places = load_places(watched)
        self._crowded: dict[str, Jumps] = dict(watched.get(_CROWDED, {}))
        self.ahead = read_positions(positions, AHEAD)
        """The arrivals of the series whose dates go further than their positions."""

    def take_news(self, log: ChannelLog, now: int, load_positions: Callable[[], Entries]) -> None:
        """`now` is when the run began. The positions are loaded as the run has left them."""
        names = log.dates(now + 1, self._after).keys() | self.ahead.keys() | self._stretches.keys()
        if not names:
            return
        since = min([now, *(each.reached for each in self.ahead.values())]) - DAY
        arrived = log.dates(since, self._after, names)
        unsteady = {name for name, dates in arrived.items() if self._needs_a_look(name, dates, now)}
        kept = log.dates(since - DAY, series=unsteady) if unsteady else {}
        positions = read_positions(load_positions()) if arrived else {}
        for name, dates in arrived.items():
            self._note_arrival(name, positions.get(name), dates, now)
            before = self._stretches.pop(name, None), self.places.pop(name, {}), self._crowded.pop(name, ())
            stretch, places, crowded = follow(*before, dates, kept.get(name, ()), now)
            self._stretches |= {name: stretch} if stretch else {}
            self.places |= {name: places} if places else {}
            self._crowded |= {name: crowded} if crowded else {}

    def expect_the_future(self) -> None:
        self._stretches, self.places, self._crowded, self.ahead = {}, {}, {}, {}

    def leads(self) -> dict[str, int]:
        """How far ahead each clock is that has stayed so."""
        return {
            name: each.last - each.arrived for name, each in self._stretches.items() if each.first < each.last
        }

    def jumps(self) -> dict[str, Jumps]:
        return self._crowded | {
            name: [*self._crowded.get(name, ()), *each.jumps]
            for name, each in self._stretches.items()
            if each.jumps
        }

    def save(self, watched: MutableMapping[str, Any]) -> None:
        if self._stretches:
            watched[_STRETCHES] = {name: list(stretch) for name, stretch in self._stretches.items()}
        else:
            watched.pop(_STRETCHES, None)
        if self._crowded:
            watched[_CROWDED] = {name: list(map(list, spans)) for name, spans in self._crowded.items()}
        else:
            watched.pop(_CROWDED, None)

    def _needs_a_look(self, name: str, dates: Sequence[int], now: int) -> bool:
        if stretch := self._stretches.get(name):
            return not stretch.goes_on_with(dates, now)
        return max(dates) > now + DRIFT

    def _note_arrival(self, name: str, position: Position | None, dates: Sequence[int], now: int) -> None:
        known, last = self.ahead.get(name), max(dates)
        if known and last < known.reached - DAY:
            return
        furthest = max(last, known.furthest) if known else last
        if position and (not known or position.newest > known.furthest):
            if position.newest >= last:  # Its position tells of its arrivals again.
                self.ahead.pop(name, None)
                return
            known = position
        if known is None:
            arrivals = Arrivals(now, (Extent(min(dates), last, len(dates)).spacing,))
        elif known.arrivals.arrived < now:
            arrivals = known.arrivals.after_arrival(now, known.arrivals.device)
        else:
            arrivals = known.arrivals
        self.ahead[name] = Position(
            min(last, now), arrivals._replace(rewound_from=None, dated_until=furthest)
        )
