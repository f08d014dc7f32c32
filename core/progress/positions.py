"""The last reading of each series, and its coverage. Every source with a time keeps them here."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache, partial

from sqlmodel import Session

from core.clock import micros
from core.engine.context import Mode, StepRun
from core.engine.reports import Trigger
from core.engine.state import Kind
from core.progress.fast_clocks import FastClocks
from core.sensors.coverage import KEPT_DAYS, Day, Tallies
from core.sensors.readings import Extent, Readings
from core.sensors.series import (
    AHEAD,
    ASKED,
    SERIES,
    Arrivals,
    Asked,
    Position,
    read_positions,
    stored_positions,
)
from core.tables.table import Table
from core.words import counted
from store import coverage, state

LATE_READINGS = "late_readings"
"""The note in which a resync counts the readings that the polls before it had missed."""


class Positions:
    """Make one for each run, and call `advance` on each table before yielding it."""

    def __init__(self, run: StepRun) -> None:
        self._run = run
        self._started = micros(run.now())
        self.known = read_positions(run.state[Kind.POSITION])
        self._ahead = read_positions(run.state[Kind.POSITION], AHEAD)
        self._clocks = FastClocks(run, self.known)
        self._delivered = _Delivered(run, dict(self.known))
        self._late_until = self._last_looked() if run.assignment.trigger == Trigger.RESYNC else None
        if self._late_until is not None:
            run.log.count(LATE_READINGS, 0)

    def advance(self, table: Table) -> None:
        self.move(self.observe(table))

    def observe(self, table: Table, until: int | None = None) -> dict[str, Extent]:
        """Count the readings, and give how far each series' go, leaving out the future."""
        if not len(table) or not table.shape.time:
            return {}
        readings = Readings.of(table)
        if self._late_until is None:
            self._cover(readings, late=False)
        else:
            self._cover(readings.between(None, self._late_until), late=True)
            self._cover(readings.between(self._late_until + 1, None), late=False)
        now = micros(self._run.now())
        self._clocks.check(readings, now)
        return readings.between(None, now if until is None else min(now, until)).extents()

    def move(self, extents: Mapping[str, Extent], devices: Mapping[str, str] = {}) -> None:
        """`devices` names the device of each series that has one."""
        after_arrival = cache(lambda arrivals, device: arrivals.after_arrival(self._started, device))
        moved = {}
        for name, extent in extents.items():
            position, ahead = self.known.get(name), self._ahead.get(name)
            if ahead and extent.last > ahead.furthest and not (position and position.newest > ahead.furthest):
                moved[name] = Position(extent.last, after_arrival(ahead.arrivals, devices.get(name, "")))
            elif position is None:
                moved[name] = Position(
                    extent.last, Arrivals(self._started, (extent.spacing,), devices.get(name, ""))
                )
            elif extent.last > position.newest:
                moved[name] = Position(extent.last, after_arrival(position.arrivals, devices.get(name, "")))
            elif extent.last > position.reached:
                moved[name] = Position(extent.last, position.arrivals)
        if moved and not self._run.window:
            self.known.update(moved)
            self._run.state.on_save(partial(self._delivered.add_positions, moved))

    def note_retried(self, table: Table) -> None:
        """Retried rows are arrivals like others, but say nothing of how far the source was read."""
        heard = {}
        for name, extent in self.observe(table).items():
            if (position := self.known.get(name)) and extent.last > position.newest:
                arrivals = position.arrivals.after_arrival(self._started, position.arrivals.device)
                heard[name] = Position(position.reached, arrivals._replace(rewound_from=extent.last))
        if heard:
            self.known.update(heard)
            # The reading that follows in this run starts from the run's state.
            self._run.state[Kind.POSITION][SERIES] = stored_positions(self.known)

    def _last_looked(self) -> int:
        entries = self._run.state[Kind.POSITION]
        polls = [Asked._make(fields).polled for key, fields in entries.items() if key.startswith(ASKED)]
        return max([*polls, *(position.reached for position in self.known.values())], default=self._started)

    def _cover(self, readings: Readings, late: bool) -> None:
        if self._run.mode is not Mode.PREVIEW and readings.rows.num_rows:
            self._run.state.on_save(partial(self._delivered.add_tallies, readings.tallies(), late))


class _Delivered:
    """A round may hold thousands of small tables. What they add up to is written once, as its state is saved."""

    def __init__(self, run: StepRun, positions: dict[str, Position]) -> None:
        self._run, self._positions = run, positions
        self._moved = False
        self._days: defaultdict[int, list[tuple[Tallies, bool]]] = defaultdict(list)

    def add_positions(self, moved: dict[str, Position], db: Session) -> None:
        if not self._moved:
            coverage.before_commit(db, self._write_positions)
        self._moved = True
        self._positions.update(moved)

    def add_tallies(self, tallies: Tallies, late: bool, db: Session) -> None:
        if not self._days:
            coverage.before_commit(db, self._write_coverage)
        for number, of_day in tallies.by_day():
            self._days[number].append((of_day, late))

    def _write_positions(self, db: Session) -> None:
        self._moved = False
        entry = (self._run.node.id, Kind.POSITION, SERIES)
        state.save(db, self._run.assignment.pipeline_id, {entry: stored_positions(self._positions)})

    def _write_coverage(self, db: Session) -> None:
        days, pipeline_id, step = self._days, self._run.assignment.pipeline_id, self._run.node.id
        stored = coverage.load_days(db, pipeline_id, min(days), max(days)).get(step, {})
        recovered, changed = 0, {}
        for number, parts in days.items():
            day = Day(stored.get(number))
            unseen = [(day.add(tallies, late), late) for tallies, late in parts]
            recovered += sum(added for added, late in unseen if late)
            if any(added for added, _ in unseen):
                changed[number] = day.pack()
        coverage.save_days(db, pipeline_id, step, changed)
        if max(days) not in stored:
            coverage.drop_days_before(db, pipeline_id, step, max(days) - KEPT_DAYS)
        days.clear()
        if recovered:
            self._run.log.count(LATE_READINGS, recovered)
            self._run.log.info(f"recovered {counted(recovered, 'late reading')}")
