"""All that lies outside the released workspace: its source files and databases, its targets and its servers."""

import csv
import json
import os
import sqlite3
from base64 import b64encode
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import pyarrow.parquet as pq

from console.demo.loopback import Reply

LAST_RUN = datetime(2026, 6, 15, 12, tzinfo=UTC)
ZONE = "Europe/Berlin"
SECRET = "vendor-key-7Qx2"
SECRET_NOTE = f"the key is now {SECRET}"
TOA5 = """\
"TOA5","{}","CR300","1","1","CPU:well.CR300","1","Hourly"
"TIMESTAMP","RECORD","Level"
"TS","RN","m"
"","","Smp"
"""
_LOGINS = {
    "readings": f"Bearer {SECRET}",
    "notes": f"Bearer {SECRET}",
    "locked": f"Basic {b64encode(b'field:hunter2').decode()}",
}
_TABLES = {
    "weir": "sensor, at, value",
    "calibrated": "sensor, TIMESTAMP AS at, value",
    "totals": "station, readings",
    "gate": "event",
    "vendor": "sensor, at, value",
    "alarms": "id",
    "scada_by_id": "id",
    "scada_by_time": "sensor, at, value",
}


def proxy_settings(url):
    """A server's address is part of stored digests, so the names are fixed and a proxy on any port serves them."""
    return {"http_proxy": url, "HTTP_PROXY": url, "no_proxy": "", "NO_PROXY": ""}


def as_tuple(row):
    """A row's values, the same whichever target spelled them."""
    readers = {"at": datetime.fromisoformat, "value": float}
    return tuple(
        readers[name](value) if name in readers and isinstance(value, str) else value
        for name, value in row.items()
    )


class Field:
    def __init__(self, folder, now):
        self.folder, self._now = folder, now
        self.saved = json.loads((folder / "servers.json").read_text())
        """What the vendor has and what the platform was sent, and some facts for the tests."""
        self.refusals = {}
        """Statuses to answer with, by the first part of the path."""
        self.posts = []

    def save(self):
        (self.folder / "servers.json").write_text(json.dumps(self.saved))

    def append(self, name, text, heading=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text if file.tell() else heading + text)
        os.utime(path, (self._now().timestamp(),) * 2)

    def add_to_weir(self, at, value):
        line = f"W1;{at.astimezone(ZoneInfo(ZONE)):%d/%m/%Y %H:%M};{str(value).replace('.', ',')}\n"
        self.append("incoming/weir.csv", line, "sensor;at;value\n")

    def add_to_borehole(self, station, at, value):
        line = f'"{at:%Y-%m-%d %H:%M:%S}",{int(at.timestamp()) // 60},{value}\n'
        self.append(f"incoming/{station}_Hourly.dat", line, TOA5.format(station))

    def add_to_gate(self, event):
        self.append("incoming/gate.csv", f"north,{event}\n", "gate,event\n")

    def add_to_vendor(self, sensor, at, value):
        """Replaces any reading of that sensor and time."""
        key = {"sensor": sensor, "at": at.isoformat()}
        others = [row for row in self.saved["readings"] if row | key != row]
        self.saved["readings"] = [*others, key | {"value": value}]

    def add_alarm(self, number):
        self.saved["alarms"].append({"id": number, "text": "high level"})

    def add_to_scada(self, number, at, value):
        with closing(sqlite3.connect(self.folder / "scada.db")) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS history (id INTEGER, sensor TEXT, at TEXT, value REAL)")
            db.execute("INSERT INTO history VALUES (?, 'flow', ?, ?)", (number, at.isoformat(), value))

    def add_recording(self, name, word):
        self.append(f"recordings/{name}.txt", f"{name} says {word}\n")
        self.append(f"recordings/{name}.json", json.dumps({"word": word}))

    def answer(self, call):
        route, _, destination = urlsplit(call.path).path[1:].partition("/")
        if call.method == "POST":
            self.posts.append(route)
            return self._as_platform(call, route, destination)
        if self.refusals.get(route) == 401 or call.headers.get("authorization") != _LOGINS.get(route):
            return Reply(status=401)
        rows = self.saved[route]
        if "from" in call.query:
            since, until = (datetime.fromisoformat(call.query[end]) for end in ("from", "to"))
            rows = [row for row in rows if since <= datetime.fromisoformat(row["at"]) <= until]
        if "after" in call.query:
            rows = [row for row in rows if row["id"] > int(call.query["after"])]
            rows.sort(key=lambda row: row["id"])
        return Reply({"data": rows})

    def _as_platform(self, call, route, destination):
        """Keeps whatever it is sent twice. Only `in-flight` heeds idempotency keys."""
        if self.refusals.get(route) == 422:
            return Reply({"error": "not now"}, 422)
        sensors = self.saved["sensors"]
        if route in ("boreholes", "vendor") and not destination:
            sensors.append(call.json["name"])
            return Reply({"id": len(sensors)})
        request = [call.headers["idempotency-key"], call.json]
        if route == "in-flight":
            if request in self.saved["requests"]:
                return Reply({})
            self.saved["requests"].append(request)
        named = {"sensor": sensors[int(destination) - 1]} if destination else {}
        rows = call.json if isinstance(call.json, list) else [call.json]
        self.saved["received"].setdefault(route, []).extend(named | row for row in rows)
        return Reply({}, self.refusals.get(route, 200))

    def targets(self):
        """How often each target holds each row."""
        out, found = self.folder / "out", {}
        with closing(sqlite3.connect(out / "site.db")) as db:
            db.row_factory = sqlite3.Row
            for table, columns in _TABLES.items():
                found[f"table {table}"] = list(map(dict, db.execute(f"SELECT {columns} FROM {table}")))
        for name in ("weir.csv", "gate.csv"):
            rows = csv.DictReader((out / name).read_text().splitlines())
            found[f"file {name}"] = [{key: text or None for key, text in row.items()} for row in rows]
        found["folder boreholes"] = [
            row
            for part in out.glob("boreholes/*.parquet")
            for row in pq.read_table(part, columns=["station", "TIMESTAMP", "Level"]).to_pylist()
        ]
        found |= {f"platform {route}": rows for route, rows in self.saved["received"].items()}
        found["sensors"] = [{"name": name} for name in self.saved["sensors"]]
        found["block calls"] = [{"file": name} for name in (out / "block.log").read_text().split()]
        return {name: Counter(map(as_tuple, rows)) for name, rows in found.items()}
