"""What the fault suite's pipelines read and write: loggers that never stop, and a platform that keeps count."""

import csv
import sqlite3
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from console.demo.loopback import Call, Reply

SOURCES = ("files", "api")
SENSORS = 3
PAGE_ROWS = 50
ANSWER_SECONDS = 0.01
"""Each answer takes a moment, so that kills also fall between a request and its confirmation."""


class World:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.readings: list[dict[str, Any]] = []
        self.answers = 0
        self._first = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)
        self._received: dict[str, dict[int, list[str]]] = {name: defaultdict(list) for name in SOURCES}
        """For each source and reading, the idempotency key of every request that carried it."""
        self._lock = threading.Lock()
        (folder / "logger.csv").write_text("sensor,at,serial\n")

    def log_readings(self, times: int) -> None:
        with self._lock, (self.folder / "logger.csv").open("a") as file:
            for serial in range(len(self.readings), len(self.readings) + times * SENSORS):
                at = (self._first + timedelta(seconds=serial // SENSORS)).isoformat()
                self.readings.append({"sensor": f"S{serial % SENSORS}", "at": at, "serial": serial})
                file.write(f"S{serial % SENSORS},{at},{serial}\n")

    def answer(self, call: Call) -> Reply:
        with self._lock:
            self.answers += 1
            reply = self._page(call) if call.method == "GET" else self._take(call)
        time.sleep(ANSWER_SECONDS)
        return reply

    def _page(self, call: Call) -> Reply:
        since = (datetime.fromisoformat(call.query["from"]) - self._first).total_seconds()
        start = int(call.query.get("start", max(0, int(since)) * SENSORS))
        more = start + PAGE_ROWS < len(self.readings)
        following = f"/readings?from={self._first:%Y-%m-%dT%H:%M:%SZ}&start={start + PAGE_ROWS}"
        return Reply({"data": self.readings[start : start + PAGE_ROWS], "next": following if more else None})

    def _take(self, call: Call) -> Reply:
        if len(call.body) == int(call.headers["content-length"]):  # Its sender may have been killed.
            for row in call.json:
                self._received[call.path.strip("/")][row["serial"]].append(call.headers["idempotency-key"])
        return Reply({})

    def pipelines(self, url: str) -> list[dict[str, Any]]:
        sources = {
            "files": {"use": "read_files", "path": "logger.csv"},
            "api": {
                "use": "read_http",
                "url": f"{url}/readings",
                "params": {"from": "{{ since }}"},
                "records": "data",
                "paging": {"next_url": "next"},
            },
        }
        return [
            {
                "name": name,
                "every": "1s",
                "folder": str(self.folder),
                "steps": [
                    source | {"time": "at", "series": "sensor"},
                    {"use": "write_sql", "url": f"sqlite:///{name}.db", "table": "readings"},
                    {"use": "write_files", "id": "parts", "path": f"{name}-parts/"},
                    {"use": "write_http", "url": f"{url}/{name}", "batch": 10},
                    {"use": "write_files", "id": "sheet", "path": f"{name}.csv"},
                    {
                        "use": "aggregate",
                        "by": "sensor",
                        "every": "1m",
                        "columns": {"serials": "string_agg(serial)"},
                    },
                    {"use": "write_sql", "id": "totals", "url": f"sqlite:///{name}.db", "table": "minutes"},
                ],
            }
            for name, source in sources.items()
        ]

    def repeats(self) -> int:
        """Readings that the platform saw again, under whatever key."""
        return sum(len(keys) > 1 for seen in self._received.values() for keys in seen.values())

    def damage(self) -> dict[str, tuple[int, int]]:
        """For each target, how many readings it lacks and how many it holds twice."""
        held = {}
        for name in SOURCES:
            held[f"{name} to SQL"] = self._in_sql(name)
            held[f"{name} to totals"] = self._in_totals(name)
            held[f"{name} to CSV"] = self._in_csv(name)
            held[f"{name} to Parquet"] = self._in_parquet(name)
            held[f"{name} to HTTP"] = [each for each, keys in self._received[name].items() for _ in set(keys)]
        wanted = Counter(range(len(self.readings)))
        return {
            target: ((wanted - Counter(serials)).total(), (Counter(serials) - wanted).total())
            for target, serials in held.items()
        }

    def _in_sql(self, name: str) -> list[int]:
        with closing(sqlite3.connect(self.folder / f"{name}.db")) as database:
            return [serial for (serial,) in database.execute("SELECT serial FROM readings")]

    def _in_totals(self, name: str) -> list[int]:
        """They are made from the history, so they show what it holds."""
        with closing(sqlite3.connect(self.folder / f"{name}.db")) as database:
            lists = database.execute("SELECT serials FROM minutes").fetchall()
        return [int(serial) for (serials,) in lists for serial in serials.split(",")]

    def _in_parquet(self, name: str) -> list[int]:
        return pq.read_table(self.folder / f"{name}-parts", columns=["serial"])["serial"].to_pylist()

    def _in_csv(self, name: str) -> list[int]:
        with (self.folder / f"{name}.csv").open(encoding="utf-8-sig") as file:
            return [int(row["serial"]) for row in csv.DictReader(file)]
