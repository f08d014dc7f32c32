"""Notices readings that are dated ahead, though not far enough to be rejects, as a wrong time zone gives them."""

from collections.abc import Mapping
from datetime import timedelta

import humanize

from core.clock import SECOND
from core.engine.context import StepRun
from core.sensors.clocks.order import DRIFT
from core.sensors.readings import Readings
from core.sensors.series import Position
from core.words import listed

CLOCK_AHEAD = "clock ahead"
_HINT = (
    "If all series are ahead, mend the source's `timezone` and run `pipedeck reread NAME`. If one logger is, "
    "set its clock, and move its old readings with a `compute` step. Then run `pipedeck replay NAME --prune`, "
    "and dismiss this. If the times are true, as in a forecast, set `max_future` on the source."
)


class FastClocks:
    def __init__(self, run: StepRun, known: Mapping[str, Position]) -> None:
        self._run, self._known = run, known
        self._leads: dict[str, int] = {}
        self._is_expected = run.node.traits.gives_future
        if self._is_expected:
            run.problems.clear(CLOCK_AHEAD)

    def check(self, readings: Readings, now: int) -> None:
        if self._is_expected or not readings.between(now + DRIFT, None).rows.num_rows:
            return
        for name, extent in readings.extents().items():
            # A total may be dated at the end of its hour or day, which has yet to come.
            position = self._known.get(name)
            period = extent.spacing or (position.arrivals.usual_gap if position else 0)
            if (lead := extent.last - now) > max(DRIFT, period * SECOND):
                self._leads[name or "the source"] = lead
        if self._leads:
            lead_in_words = humanize.naturaldelta(timedelta(microseconds=max(self._leads.values())))
            message = f"{listed(sorted(self._leads))} gave readings dated up to {lead_in_words} ahead"
            self._run.problems.report(CLOCK_AHEAD, message, _HINT, len(self._leads))
