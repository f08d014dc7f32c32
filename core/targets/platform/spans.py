"""What is left of the readings that the ledger has forgotten: between which times each series was sent.

An old reading that the ledger lacks is usually late or corrected, and is sent. But once state was cleared or
rewound, the source gives again what it gave before, and one inside its series' span is then held back.
"""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import DAY
from core.engine.context import StepRun
from core.sensors.readings import times_of
from core.tables.table import Table
from core.targets.platform.sent_log import SentLog

HELD_BACK = "sent long ago"


class Span(NamedTuple):
    first: int
    last: int
    begun: int
    """The day on which the series was first sent. Until the ledger drops that day, it has forgotten nothing."""


def is_timed(table: Table) -> bool:
    return bool(table.shape.time) and pa.types.is_timestamp(table.data[table.shape.time].type)


class Spans:
    """Make one for each turn at the platform."""

    def __init__(self, ledger: SentLog, run: StepRun) -> None:
        self._ledger, self._run = ledger, run
        stored, self._kept_from = ledger.spans()
        self._spans = {name: Span(*span) for name, span in stored.items()}
        self._changed = False

    def forgotten(self, table: Table, series: pa.Array, unknown: list[int]) -> set[int]:
        """Those of the rows that the ledger lacks which were probably sent all the same."""
        if not (self._ledger.rereading and is_timed(table)):
            return set()
        rows = pa.table({"row": pa.arange(0, len(table)), "series": series, "time": times_of(table)})
        rows = rows.take(pa.array(unknown, pa.int64()))
        horizon = (self._kept_from + 1) * DAY  # A logger's clock may be a day ahead.
        old = rows.filter(pc.less(rows["time"], horizon)).to_pydict()
        self._ledger.is_behind |= bool(old["row"])
        held = {row for row, name, time in zip(*old.values(), strict=True) if self._has_lost(name, time)}
        if held:
            self._run.log.count(HELD_BACK, len(held))
        return held

    def _has_lost(self, name: str, time: int) -> bool:
        span = self._spans.get(name)
        return span is not None and span.begun < self._kept_from and span.first <= time <= span.last

    def widen(self, table: Table, series: pa.Array) -> None:
        if not is_timed(table):
            return
        rows = pa.table({"series": series, "time": times_of(table)}).drop_null()
        ends = rows.group_by("series", use_threads=False).aggregate([("time", "min"), ("time", "max")])
        today = self._ledger.today
        columns = ends.select(["series", "time_min", "time_max"]).to_pydict().values()
        for name, first, last in zip(*columns, strict=True):
            span = self._spans.get(name)
            if span is None or first < span.first or last > span.last:
                span = span or Span(first, last, today)
                self._spans[name], self._changed = (
                    Span(min(first, span.first), max(last, span.last), span.begun),
                    True,
                )

    def save(self) -> None:
        if self._changed:
            self._ledger.save_spans(self._spans)
