"""At the end of a run, looks at the sensors whose readings have changed: their latest values, state and alarms."""

from __future__ import annotations

import copy
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby, product
from typing import TYPE_CHECKING

from core.clock import DAY, micros
from core.engine.calibrator import Calibrator
from core.engine.context import RunContext, StepRun
from core.engine.reports import Trigger
from core.engine.running.feeds import Feed
from core.engine.running.readings_sink import ReadingsSink
from core.engine.sensor_logs import flagged_periods
from core.engine.state import Changes, Entries, Kind
from core.sensors.alarms.checks import Checks
from core.sensors.alarms.judge import Judge
from core.sensors.clocks.placed import PlacedLog
from core.sensors.clocks.source import SourceClocks
from core.sensors.latest import ALARM, PROBLEM_OF, ROW_UNITS, About, Latest
from core.sensors.loggers import LoggerFinder
from core.sensors.logs.channels import ChannelLog
from core.sensors.names import column_of, matcher
from core.sensors.series import AHEAD, known_series, stored_positions
from core.sensors.timeline import EARLIEST, LATEST
from core.sensors.units import LaterSensors, sensors_of_later_headings
from core.sensors.watch import findings
from core.sensors.watch.board import MOST_SENSORS, Board, Describe, Units
from core.words import counted, listed
from store import sensors as stored

if TYPE_CHECKING:  # A pipeline with no register loads neither its code nor DuckDB.
    from core.sensors.calibration.register import Register

UNMATCHED, IDLE_ALARMS = "unmatched register rows", "idle alarms"
OTHER_UNIT, UNWATCHED = "changed unit", "too many sensors"
_NEW_ALARM = "Give each an alarm whose pattern ends as its name does, with a limit in that unit."
_NEW_ROW = "Add a row to the register, `from` the change, with {}a formula and limits for the new unit."


class Watching:
    def __init__(self, context: RunContext, feeds: Iterable[Feed], sinks: Sequence[ReadingsSink]) -> None:
        self._context, self._assignment, self._sinks = context, context.assignment, sinks
        self._sources = [feed for feed in feeds if not feed.node.inputs and feed.history.shape.time]
        self._now = micros(self._assignment.workspace.clock.now())
        self._changes = Changes()
        self._clocks: dict[str, SourceClocks] = {}

    def look(self) -> Changes:
        """What is to be saved, together with the steps' problems."""
        if self._assignment.dry or not (self._sources or self._sinks):
            return self._changes
        self._policy = self._context.host.watch_policy()
        self._stored = self._context.host.load_kind(Kind.SENSORS)
        with self._assignment.workspace.store.read() as db:
            self._flagged = flagged_periods(db, self._assignment.pipeline_id)
        self._registers = {sink.id: _register_of(sink.run) for sink in self._sinks if sink.run.reference}
        boards: dict[str, Board] = {}
        for feed in self._sources:
            with self._context.sparing_others(feed.node.id):
                boards[feed.node.id] = self._watch_channels(feed)
        for sink in self._sinks:
            if sink.id in self._registers and not sink.is_halted:
                with self._context.sparing_others(sink.id):
                    boards[sink.id] = self._watch_register(sink, self._registers[sink.id])
        is_whole = len(boards) == len(self._sources) + len(self._sinks)
        if is_whole and any(board.has_other_sensors for board in boards.values()):
            self._report_idle_alarms(boards.values())
        for step in self._stored.keys() - {node.id for node in self._assignment.nodes}:
            self._forget(step)
        return self._changes

    def _watch_channels(self, feed: Feed) -> Board:
        registers = list(self._registers.values())
        entries = Entries(self._stored.get(feed.node.id, {}))
        row_units = copy.deepcopy(entries.get(ROW_UNITS, {}))
        log, types = ChannelLog(feed.shelf, self._flagged, row_units), feed.run.state[Kind.TYPES]
        units = {name: types[name].get("unit") for name in log.columns if name in types}

        def describe(name: str, latest: Latest) -> tuple[Latest, About] | None:
            column = column_of(name, latest.series)
            is_taken = any(register.reads(latest.series, column) for register in registers)
            return latest._replace(unit=units.get(column) or latest.unit), About(is_registered=is_taken)

        settings = self._settings(units, self._flagged, [register.checksum for register in registers])
        lacks_units = bool(log.units.columns) and ROW_UNITS not in entries
        clocks = self._follow_clocks(feed, entries, log)
        placed = PlacedLog(
            log, entries, clocks.places, clocks.leads(), clocks.jumps(), lambda _, series: series
        )
        board = Board(entries, placed, settings, starts_over=bool(self._assignment.reread) or lacks_units)
        was_too_large = board.is_too_large
        columns: Units = [[name, units.get(name)] for name in log.columns]
        admits_new = not (registers or self._policy.alarms or self._flagged)
        needs_a_look = self._policy.silence.patterns or feed.run.problems.awaited_sensors()
        if needs_a_look or not (
            board.is_current or board.move_on(log.newest_rows, columns, admits_new, self._policy)
        ):
            board.take_news(self._flagged)
            later_headings = sensors_of_later_headings(board.sensors, units)
            later = log.units.later_sensors() | later_headings
            checks = Checks(self._policy.alarms, None, {name: unit for name, (*_, unit) in later.items()})
            self._look_at_each(board, feed.run, describe, checks)
            board.save(columns)
            if log.units.columns:
                entries[ROW_UNITS] = {} if board.is_too_large else row_units
            if unread := list(_unread(board, later_headings, registers)):
                _report_units(feed.run, unread, _NEW_ROW.format("that channel, and "))
            else:
                _report_units(feed.run, list(_unjudged(board, later, checks)), _NEW_ALARM)
        clocks.save(entries)
        self._keep(feed.run, entries)
        unwatched = f"its series and columns make over {MOST_SENSORS:,} sensors, so none is watched"
        if board.is_too_large and self._policy.alarms and not registers:
            hint = "No alarm can go off. Check `series`, `drop` some columns, or split the source; then reread it."
            feed.run.problems.report(UNWATCHED, unwatched, hint)
        else:
            feed.run.problems.clear(UNWATCHED)
            if board.is_too_large and not was_too_large:
                feed.run.log.warn(unwatched)
        return board

    def _follow_clocks(self, feed: Feed, entries: Entries, log: ChannelLog) -> SourceClocks:
        positions = feed.run.state[Kind.POSITION]
        clocks = self._clocks[feed.node.id] = SourceClocks(entries, positions)
        if feed.node.traits.gives_future:
            clocks.expect_the_future()
        else:
            load = partial(self._context.host.load_state, feed.node.id, Kind.POSITION)
            clocks.take_news(log, self._context.started, load)
        if (ahead := stored_positions(clocks.ahead) or None) != positions.get(AHEAD):
            self._changes.entries[feed.node.id, Kind.POSITION, AHEAD] = ahead
        return clocks

    def _placed(self, sink: ReadingsSink, entries: Entries, register: Register) -> PlacedLog:
        """A register's sensor has the clock of the series that it is read from."""
        steps = [node.id for node in sink.route.histories if node.id in self._clocks]
        places = {name: each for step in steps for name, each in self._clocks[step].places.items()}
        leads = {name: each for step in steps for name, each in self._clocks[step].leads().items()}
        jumps = {name: each for step in steps for name, each in self._clocks[step].jumps().items()}

        @cache
        def finder() -> LoggerFinder[str]:
            stored = self._context.host.load_kind(Kind.POSITION)
            names = {*places, *(name for step in steps for name in known_series(stored.get(step, {})))}
            return LoggerFinder({("", name): name for name in sorted(names, key=places.__contains__)})

        def logger_of(sensor: str, series: str) -> str | None:
            last = register.sensors[sensor][-1] if sensor in register.sensors else None
            return finder().find("", last.series, last.channel) if last else None

        return PlacedLog(sink.log, entries, places, leads, jumps, logger_of)

    def _watch_register(self, sink: ReadingsSink, register: Register) -> Board:
        entries = Entries(self._stored.get(sink.id, {}))
        log = self._placed(sink, entries, register)
        board = Board(entries, log, self._settings(register.checksum), sink.has_started_over)
        if self._policy.silence.patterns or not board.is_current:
            board.take_news()
            make = partial(Checks, self._policy.alarms, register, {})
            checks = register.remembered(("checks", repr(self._policy.alarms)), make)
            self._look_at_each(board, sink.run, partial(_from_register, register), checks)
            board.save(None)
            _report_units(
                sink.run, list(_faults_of_raw_units(sink.run, board, register)), _NEW_ROW.format("")
            )
        self._keep(sink.run, entries)
        if not board.is_current:
            self._report_unmatched(sink.run, board, register)
        return board

    def _settings(self, *facts: object) -> int:
        policy = self._policy
        return zlib.crc32(repr((policy.alarms, policy.silence, policy.calendar, facts)).encode())

    def _look_at_each(self, board: Board, run: StepRun, describe: Describe, checks: Checks) -> None:
        board.describe(describe, checks)
        board.assess(self._policy, self._now)
        self._report_conditions(run, board)
        if self._policy.alarms or run.problems.sensors_with(ALARM):
            self._judge(run, board, checks)

    def _keep(self, run: StepRun, entries: Entries) -> None:
        self._changes.entries |= {
            (run.node.id, Kind.SENSORS, key): new for key, new in entries.take_changes().items()
        }

    def _report_conditions(self, run: StepRun, board: Board) -> None:
        """A problem is reported when it begins, so one that was dismissed stays away until it begins anew."""
        heard = {name for name, latest in board.sensors.items() if latest.heard is not None}
        unheard = run.problems.awaited_sensors() - heard
        for condition, name in PROBLEM_OF.items():
            for sensor in run.problems.sensors_with(name):
                if board.problems.get(sensor) != condition and sensor not in unheard:
                    run.problems.clear_sensor(name, sensor)
        for sensor, present in board.problems.items():
            if sensor not in board.before or board.before[sensor].condition != present:
                run.problems.report_sensor(
                    findings.of_condition(sensor, board.sensors[sensor], self._policy.calendar.zone)
                )

    def _judge(self, run: StepRun, board: Board, checks: Checks) -> None:
        assignment, policy = self._assignment, self._policy
        tasks = board.tasks(
            is_recalculating=bool(
                assignment.replay or assignment.reread or assignment.trigger == Trigger.BACKFILL
            )
        )
        judge = Judge((assignment.pipeline_id, run.node.id), board.log, checks, board.sensors)
        with assignment.workspace.store.read() as db:
            judge.load(db, tasks)
        verdict = judge.judge(tasks, self._now)
        if verdict:
            self._changes.writes.append(verdict.save)
        found = []
        for alarm in verdict.standing:
            finding = findings.of_alarm(alarm, board.sensors[alarm.sensor].unit, policy.calendar.zone)
            found.append(
                finding if policy.alarms[alarm.rule].has_own_recipients else finding._replace(rule=None)
            )
        run.problems.replace_alarms(found)

    def _report_unmatched(self, run: StepRun, board: Board, register: Register) -> None:
        """A row that is in force and has matched no reading is most often a misspelt name."""
        unmatched = []
        for name in register.by_logger:
            latest, period = board.sensors.get(name), register.sensors[name][-1]
            is_overdue = latest is None or latest.seen < period.since < self._now - DAY
            if is_overdue and period.since <= self._now < period.until:
                unmatched.append(f"{name} (row {(period.row or 0) + 1}, {period.place})")
        if not unmatched or not any(feed.history.rows.parts for feed in self._sources):
            run.problems.clear(UNMATCHED)
        elif board.has_other_sensors or run.problems.has(UNMATCHED):
            run.problems.report(
                UNMATCHED,
                f"no readings match {counted(len(unmatched), 'row')} of the register: {listed(unmatched)}",
                "`pipedeck register check NAME` lists the channels that there are.",
                len(unmatched),
            )

    def _report_idle_alarms(self, boards: Iterable[Board]) -> None:
        """An alarm that cannot go off must not pass for one that is quiet."""
        run = self._sources[0].run if self._sources else self._sinks[0].run
        names = [name for board in boards for name in board.sensors] if self._policy.alarms else []
        names += [name for register in self._registers.values() for name in register.by_logger]
        if faults := list(self._faults_of_alarms(names)) if names else []:
            run.problems.report(
                IDLE_ALARMS, "; ".join(faults[:3]), "Mend the pipeline's `alarms`, or the register."
            )
        else:
            run.problems.clear(IDLE_ALARMS)

    def _faults_of_alarms(self, names: Sequence[str]) -> Iterator[str]:
        for rule in self._policy.alarms:
            which, matches = f"the alarm on {', '.join(rule.sensors)}", matcher(*rule.sensors)
            if not any(map(matches, names)):
                yield f"{which} matches no sensor"
                continue
            registers = [each for each in self._registers.values() if any(map(matches, each.by_logger))]
            for column in rule.columns:
                if not registers:
                    yield f"{which} takes a limit from the column {column}, but its sensors are in no register"
                for register in registers:
                    yield from (
                        f"for {which}, {mistake.strip().rstrip('.')}"
                        for mistake in register.mistakes_in(column)
                    )

    def _forget(self, step: str) -> None:
        """The step was taken out of the pipeline, so nothing would ever end its sensors' problems."""
        problems = [key for key, entry in self._context.problems.get(step, {}).items() if "sensor" in entry]
        self._changes.entries |= {(step, Kind.PROBLEM, key): None for key in problems}
        self._changes.entries |= {(step, Kind.SENSORS, key): None for key in self._stored[step]}
        self._changes.writes.append(
            lambda db: stored.end_alarms(db, self._assignment.pipeline_id, step, self._now)
        )


def _report_units(run: StepRun, faults: list[str], hint: str) -> None:
    if faults:
        run.problems.report(OTHER_UNIT, "; ".join(faults[:3]), hint, len(faults))
    else:
        run.problems.clear(OTHER_UNIT)


def _unjudged(board: Board, later: LaterSensors, checks: Checks) -> Iterator[str]:
    """The sensors whose newest readings have left their alarms behind by coming in another unit."""
    for name, (former, first, unit) in later.items():
        new, old = board.sensors.get(name), board.sensors.get(former)
        if (
            new
            and not (old and (old.time or 0) > (new.time or 0))
            and checks.of(former)
            and not checks.of(name)
        ):
            yield f"{former} changed its unit from {first} to {unit}, and no alarm has a limit for {name}"


def _unread(board: Board, later: LaterSensors, registers: Iterable[Register]) -> Iterator[str]:
    """The sensors of a register that still read a heading in a unit which its logger has left."""
    headings: defaultdict[str, list[str]] = defaultdict(list)
    for name, (former, *_) in later.items():
        headings[former].append(name)
    for former, others in headings.items():
        times = {name: board.sensors[name].time or 0 for name in (former, *others) if name in board.sensors}
        newest = max(times, key=times.__getitem__)
        series, now = board.sensors[newest].series, times[newest]
        for register, left in product(registers, (name for name in times if times[name] < now)):
            old, new = column_of(left, series), column_of(newest, series)
            for sensor in register.reading_at(now, series, old):
                yield f"{sensor} has no value, as {old} changed its unit and is now the channel {new}"


def _faults_of_raw_units(run: StepRun, board: Board, register: Register) -> Iterator[str]:
    from core.sensors.calibration.raw_units import RawUnits

    return RawUnits(register, run.state[Kind.TYPES]).faults(board.sensors)


def _register_of(run: StepRun) -> Register:
    assert isinstance(run.node.step, Calibrator)
    return run.node.step.register(run)


def _from_register(register: Register, name: str, latest: Latest) -> tuple[Latest, About] | None:
    if name not in register.sensors:
        return None
    first, last = register.sensors[name][0], register.sensors[name][-1]
    since, until = (None if time in (EARLIEST, LATEST) else time for time in (first.since, last.until))
    alike = groupby(register.sensors[name], key=lambda period: period.unit or None)
    units = [(next(periods).since, unit) for unit, periods in alike]
    about = About(last.channel, since, until, units=units if len(units) > 1 else ())
    return latest._replace(series=last.series, unit=last.unit or None), about
