"""Judges the sensors whose readings have changed, and brings the stored alarms into line."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlmodel import Session

from core.clock import HOUR, span_micros
from core.sensors.alarms.checks import Checks, LimitCheck
from core.sensors.alarms.episodes import AlarmTrigger, Episode, Limits, Start, find_episodes, usable
from core.sensors.alarms.rules import Level
from core.sensors.clocks.order import Jumps
from core.sensors.latest import Latest
from core.sensors.logs.log import Log, News
from core.sensors.timeline import EARLIEST, LATEST, Timeline, column, whole_numbers
from store import sensors as stored
from store.tables.sensors import AlarmRow

_WIDENING = 16


class Task(NamedTuple):
    """A sensor to look at."""

    news: News | None
    """None if its limits have changed."""
    known_until: int | None
    """The time of the last value that it was judged by."""
    news_from: int
    """An alarm that ended before this lay in the past when it was found, and nobody is told of it."""
    placed: Mapping[int, int]
    """The times that readings which were dated ahead have just got. Its stored alarms still have their dates."""
    jumps: Jumps


class Standing(NamedTuple):
    """An alarm that is active, or that has come and gone among readings that nobody had seen."""

    sensor: str
    side: str
    rule: int
    episode: Episode


@dataclass
class AlarmChanges:
    standing: list[Standing] = field(default_factory=list)
    added: list[dict[str, Any]] = field(default_factory=list)
    changed: dict[int, dict[str, Any]] = field(default_factory=dict)
    deleted: list[int] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.deleted)

    def save(self, db: Session) -> None:
        stored.add_alarms(db, self.added)
        stored.change_alarms(db, self.changed)
        stored.delete_alarms(db, self.deleted)


class _Case(NamedTuple):
    sensor: str
    check: LimitCheck
    start: Start
    rows: list[AlarmRow]
    """The stored alarms that are worked out anew."""


class Judge:
    def __init__(
        self, owner: tuple[int, str], log: Log, checks: Checks, sensors: Mapping[str, Latest]
    ) -> None:
        """`owner` is the pipeline's id and the step's."""
        self._owner, self._log, self._checks, self._sensors = owner, log, checks, sensors
        self._stored: defaultdict[tuple[str, str], list[AlarmRow]] = defaultdict(list)
        self._last_ends: Mapping[tuple[str, str], int] = {}

    def load(self, db: Session, tasks: Mapping[str, Task]) -> None:
        first = min((task.news.first for task in tasks.values() if task.news), default=LATEST)
        for row in stored.alarms_since(db, *self._owner, first):
            self._stored[row.sensor, row.side].append(row)
        if any(task.news is None for task in tasks.values()):
            self._last_ends = stored.last_ends(db, *self._owner)
        db.expunge_all()

    def judge(self, tasks: Mapping[str, Task], now: int) -> AlarmChanges:
        verdict = AlarmChanges()
        cases = [case for name, task in tasks.items() for case in self._cases(name, task)]
        for case, episodes in self._episodes(cases):
            self._settle(case, episodes, tasks[case.sensor], verdict)
            self._stored.pop((case.sensor, case.check.side), None)
        for (sensor, _), rows in self._stored.items():
            if rows[-1].until is None:
                self._carry_over(
                    rows[-1], self._checks.of(sensor) if sensor in self._sensors else [], now, verdict
                )
        return verdict

    def _cases(self, sensor: str, task: Task) -> Iterator[_Case]:
        for check in self._checks.of(sensor):
            key, news = (sensor, check.side), task.news
            first = news.first if news else self._last_ends.get(key, EARLIEST) + 1
            rows = [row for row in self._stored.get(key, ()) if row.until is None or row.until >= first]
            is_timed = isinstance(check.trigger.delay, timedelta)
            if not rows:
                if news is None or _may_raise(news, task.known_until, check):
                    yield _Case(sensor, check, Start(first, None, task.jumps), rows)
            elif rows[-1].until is None and _was_moved(rows[-1], task.placed) and is_timed:
                # In their new places its readings may lie too close together to show that it has lasted.
                ongoing = _placed(rows[-1], task.placed)
                start = max(first, ongoing.level_since + 1, ongoing.peak_at + 1)
                yield _Case(sensor, check, Start(start, ongoing, task.jumps), rows)
            elif news and rows[0].until is None and first > max(rows[0].level_since, rows[0].peak_at):
                yield _Case(sensor, check, Start(first, _episode_of(rows[0]), task.jumps), rows)
            else:
                yield _Case(sensor, check, Start(min(first, rows[0].since), None, task.jumps), rows)

    def _episodes(self, cases: Sequence[_Case]) -> Iterator[tuple[_Case, list[Episode]]]:
        """Cases that begin about equally long ago are read together."""
        by_age, newest = defaultdict(list), max((each.seen for each in self._sensors.values()), default=0)
        for case in cases:
            by_age[(max(newest - case.start.time, 0) // HOUR).bit_length() // 2].append(case)
        for waiting in by_age.values():
            look = max(map(_first_look, waiting))
            while waiting:
                short: list[_Case] = []
                yield from self._read_and_find(
                    waiting, min(case.start.time for case in waiting) - look, short
                )
                waiting, look = short, look * _WIDENING

    def _read_and_find(
        self, cases: Sequence[_Case], first: int, short: list[_Case]
    ) -> Iterator[tuple[_Case, list[Episode]]]:
        """Those cases go to `short` whose delay may have begun before `first`."""
        by_sensor = defaultdict(list)
        for case in cases:
            by_sensor[case.sensor].append(case)
        names, unread = list(by_sensor), set(range(len(by_sensor)))
        for rows in self._log.read([(name, self._sensors[name].series) for name in names], first):
            present = pc.unique(rows["sensor"]).to_pylist()
            unread -= set(present)
            readings = usable(rows)
            own = [(number, case) for number in present for case in by_sensor[names[number]]]
            alike: defaultdict[tuple[str, AlarmTrigger], dict[int, _Case]] = defaultdict(dict)
            for (number, case), has_enough in zip(own, _cover_delays(readings, own), strict=True):
                if has_enough or first <= self._sensors[case.sensor].first:
                    alike[case.check.side, case.check.trigger][number] = case
                else:
                    short.append(case)
            for (_, trigger), group in alike.items():
                limits: dict[int, Limits] = {number: case.check.limits for number, case in group.items()}
                found = find_episodes(readings, trigger, limits, {n: case.start for n, case in group.items()})
                yield from ((case, found[number]) for number, case in group.items())
        for case in (case for number in unread for case in by_sensor[names[number]]):
            yield case, [case.start.ongoing] if case.start.ongoing else []

    def _settle(self, case: _Case, episodes: list[Episode], task: Task, verdict: AlarmChanges) -> None:
        """An episode that overlaps a stored alarm is that alarm, and keeps its acknowledgement."""
        unmatched, passed = list(case.rows), []
        for episode in episodes:
            row = next((row for row in unmatched if _overlap(_placed(row, task.placed), episode)), None)
            is_recent = episode.until is None or episode.until > task.news_from
            is_news = is_recent and (row is None or episode.worst > row.worst)
            if row is None:
                verdict.added.append(self._new_row(case, episode, is_news))
            else:
                unmatched.remove(row)
                if episode != _episode_of(row):
                    again = {"awaits_acknowledgement": True, "acknowledged_at": None} if is_news else {}
                    verdict.changed[row.id] = _fields_of(episode) | again
            if episode.until is None:
                verdict.standing.append(Standing(case.sensor, case.check.side, case.check.rule, episode))
            elif is_news:
                passed.append(episode)
        if passed:
            worst = max(passed, key=lambda each: (each.worst, case.check.trigger.sign * each.peak))
            verdict.standing.append(Standing(case.sensor, case.check.side, case.check.rule, worst))
        for row in unmatched:
            if row.until is not None and _was_moved(row, task.placed):  # It lasted, by the dates it had.
                verdict.changed[row.id] = _fields_of(_placed(row, task.placed))
            else:
                verdict.deleted.append(row.id)

    def _carry_over(
        self, row: AlarmRow, checks: Sequence[LimitCheck], now: int, verdict: AlarmChanges
    ) -> None:
        """An active alarm of a sensor with no new reading stands, unless its limit or its sensor has gone."""
        if check := next((check for check in checks if check.side == row.side), None):
            verdict.standing.append(Standing(row.sensor, row.side, check.rule, _episode_of(row)))
        else:
            latest = self._sensors.get(row.sensor)
            verdict.changed[row.id] = _fields_of(_episode_of(row).ended(latest.seen if latest else now))

    def _new_row(self, case: _Case, episode: Episode, is_news: bool) -> dict[str, Any]:
        pipeline_id, step = self._owner
        names = {"pipeline_id": pipeline_id, "step": step, "sensor": case.sensor, "side": case.check.side}
        unit = self._sensors[case.sensor].unit
        return names | _fields_of(episode) | {"unit": unit, "awaits_acknowledgement": is_news}


def _may_raise(news: News, known_until: int | None, check: LimitCheck) -> bool:
    """A reading that goes missing can join the readings on both sides of it into one run."""
    outermost = news.high if check.trigger.side == "above" else news.low
    if outermost is not None and check.trigger.sign * outermost >= check.lowest:
        return True
    has_lost = news.first_void is not None and known_until is not None and news.first_void < known_until
    return has_lost and check.trigger.delay != 1


def _first_look(case: _Case) -> int:
    delay = case.check.trigger.delay
    if isinstance(delay, timedelta):
        return span_micros(delay) + HOUR
    return (delay - 1) * HOUR


def _cover_delays(readings: pa.Table, cases: Sequence[tuple[int, _Case]]) -> Iterator[bool]:
    """Whether the readings reach far enough before each case's start to tell how long a limit had been reached."""
    timeline, sensors = (
        Timeline(column(readings, "sensor"), column(readings, "time")),
        whole_numbers(n for n, _ in cases),
    )
    firsts = timeline.place(sensors, pa.repeat(EARLIEST, len(cases)))
    counts = pc.subtract(timeline.place(sensors, whole_numbers(case.start.time for _, case in cases)), firsts)
    earliest = timeline.times.take(firsts).to_pylist()
    for (_, case), count, time in zip(cases, counts.to_pylist(), earliest, strict=True):
        delay = case.check.trigger.delay
        if time is None:  # Nothing is there to judge.
            yield True
        elif isinstance(delay, int):
            yield count >= delay - 1
        else:
            skipped = sum(last - first for first, last, *_ in case.start.jumps if last > time)
            yield time <= case.start.time - span_micros(delay) - skipped


def _overlap(one: Episode, other: Episode) -> bool:
    return one.since < (other.until or LATEST) and other.since < (one.until or LATEST)


def _was_moved(row: AlarmRow, times: Mapping[int, int]) -> bool:
    """Whether a reading that began, raised or ended it now counts earlier."""
    dates = (row.since, row.level_since, row.until)
    return any(times.get(date, date) < date for date in dates if date is not None)


def _placed(row: AlarmRow, times: Mapping[int, int]) -> Episode:
    since, level_since, peak_at = (
        times.get(date, date) for date in (row.since, row.level_since, row.peak_at)
    )
    until = None if row.until is None else times.get(row.until, row.until)
    return replace(_episode_of(row), since=since, until=until, level_since=level_since, peak_at=peak_at)


def _episode_of(row: AlarmRow) -> Episode:
    found = {each.name: getattr(row, each.name) for each in fields(Episode)}
    return Episode(**found | {"level": Level(row.level), "worst": Level(row.worst)})


def _fields_of(episode: Episode) -> dict[str, Any]:
    return vars(episode) | {"level": int(episode.level), "worst": int(episode.worst)}
