"""The last reading of each series, and its coverage. Every source with a time keeps them here."""

from collections import defaultdict
from collections.abc import Mapping

from sqlmodel import Session

from core.engine.context import StepRun
from core.engine.reports import Trigger
from core.engine.state import Kind
from core.engine.table import Table
from core.health.coverage import KEPT_DAYS, Day, Tally
from core.health.series import ASKED, SERIES, Asked, Position, micros, read_positions
from core.steps.sources.readings import Extent, Readings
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
        if self._run.dry or not readings.rows.num_rows:
            return
        days: defaultdict[int, list[Tally]] = defaultdict(list)
        for tally in readings.tallies():
            days[tally.hour // 24].append(tally)

        def write(db: Session) -> None:
            unseen = _add_coverage(db, self._run.assignment.pipeline_id, self._run.node.id, days, late)
            if late and unseen:
                self._run.count(LATE_READINGS, unseen)
                self._run.log(f"recovered {unseen:,} late reading{'s' * (unseen > 1)}")

        self._run.after_delivery(write)


def _add_coverage(
    db: Session, pipeline_id: int, step: str, tallies: Mapping[int, list[Tally]], late: bool
) -> int:
    stored = coverage.load_days(db, pipeline_id, min(tallies), max(tallies)).get(step, {})
    unseen, changed = 0, {}
    for number, of_day in tallies.items():
        day = Day(stored.get(number))
        if added := day.add(of_day, late):
            unseen += added
            changed[number] = day.pack()
    coverage.save_days(db, pipeline_id, step, changed)
    if max(tallies) not in stored:
        coverage.drop_days_before(db, pipeline_id, step, max(tallies) - KEPT_DAYS)
    return unseen
