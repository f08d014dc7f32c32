"""Keeps the latest of one step's sensors up to date with the step's log."""

from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from functools import cached_property
from typing import Any

import pyarrow.compute as pc

from core.clock import DAY
from core.sensors.alarms.checks import Checks
from core.sensors.alarms.judge import Task
from core.sensors.clocks.placed import STRAY, PlacedLog
from core.sensors.latest import (
    ABOUT,
    LATEST_READINGS,
    MARK,
    NEWEST_ROWS,
    PROBLEM_OF,
    About,
    Condition,
    Latest,
    NewestRow,
    load_about,
    load_latest,
    packed,
)
from core.sensors.logs.calibrated import CalibratedLog
from core.sensors.logs.log import News, add_news, each_sensor
from core.sensors.quality.rules import FlaggedPeriod
from core.sensors.timeline import LATEST
from core.sensors.watch import steady
from core.sensors.watch.conditions import condition_of, needs_rhythm, patience, rhythms
from core.sensors.watch.policy import WatchPolicy

MOST_SENSORS = 100_000
_STILL_NEWS = 7 * DAY
"""Late readings that fill a gap are a backlog too, if they lie within this long of the newest."""
_NOTHING = About()

Describe = Callable[[str, Latest], tuple[Latest, About] | None]
"""Fills in what a log does not know of a sensor, such as its unit. None if it is no sensor any more."""
NewestRows = Callable[[int], Iterable[Mapping[str, NewestRow] | None]]
Units = list[list[str | None]]
"""Each of a source's columns of numbers, with its unit."""


class Board:
    def __init__(
        self, entries: MutableMapping[str, Any], log: PlacedLog, settings: int, starts_over: bool
    ) -> None:
        """`settings` differs whenever anything but the readings has changed."""
        self._entries, self.log, self._mark = entries, log, entries.get(MARK, {})
        self._after: int = -1 if starts_over else self._mark.get("change", -1)
        self._settings, self._is_edited = settings, self._mark.get("settings") != settings or self._after < 0
        self.is_current = self._after >= log.last_change and not (self._is_edited or log.has_changed)
        self.is_too_large: bool = self._after >= 0 and self._mark.get("is_too_large", False)
        self._has_moved_on = False
        self._news: dict[str, News] = {}
        self._flagged: Sequence[FlaggedPeriod] = ()

    @cached_property
    def before(self) -> dict[str, Latest]:
        return load_latest(self._entries)

    @cached_property
    def sensors(self) -> dict[str, Latest]:
        return dict(self.before) if self._after >= 0 else {}

    @cached_property
    def about(self) -> dict[str, About]:
        return {} if self._is_edited else dict(self._about_before)

    @cached_property
    def problems(self) -> dict[str, str]:
        """The conditions that are problems, after `assess`. A register's sensor speaks for its channel."""
        return {
            name: latest.condition
            for name, latest in self.sensors.items()
            if latest.condition in PROBLEM_OF and not self.about.get(name, _NOTHING).is_registered
        }

    @property
    def has_other_sensors(self) -> bool:
        if self._is_edited or self.is_current or self._has_moved_on:
            return self._is_edited
        return self.sensors.keys() != self.before.keys()

    @cached_property
    def _about_before(self) -> dict[str, About]:
        return load_about(self._entries)

    def move_on(self, newest_rows: NewestRows, units: Units, admits_new: bool, policy: WatchPolicy) -> bool:
        """Take in a source's news by series, and save that. False if its sensors need a look."""
        if (self._is_edited and self._entries) or self.is_too_large or self.log.has_changed:
            return False
        known_units, known = self._entries.get(NEWEST_ROWS, (units, {}))
        if known_units != units or (self._entries and NEWEST_ROWS not in self._entries):
            return False
        arrivals = newest_rows(self._after)
        rows = steady.moved_on(known, arrivals, admits_new, patience("", "", policy), MOST_SENSORS)
        if rows is None:
            return False
        self.is_too_large = steady.count_values(rows) > MOST_SENSORS
        if self.is_too_large:
            self._entries.clear()
        else:
            self._entries[NEWEST_ROWS] = [units, rows]
        self._flagged = self._mark.get("flagged", ())
        self._save_mark()
        self._after, self._has_moved_on = max(self._after, 0), True
        return True

    def take_news(self, flagged: Sequence[FlaggedPeriod] = ()) -> None:
        """A log of channels has no change for the periods that people flag, so those are given here."""
        known = self._news
        news_by_file = () if self.is_too_large else self.log.news(self._after)
        for found in news_by_file:
            add_news(known, found)
            if len(known.keys() | self.sensors.keys()) > MOST_SENSORS:  # Its series are ids of events.
                self.is_too_large, self.sensors = True, {}
                known.clear()
                return
        self._flagged = flagged
        edited = set(flagged) ^ {FlaggedPeriod(*each) for each in self._mark.get("flagged", ())}
        for name, first, *_ in (period for period in edited if period.sensor in self.sensors):
            self._doubt(name, first)
        # A register's sensor is one even if it has never had a value. A source's empty column is none.
        lost, is_register = [], isinstance(self.log.unplaced, CalibratedLog)
        for name, news in known.items():
            old = self.sensors.get(name)
            if old or news.heard is not None or is_register:
                self.sensors[name] = _with_news(old, news)
            if old and _has_lost_its_latest(old, news):
                lost.append(name)
        self._look_back(list(dict.fromkeys([*lost, *self._unsettled()])))

    def describe(self, describe: Describe, checks: Checks) -> None:
        undescribed = list(self.sensors) if self._is_edited else self.sensors.keys() - self.before.keys()
        for name in undescribed:
            if (described := describe(name, self.sensors[name])) is None:
                del self.sensors[name]
                continue
            self.sensors[name], about = described
            if rules := checks.checksum(name):
                about = about._replace(rules=rules, limits=checks.present_limits(name))
            if about != _NOTHING:
                self.about[name] = about

    def tasks(self, is_recalculating: bool) -> dict[str, Task]:
        """The sensors whose alarms may have changed."""
        tasks = {}
        for name in self._changed():
            if not (rules := self.about.get(name, _NOTHING).rules):
                continue
            known_until = self.before[name].time if name in self.before else None
            if known_until is None:
                news_from = LATEST
            else:
                news_from = known_until if is_recalculating or self._is_edited else known_until - _STILL_NEWS
            # All of a new sensor's readings are in its news, which tell whether any has reached a limit.
            series = self.sensors[name].series
            placed, jumps = self.log.newly_placed(name, series), self.log.jumps(name, series)
            if name in self.before and rules != self._about_before.get(name, _NOTHING).rules:
                tasks[name] = Task(None, known_until, news_from, placed, jumps)
            elif name in self._news:
                tasks[name] = Task(self._news[name], known_until, news_from, placed, jumps)
        return tasks

    def assess(self, policy: WatchPolicy, now: int) -> None:
        due = (
            self.sensors
            if policy.silence.patterns
            else {name: self.sensors[name] for name in self._changed()}
        )
        if quiet := {name: latest for name, latest in due.items() if needs_rhythm(name, latest, policy)}:
            for name, rhythm in rhythms(self.log, quiet):
                self.sensors[name] = due[name] = due[name]._replace(rhythm=rhythm)
        for name, latest in due.items():
            until = self.about.get(name, _NOTHING).until
            has_ended = until is not None and until <= now
            own_now = now + self.log.lead(name, latest.series)
            condition = Condition.RETIRED if has_ended else condition_of(name, latest, policy, own_now)
            if condition != latest.condition:
                self.sensors[name] = latest._replace(condition=condition)

    def save(self, units: Units | None) -> None:
        """`units` are given for a source's channels."""
        self._entries[LATEST_READINGS] = packed(self.sensors)
        if self.about != self._about_before:
            self._entries[ABOUT] = packed(self.about)
        if units is not None:
            columns = (str(column) for column, _ in units)
            self._entries[NEWEST_ROWS] = [units, steady.steady_rows(self.sensors, self.about, columns)]
        self._save_mark()

    def _save_mark(self) -> None:
        self.log.save(self._entries)
        self._entries[MARK] = {
            "change": max(self.log.last_change, self._after, 0),
            "settings": self._settings,
            "flagged": list(map(list, self._flagged)),
            "is_too_large": self.is_too_large,
        }

    def _changed(self) -> Iterable[str]:
        return (
            list(self.sensors) if self._is_edited else [name for name in self._news if name in self.sensors]
        )

    def _doubt(self, name: str, first: int) -> None:
        """Any of the sensor's readings from this time on may have changed."""
        news = News("", first, self.sensors[name].seen, None, None, None, -1e308, 1e308, first, LATEST)
        add_news(self._news, {name: news})

    def _unsettled(self) -> list[str]:
        """The sensors whose readings that were dated ahead have new places, or are among their news."""
        found = []
        for name in self.sensors if self.log.has_changed else self._news.keys() & self.sensors.keys():
            first = self.log.unsettled_from(name, self.sensors[name].series, self._news.get(name))
            if first is not None:
                self._doubt(name, first)
                found.append(name)
        return found

    def _look_back(self, names: list[str]) -> None:
        """For sensors whose latest reading was withdrawn, has lost its value or was dated ahead."""
        known = {name: self.sensors.pop(name) for name in names}
        for number, rows in each_sensor(self.log.read([(name, known[name].series) for name in names])):
            name = names[number]
            rows = rows.filter(pc.not_equal(rows["note"], STRAY).fill_null(True)) or rows
            valued = rows.filter(rows["value"].is_valid())[-1:].to_pylist() or [{}]
            self.sensors[name] = known[name]._replace(
                first=min(known[name].first, rows["time"][0].as_py()),
                seen=rows["time"][-1].as_py(),
                heard=pc.max(rows["time"].filter(rows["raw"].is_valid())).as_py(),
                rhythm=None,
                **{field: valued[0].get(field) for field in ("time", "value", "flag", "note")},
            )


def _with_news(old: Latest | None, news: News) -> Latest:
    if old is None:
        old = Latest(news.series, None, news.first, news.seen, None, None, None, None, None)
    newer = old if news.time is None or (old.time is not None and old.time > news.time) else news
    heard = old.heard if news.heard is None else max(news.heard, old.heard or news.heard)
    return Latest(
        old.series,
        news.unit or old.unit,
        min(old.first, news.first),
        max(old.seen, news.seen),
        heard,
        newer.time,
        newer.value,
        newer.flag,
        newer.note,
        old.rhythm if heard == old.heard else None,
        old.condition,
    )


def _has_lost_its_latest(old: Latest, news: News) -> bool:
    if old.heard is None or news.first_void is None or news.last_void is None:
        return False
    last = old.heard if old.time is None else old.time
    return news.first_void <= last <= news.last_void and (news.time is None or news.time < last)
