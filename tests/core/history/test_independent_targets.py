"""A replacement and the other targets of its source must each end as they would with no other beside them."""

import os
import random
import sqlite3
from contextlib import closing, suppress

import pytest

from core.operations.running.rejects import retry_rejects
from tests.support.history import ago, files, problems, put, replay

SEEDS = range(int(os.environ.get("PIPEDECK_SEEDS", "4")))
SOURCES = "files", "api", "query", "cursor"
LOGS, SNAPSHOTS = ("all", "log", "latest", "daily"), ("now", "days")


class Site:
    def __init__(self, seed, deck, serve):
        self.random, self.deck = random.Random(seed), deck
        self.source, self.how = SOURCES[seed % len(SOURCES)], self.random.choice(["join", "lookup", None])
        if self.source == "cursor":  # With no cursor, a join would give an append all rows in every run.
            self.how = None
        self.ask = [{"use": "request", "url": serve(lambda _: {}).url}] * (self.random.random() < 0.3)
        self.readings, self.gains = {}, {"A": 2, "B": 3}
        self.hour = self.first = self.export = 0
        self.most, self.column, self.events = 90, "v", []
        self.api = serve(lambda _: [{"s": s, "time": time, "v": v} for s, time, v in self.shown()])
        deck.sql("CREATE TABLE r (s text, time text, v)", "in.db")
        for _ in range(3):
            self.readings_arrive()

    def shown(self):
        rows = sorted(self.readings.items())
        return [(s, ago(200 - hour), v) for (hour, s), v in rows if hour >= self.first]

    def steps(self, name):
        query = {"use": "read_sql", "url": "sqlite:///in.db", "query": "SELECT * FROM r"}
        source = {
            "files": files("export*.csv"),
            "api": {"use": "read_http", "url": self.api.url},
            "query": query,
            "cursor": query | ({} if name == "logs" else {"cursor": "time"}),  # It is read whole.
        }[self.source] | {"id": "in", "time": "time", "series": "s", "types": {"v": "integer"}}
        gains = {"use": "read_files", "id": "gains", "path": "gains.csv"}
        start = {
            "join": [gains, source, {"use": "join", "right": "gains", "key": "s"}],
            "lookup": [source, {"use": "lookup", "column": "s", "into": "gain", "dictionary": "gains.csv"}],
            None: [source],
        }[self.how]
        value = f"{self.column} * {'gain::INT' if self.how else 1}"

        def into(table, **settings):
            place = {"url": f"sqlite:///{name}.db", "table": table}
            return (
                [{"use": "write_sql", "id": table, **place, **settings}]
                if table in self.targets(name)
                else []
            )

        return [
            *start,
            {"use": "check", "rules": {"ok": f"v < {self.most}"}},
            *self.ask,
            {"use": "compute", "columns": {"w": value}},
            *into("now", mode="replace"),
            *into("all"),
            *into("log", mode="append"),
            *into("latest", key="s"),
            {"use": "aggregate", "by": "s", "every": "1d", "columns": {"w": "sum(w)"}},
            *into("days", mode="replace"),
            *into("daily"),
        ]

    def targets(self, name):
        return {"both": LOGS + SNAPSHOTS, "logs": LOGS, "snapshots": SNAPSHOTS}[name]

    def readings_arrive(self):
        for _ in range(self.random.randint(1, 3)):
            self.hour += self.random.randint(1, 4)
            for s in "AB":
                self.readings[self.hour, s] = self.random.choice([*range(1, 20), 95, "x"])

    def the_oldest_roll_off(self):
        self.readings_arrive()
        self.first = sorted({hour for hour, _ in self.readings})[-3]

    def a_new_export_begins(self):
        (self.deck.folder / f"export{self.export - self.random.randint(0, 1)}.csv").unlink(missing_ok=True)
        self.export += 1

    def a_reading_is_corrected(self):
        self.readings[self.random.choice(list(self.readings)[-4:])] = self.random.choice([21, 22, 95])

    def a_reading_is_deleted(self):
        self.readings.pop(list(self.readings)[-3])
        self.readings_arrive()

    def a_gain_is_corrected(self):
        self.gains[self.random.choice("AB")] = self.random.randint(4, 9)

    def a_gain_is_removed(self):
        self.gains = {"A": self.gains["A"], "C": 1}

    def a_step_breaks_or_is_mended(self):
        self.column = "typo" if self.column == "v" else "v"

    def the_check_is_loosened(self):
        self.most = 99

    def rejects_are_retried(self):
        for name in ("both", "logs"):
            with suppress(Exception):
                retry_rejects(self.deck.workspace, name)

    def all_is_replayed(self):
        for name in ("both", "logs"):
            replay(self.deck, name, status=None, prune=True)

    def run(self):
        put(self.deck, f"export{self.export}.csv", "s,time,v", *self.shown())
        put(self.deck, "gains.csv", "s,gain", *self.gains.items())
        with closing(sqlite3.connect(self.deck.folder / "in.db")) as source, source:
            source.execute("DELETE FROM r")
            source.executemany("INSERT INTO r VALUES (?, ?, ?)", [(s, t, str(v)) for s, t, v in self.shown()])
        return {
            name: self.deck.run(*self.steps(name), name=name, status=None, max_rejects=1).status
            for name in ("both", "logs", "snapshots")
        }

    def rows(self, name, table):
        with suppress(sqlite3.OperationalError):
            return self.deck.sql(f'SELECT s, time, w FROM "{table}" ORDER BY 1, 2, 3', f"{name}.db")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_replacement_and_a_log_do_not_affect_each_other(seed, deck, serve, clock):
    site = Site(seed, deck, serve)
    events = [site.readings_arrive, site.the_oldest_roll_off] * 2 + [
        site.a_new_export_begins,
        site.a_reading_is_corrected,
        site.a_reading_is_deleted,
        site.a_gain_is_corrected,
        site.a_gain_is_removed,
        site.a_step_breaks_or_is_mended,
        site.the_check_is_loosened,
        site.rejects_are_retried,
        site.all_is_replayed,
    ]
    for turn in range(int(os.environ.get("PIPEDECK_TURNS", "5"))):
        for event in site.random.sample(events, 2) if turn else ():
            site.events.append(event.__name__)
            event()
        clock.advance("1m")
        statuses = site.run()
        clock.advance("1m")
        assert (statuses["both"] == "failed") == ("failed" in (statuses["logs"], statuses["snapshots"])), (
            site.events
        )
        for table in LOGS:
            assert site.rows("both", table) == site.rows("logs", table), (table, site.events)
        for table in SNAPSHOTS:
            assert site.rows("both", table) == site.rows("snapshots", table), (table, site.events)
        assert problems(deck, "logs").keys() <= problems(deck, "both").keys(), site.events
    assert site.rows("both", "all") and site.rows("both", "days")
