"""Keeps the latest of one step's sensors up to date with the step's log."""

from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any

import pyarrow.compute as pc

from core.clock import DAY
from core.sensors.alarms.checks import Checks
from core.sensors.alarms.judge import Task
from core.sensors.latest import LATEST_READINGS, MARK, Condition, Latest, load_latest
from core.sensors.logs.log import Log, News, each_sensor
from core.sensors.timeline import LATEST
from core.sensors.watch.conditions import condition_of, needs_rhythm, rhythms
from core.sensors.watch.policy import WatchPolicy

MOST_SENSORS = 100_000
_STILL_NEWS = 7 * DAY
"""Late readings that fill a gap are a backlog too, if they lie within this long of the newest."""

Describe = Callable[[str, Latest], Latest | None]
"""Fills in what a log does not know of a sensor, such as its unit. None if it is no sensor any more."""


class TooManySensors(Exception):
    """The series are the ids of events, and not loggers."""


class Board:
    def __init__(self, entries: MutableMapping[str, Any], log: Log, settings: str, starts_over: bool) -> None:
        """`settings` differs whenever anything but the readings has changed."""
        self._entries, self.log, self._settings = entries, log, settings
        mark = entries.get(MARK, {})
        self._after: int = -1 if starts_over else mark.get("change", -1)
        self._has_other_settings = mark.get("settings") != settings
        self.is_current = self._after >= log.last_change and not self._has_other_settings
        self.before = load_latest(entries)
        self.sensors = {} if starts_over else dict(self.before)
        self._news: dict[str, News] = {}

    def take_news(self, describe: Describe, disowned: Mapping[str, int] = {}) -> None:
        """`disowned` has the sensors with periods newly flagged by hand, each with its first such time."""
        for found in self.log.news(self._after):
            known = self._news
            known |= {name: known[name].then(news) if name in known else news for name, news in found.items()}
            if len(known) + len(self.sensors) > 2 * MOST_SENSORS:
                raise TooManySensors
        for name in disowned.keys() & self.sensors.keys():
            latest, first = self.sensors[name], disowned[name]
            news = News(latest.series, first, latest.seen, None, None, None, -1e308, 1e308, first, LATEST)
            self._news[name] = self._news[name].then(news) if name in self._news else news
        lost = []
        for name, news in self._news.items():
            old = self.sensors.get(name)
            self.sensors[name] = _with_news(old, news)
            if old and _has_lost_its_latest(old, news):
                lost.append(name)
        self._look_back(lost)
        self._describe(
            describe, self.sensors if self._has_other_settings else self._news.keys() - self.before.keys()
        )

    def tasks(self, checks: Checks, is_recalculating: bool) -> dict[str, Task]:
        """The sensors whose alarms may have changed."""
        tasks = {}
        for name in (
            list(self.sensors) if self._has_other_settings else self._news.keys() & self.sensors.keys()
        ):
            old, latest = self.before.get(name), self.sensors[name]
            if self._has_other_settings or old is None or self._after < 0:
                self.sensors[name] = latest = latest._replace(rules=checks.checksum(name))
            if not latest.rules:
                continue
            if old is None or old.time is None:
                tasks[name] = Task(
                    self._news.get(name) if old and old.rules == latest.rules else None, None, LATEST
                )
            elif old.rules != latest.rules:
                tasks[name] = Task(None, old.time, old.time)
            elif name in self._news:
                is_past = is_recalculating or self._has_other_settings
                tasks[name] = Task(
                    self._news[name], old.time, old.time if is_past else old.time - _STILL_NEWS
                )
        return tasks

    def assess(self, policy: WatchPolicy, now: int, has_ended: Callable[[str], bool]) -> None:
        names = list(self.sensors if self._has_other_settings or policy.silence.patterns else self._news)
        due = {name: self.sensors[name] for name in names if name in self.sensors}
        if quiet := {name: latest for name, latest in due.items() if needs_rhythm(name, latest, policy)}:
            for name, rhythm in rhythms(self.log, quiet):
                self.sensors[name] = due[name] = due[name]._replace(rhythm=rhythm)
        for name, latest in due.items():
            condition = Condition.RETIRED if has_ended(name) else condition_of(name, latest, policy, now)
            if condition != latest.condition:
                self.sensors[name] = latest._replace(condition=condition)

    def save(self, **more: Any) -> None:
        if self.sensors != self.before:
            self._entries[LATEST_READINGS] = self.sensors
        self._entries[MARK] = {
            "change": max(self.log.last_change, self._after),
            "settings": self._settings,
            **more,
        }

    def _describe(self, describe: Describe, names: Iterable[str]) -> None:
        for name in list(self.sensors if self._after < 0 else names):
            described = describe(name, self.sensors[name]) if name in self.sensors else None
            if described:
                self.sensors[name] = described
            else:
                self.sensors.pop(name, None)

    def _look_back(self, names: list[str]) -> None:
        """For sensors whose latest reading was withdrawn or has lost its value."""
        known = {name: self.sensors.pop(name) for name in names}
        for number, rows in each_sensor(self.log.read([(name, known[name].series) for name in names])):
            name = names[number]
            valued = rows.filter(rows["value"].is_valid())[-1:].to_pylist() or [{}]
            self.sensors[name] = known[name]._replace(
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
        series=old.series,
        unit=news.unit or old.unit,
        first=min(old.first, news.first),
        seen=max(old.seen, news.seen),
        heard=heard,
        time=newer.time,
        value=newer.value,
        flag=newer.flag,
        note=newer.note,
        rhythm=old.rhythm if heard == old.heard else None,
        rules=old.rules,
        condition=old.condition,
        is_calibrated=old.is_calibrated,
    )


def _has_lost_its_latest(old: Latest, news: News) -> bool:
    if old.time is None or news.first_void is None or news.last_void is None:
        return False
    return news.first_void <= old.time <= news.last_void and (news.time is None or news.time < old.time)
