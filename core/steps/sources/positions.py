"""The last reading of each series, and its coverage. Every source with a time keeps them here."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from sqlmodel import Session

from core.engine.context import StepRun
from core.engine.reports import Trigger
from core.engine.state import Kind
from core.engine.table import Table
from core.health.coverage import KEPT_DAYS, Day, Tally
from core.health.series import ASKED, SERIES, Asked, Position, micros, read_positions
from core.steps.sources.readings import Extent, Readings
from core.words import counted
from store import coverage

LATE_READINGS = "late_readings"
"""The note in which a resync counts the readings that the polls before it had missed."""


class Positions:
    """Make one for each run, and call `advance` on each table before yielding it."""

    def __init__(self, run: StepRun) -> None:
        self._run = run
        self._entries = run.state(Kind.POSITION)
        self._started = micros(run.now())
        self.known = read_positions(self._entries)
        self._delivered: defaultdict[int, tuple[list[Tally], list[Tally]]] = defaultdict(lambda: ([], []))
        """By day, the tallies that were on time and those that were late."""
        self._late_until = self._last_looked() if run.assignment.trigger == Trigger.RESYNC else None
        if self._late_until is not None:
            run.count(LATE_READINGS, 0)

    def advance(self, table: Table) -> None:
        self.move(self.observe(table))

    def observe(self, table: Table, until: int | None = None) -> dict[str, Extent]:
        """Count the readings, and give how far each series' go, leaving out the future."""
        if not len(table) or not table.shape.time:
            return {}
        readings = Readings.of(table)
        if self._late_until is None:
            self._cover(readings)
        else:
            self._cover(readings.between(None, self._late_until), late=True)
            self._cover(readings.between(self._late_until + 1, None))
        now = micros(self._run.now())
        return readings.between(None, now if until is None else min(now, until)).extents()

    def move(self, extents: Mapping[str, Extent], feed: str = "") -> None:
        known, now, moved = self.known, self._started, False
        for name, extent in extents.items():
            if (position := known.get(name)) is None:
                known[name] = Position(extent.last, extent.last, now, [extent.spacing], feed)
            elif extent.last > position.reached:
                known[name] = position.moved(extent.last, now, feed)
            else:
                continue
            moved = True
        if moved:
            self._entries[SERIES] = dict(known)

    def _last_looked(self) -> int:
        polls = [Asked._make(fields).polled for key, fields in self._entries.items() if key.startswith(ASKED)]
        return max([*polls, *(position.reached for position in self.known.values())], default=self._started)

    def _cover(self, readings: Readings, late: bool = False) -> None:
        if not self._run.dry and readings.rows.num_rows:
            self._run.after_delivery(partial(self._gather, readings.tallies(), late))

    def _gather(self, tallies: list[Tally], late: bool, db: Session) -> None:
        """A round may hold thousands of small tables, and each day is rewritten once for all of them."""
        if not self._delivered:
            coverage.before_commit(db, self._write)
        for tally in tallies:
            self._delivered[tally.hour // 24][late].append(tally)

    def _write(self, db: Session) -> None:
        delivered, place = self._delivered, (self._run.assignment.pipeline_id, self._run.node.id)
        stored = coverage.load_days(db, place[0], min(delivered), max(delivered)).get(place[1], {})
        recovered, changed = 0, {}
        for number, (on_time, late) in delivered.items():
            day = Day(stored.get(number))
            found = day.add(late, late=True)
            recovered += found
            if day.add(on_time) or found:
                changed[number] = day.pack()
        coverage.save_days(db, *place, changed)
        if max(delivered) not in stored:
            coverage.drop_days_before(db, *place, max(delivered) - KEPT_DAYS)
        delivered.clear()
        if recovered:
            self._run.count(LATE_READINGS, recovered)
            self._run.log(f"recovered {counted(recovered, 'late reading')}")
