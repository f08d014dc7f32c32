"""Random graphs meet random events. The targets must end as a calculation in plain Python says."""

import csv
import os
import random
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing, suppress
from datetime import datetime, timedelta

import pyarrow.parquet as pq
import pytest

from console.demo.loopback import Reply
from core.datasets.rows import read_rows
from core.operations.admin.backups import back_up, restore
from core.operations.authoring.duplicating import duplicate_pipeline
from core.operations.running.rejects import retry_rejects
from core.service.worker.host import StoreHost
from tests.support.clock import MONDAY_NOON
from tests.support.history import files, problems, put, replay, table

HOUR = timedelta(hours=1)
START = MONDAY_NOON - 60 * HOUR
LOGGERS = ("A", "B")
OWN_KEYS = [
    table("latest", key="logger"),
    {"use": "compute", "id": "site", "columns": {"site": "lower(logger)", "day": "time::DATE"}},
    table("by_site", key=["site", "time"]),
    table("latest_by_site", key="site"),
    table("latest_by_day", key=["logger", "day"]),
]
FAULTS = (-999, 85)
"""Until the rules are loosened, the reader rejects one and a check the other."""
SEEDS = range(int(os.environ.get("PIPEDECK_SEEDS", "6")))


class Site:
    def __init__(self, seed, deck, clock, serve, monkeypatch):
        self.random, self.deck, self.clock, self.patch = random.Random(seed), deck, clock, monkeypatch
        pick = self.random.choice
        self.calibration = pick(["join", "lookup", None])
        self.barometer = pick(["left", "inner", "nearest", None])
        self.ending = pick(["unpivot", "daily", "total", "latest", None])
        self.lists_versions = pick([True, False])
        self.gauge = pick(["id", "ulid", None])
        self.offset, self.name, self.is_strict = 0, "test", True
        self.versions, self.tips = [], []
        self.levels = {logger: {} for logger in LOGGERS}
        self.downloads = {logger: {} for logger in LOGGERS}
        self.pressures, self.gains = {}, {"A": 1, "B": 2}
        self.posts, self.is_down = [], False
        self.api, self.platform = serve(self._give), serve(self._take)
        self.gauge_api = serve(self._give_tips)
        self.the_gauge_tips()
        self.readings_arrive()
        self.first = {logger: min(levels) for logger, levels in self.levels.items()}
        self.pressures_arrive()
        self.a_gain_is_corrected()
        deck.apply(*self.steps())
        deck.run()

    def steps(self):
        steps = []
        if self.gauge:
            asking = {"url": self.gauge_api.url, "params": {"after": "{{ cursor }}"}, "cursor": self.gauge}
            steps.append({"use": "read_http", "id": "gauge", "time": "time", **asking})
            steps.append({"use": "aggregate", "id": "rain", "every": "1d", "columns": {"mm": "sum(mm)"}})
            steps.append(table("rain", id="rain_table"))
        if self.calibration == "join":
            steps.append({"use": "read_files", "id": "gains", "path": "gains.csv"})
        if self.barometer:
            window = {"from": "{{ since }}", "to": "{{ until }}"}
            asking = {"url": self.api.url, "params": window, "overlap": "30d", "start": "30d"}
            if self.lists_versions:
                asking |= {"params": {"after": "{{ cursor }}"}, "cursor": "updated_at"}
            steps.append({"use": "read_http", "id": "baro", "time": "time", **asking})
        reading = {} if self.is_strict else {"missing_in": {"level": []}}
        steps.append(files("in/{logger}_*.csv", id="levels", **reading))
        if self.calibration == "join":
            steps.append({"use": "join", "id": "gain", "right": "gains", "key": "logger"})
        elif self.calibration == "lookup":
            steps.append({"use": "lookup", "column": "logger", "into": "gain", "dictionary": "gains.csv"})
        if self.barometer == "nearest":
            steps.append({"use": "join", "right": "baro", "nearest": "90m"})
        elif self.barometer:
            steps.append({"use": "join", "right": "baro", "key": "time", "how": self.barometer})
        value = f"level * {'gain' if self.calibration else 1} - {'coalesce(p, 0)' if self.barometer else 0}"
        steps.append({"use": "compute", "columns": {"value": f"{value} + {self.offset}"}})
        steps.append({"use": "filter", "where": "level < 90"})
        steps.append({"use": "check", "rules": {"sound": f"level < {80 if self.is_strict else 90}"}})
        steps.append({"use": "select", "id": "rows", "keep": ["logger", "time", "level", "value"]})
        sums = {"by": "logger", "columns": {"value": "sum(value)"}}
        steps += {
            "unpivot": [{"use": "unpivot"}],
            "daily": [{"use": "aggregate", "every": "1d", **sums}],
            "total": [{"use": "aggregate", **sums}],
            "latest": [{"use": "dedupe", "key": "logger"}],
            None: [],
        }[self.ending]
        return [
            *steps,
            {"use": "write_http", "url": self.platform.url, "batch": 50, "retries": 0},
            table(),
            {"use": "write_files", "path": "parts/"},
            {"use": "write_files", "path": "out.csv"},
            {"use": "write_dataset", "dataset": "rows"},
            OWN_KEYS[0] | ({} if self.ending == "daily" else {"input": "rows"}),
            *OWN_KEYS[1:],
        ]

    def _give_tips(self, call):
        read = int if self.gauge == "id" else str
        return [tip for tip in self.tips if tip[self.gauge] > read(call.query["after"])]

    def _give(self, call):
        if self.lists_versions:
            return self.versions
        return [{"time": time.isoformat(), "p": p} for time, p in self.pressures.items()]

    def _take(self, call):
        if self.is_down:
            return Reply({}, 503)
        self.posts += call.json
        return {}

    def _free_times(self, taken):
        times = [START + step * 3 * HOUR for step in range(20)]
        free = [time for time in times if time not in taken]
        return self.random.sample(free, min(len(free), self.random.randint(1, 4)))

    def _write(self, logger, name, rows):
        put(
            self.deck, f"in/{logger}_{name}.csv", "time,level", *((t.isoformat(), v) for t, v in rows.items())
        )

    def _pick(self):
        logger = self.random.choice(LOGGERS)
        return logger, self.random.choice(list(self.levels[logger]))

    def readings_arrive(self):
        """In any order of time, so that many are late."""
        for logger, levels in self.levels.items():
            levels |= {time: self.random.randrange(80) for time in self._free_times(levels)}
            self._write(logger, "live", levels)

    def pressures_arrive(self):
        for time in self._free_times(self.pressures):
            self._set_pressure(time + self.random.choice([0, 0, 1]) * HOUR, self.random.randrange(9))

    def a_pressure_is_corrected(self):
        time = self.random.choice(list(self.pressures))
        self._set_pressure(time, self.pressures[time] + 1)

    def _set_pressure(self, time, value):
        self.clock.advance("1s")
        self.pressures[time] = value
        self.versions.append(
            {"time": time.isoformat(), "p": value, "updated_at": self.clock.now().isoformat()}
        )

    def the_gauge_tips(self):
        """Its records often share a time."""
        for time in self.random.choices([START, START + HOUR, START + 30 * HOUR], k=3):
            number = len(self.tips) + 1
            own = {"ulid": f"01H{number:04}"} if self.gauge == "ulid" else {"id": number}
            self.tips.append({"time": time.isoformat(), "mm": self.random.randint(1, 2), **own})

    def a_line_is_corrected(self):
        logger, time = self._pick()
        self.levels[logger][time] = self.random.choice([self.random.randrange(80), 99])
        self._write(logger, "live", self.levels[logger])

    def a_line_is_deleted(self):
        """Not the oldest, as that is how a file rolls on. A download that has the line too keeps it."""
        logger, time = self._pick()
        if time > self.first[logger] and time not in self.downloads[logger]:
            del self.levels[logger][time]
            self._write(logger, "live", self.levels[logger])

    def faulty_lines_come_and_some_go(self):
        logger = self.random.choice(LOGGERS)
        levels = self.levels[logger]
        times = [time for time in self._free_times(levels) if time > self.first[logger]]
        levels |= {time: self.random.choice(FAULTS) for time in times}
        self._write(logger, "live", levels)
        self.runs()
        for time in times[::2]:
            del levels[time]
        self._write(logger, "live", levels)

    def the_rejects_are_retried(self):
        retry_rejects(self.deck.workspace, self.name)

    def the_rules_are_loosened(self):
        self.is_strict = False
        self.deck.apply(*self.steps(), name=self.name)
        self.the_rejects_are_retried()
        self.runs()

    def a_download_overlaps(self):
        logger = self.random.choice(LOGGERS)
        self.downloads[logger] |= self.levels[logger]
        self._write(logger, self.random.randrange(10**6), self.levels[logger])
        self.runs()

    def a_gain_is_corrected(self):
        self.gains[self.random.choice(LOGGERS)] += 1
        put(self.deck, "gains.csv", "logger,gain", *self.gains.items())

    def the_platform_fails_or_returns(self):
        self.is_down = not self.is_down

    def the_table_is_dropped(self):
        self.deck.sql("DROP TABLE IF EXISTS t")

    def an_edit_is_replayed(self):
        self.is_down = False
        self.offset += 100
        self.deck.apply(*self.steps(), name=self.name)
        replay(self.deck, self.name)

    def a_duplicate_takes_over(self):
        duplicate_pipeline(self.deck.workspace, self.name, self.name + "2")
        self.name += "2"

    def a_backup_is_restored(self):
        backup = back_up(self.deck.workspace, self.deck.folder / f"{self.random.random()}.tar.gz").path
        self.readings_arrive()
        self.runs()
        assert not restore(self.deck.workspace.home, backup).held

    def a_run_is_killed(self):
        saves, real = iter(range(self.random.randrange(8), -99, -1)), StoreHost.save_state

        def save_state(host, changes):
            if next(saves) <= 0:
                raise OSError("killed")
            real(host, changes)

        with self.patch.context() as patch:
            patch.setattr(StoreHost, "save_state", save_state)
            self.deck.run(name=self.name, status=None)

    def runs(self):
        self.clock.advance("10m")
        self.deck.run(name=self.name, status=None if self.is_down else "succeeded")

    def expected(self, ending):
        rows = []
        for logger, levels in self.levels.items():
            for time, level in levels.items():
                pressure = self._pressure_at(time)
                if level < 90 and (pressure is not None or self.barometer != "inner"):
                    value = level * (self.gains[logger] if self.calibration else 1) - (pressure or 0)
                    rows.append((logger, time, level, value + self.offset))
        if ending == "unpivot":
            cells = ((row[:2], {"level": row[2], "value": row[3]}) for row in rows)
            return {(*key, name): value for key, values in cells for name, value in values.items()}
        if ending == "latest":
            return {(logger,): value for logger, _, _, value in sorted(rows)}
        totals = defaultdict(int)
        for logger, time, _, value in rows:
            totals[
                {"daily": (logger, time.replace(hour=0)), "total": (logger,)}.get(ending, (logger, time))
            ] += value
        return dict(totals)

    def _pressure_at(self, time):
        if self.barometer != "nearest":
            return self.pressures.get(time) if self.barometer else None
        near = sorted((abs(at - time), at) for at in self.pressures if abs(at - time) <= 1.5 * HOUR)
        return self.pressures[near[0][1]] if near else None

    def keyed(self, records):
        """In their order, so that the last that was posted for a key stands."""
        names = {"unpivot": ["logger", "time", "name"], "total": ["logger"], "latest": ["logger"]}
        for record in records:
            if isinstance(record.get("time"), str):
                record = record | {"time": datetime.fromisoformat(record["time"])}
            yield (
                tuple(record[name] for name in names.get(self.ending, ["logger", "time"])),
                float(record["value"]),
            )

    def check_own_keys(self):
        if expected := self.expected("daily" if self.ending == "daily" else None):
            latest = {logger: value for (logger, _), value in sorted(expected.items())}
            for name in ("latest", "latest_by_site"):
                assert dict(self.deck.sql(f"SELECT logger, value FROM {name}")).items() >= latest.items(), (
                    name
                )
            daily = {f"{logger} {time:%F}": value for (logger, time), value in sorted(expected.items())}
            rows = self.deck.sql("SELECT logger || ' ' || day, value FROM latest_by_day")
            assert dict(rows).items() >= daily.items()
            rows = self.deck.sql("SELECT logger, time, value FROM by_site")
            stored = {(logger, datetime.fromisoformat(time)): value for logger, time, value in rows}
            assert stored.items() >= expected.items()

    def stored(self):
        folder, found = self.deck.folder, defaultdict(list)
        with closing(sqlite3.connect(folder / "out.db")) as db, suppress(sqlite3.OperationalError):
            db.row_factory = sqlite3.Row
            found["table"] = list(map(dict, db.execute("SELECT * FROM t")))
        for path in folder.glob("parts/*.parquet"):
            found["folder"] += pq.ParquetFile(path).read().to_pylist()
        with suppress(FileNotFoundError), (folder / "out.csv").open() as file:
            found["file"] = list(csv.DictReader(file))
        if found["folder"]:
            found["dataset"] = [
                row for rows in read_rows(self.deck.workspace, "rows") for row in rows.to_pylist()
            ]
        return {name: list(self.keyed(found[name])) for name in ("table", "folder", "file", "dataset")}


EVENTS = {
    Site.runs: 8,
    Site.readings_arrive: 4,
    Site.pressures_arrive: 3,
    Site.a_pressure_is_corrected: 2,
    Site.the_gauge_tips: 2,
    Site.a_line_is_corrected: 3,
    Site.a_line_is_deleted: 2,
    Site.faulty_lines_come_and_some_go: 3,
    Site.the_rejects_are_retried: 1,
    Site.a_download_overlaps: 1,
    Site.a_gain_is_corrected: 2,
    Site.the_platform_fails_or_returns: 2,
    Site.the_table_is_dropped: 1,
    Site.an_edit_is_replayed: 1,
    Site.a_duplicate_takes_over: 0.5,
    Site.a_backup_is_restored: 0.5,
    Site.a_run_is_killed: 2,
}


@pytest.mark.parametrize("seed", SEEDS)
def test_targets_end_as_a_fresh_load_would_leave_them(seed, deck, clock, serve, monkeypatch):
    site = Site(seed, deck, clock, serve, monkeypatch)
    for event in site.random.choices(list(EVENTS), list(EVENTS.values()), k=18):
        print(event.__name__)
        event(site)
    site.is_down = False
    site.runs()
    before = {name: dict(rows) for name, rows in site.stored().items()}
    site.the_rules_are_loosened()
    expected = site.expected(site.ending)
    for name, rows in site.stored().items():
        assert dict(rows).keys() <= before[name].keys() | expected.keys(), f"a retry revived a row in {name}"

    # A replay would mend what the polls had got wrong, so they are judged first.
    for name, rows in {**site.stored(), "platform": list(site.keyed(site.posts))}.items():
        assert {key: dict(rows).get(key) for key in expected} == expected, name
    site.check_own_keys()
    if site.gauge:
        assert deck.sql("SELECT sum(mm) FROM rain") == [(sum(tip["mm"] for tip in site.tips),)]
    posts = len(site.posts)
    replay(deck, site.name, prune=True)

    for name, rows in site.stored().items():
        assert Counter(rows) == Counter(expected.items()), name
    site.check_own_keys()
    assert len(site.posts) == posts
    assert problems(deck, site.name).keys() <= {"orphans"}
