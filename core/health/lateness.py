"""Which series trail the others. A slow schedule or a generous limit delays silence, but makes nothing current."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from core.clock import moment
from core.health.facts import Facts
from core.health.silence import Watch
from core.sensors.gaps import LATE

_LEAST, _MOST = timedelta(hours=12), timedelta(hours=36)
"""How far a series may trail, unless it arrives more rarely than the others."""


class Lateness:
    def __init__(self, facts: Facts, watched: Sequence[Watch], newest: datetime, now: datetime) -> None:
        """`newest` is the newest reading of all pipelines. Where that is old too, they hold archives."""
        ends = [(max(watch.reached.values()), watch.arrivals.usual_gap) for watch in watched]
        reached, gap = max(ends, default=(0, 0))
        self._lead, self._gap_of_lead = moment(reached), timedelta(seconds=gap)
        self._looked = facts.last_success if now - newest < _MOST else None
        self._timer = facts.timer

    def is_late(self, last_reading: datetime, usual_gap: timedelta) -> bool:
        own = max(LATE * usual_gap, _LEAST)
        is_slower = usual_gap > LATE * self._gap_of_lead
        if self._trails(last_reading, self._lead, own if is_slower else min(own, _MOST)):
            return True
        return self._looked is not None and self._trails(last_reading, self._looked, max(own, _MOST))

    def _trails(self, last_reading: datetime, other: datetime, limit: timedelta) -> bool:
        return other - last_reading >= limit and self._timer.after(last_reading, limit) <= other
