"""Small pipelines for the tests of operations and commands."""

import json

import pytest

READ = {"use": "read_files", "path": "in/*.csv", "time": "at", "series": "sensor"}
WRITE = {"use": "write_sql", "url": "sqlite:///out.db", "table": "readings"}
ONE_ROW = {"use": "rows", "rows": [{"n": 1}]}


def add_readings(deck, *lines, file="in/a.csv"):
    path = deck.folder / file
    before = path.read_text() if path.exists() else "sensor,at,value\n"
    deck.write(file, before + "".join(f"{line}\n" for line in lines))


@pytest.fixture
def loaded(deck):
    """The pipeline `test` has loaded two readings of sensor A and one of B."""
    add_readings(deck, "A,2026-06-15 10:00,1", "A,2026-06-15 11:00,2", "B,2026-06-15 09:00,3")
    return deck.run(READ, WRITE, every="1h")


class Vendor:
    """A logger API, and a platform that keeps whatever it is sent."""

    def __init__(self, serve):
        self.readings, self.sensors, self.received = [], [], []
        self.api, self.platform = serve(self._give), serve(self._take)
        self.source = {
            "use": "read_http",
            "url": self.api.url,
            "params": {"from": "{{ since }}", "to": "{{ until }}"},
            "time": "at",
            "series": "sensor",
            "start": "30d",
        }
        self.target = {
            "use": "write_http",
            "destination": {
                "create": {"url": self.platform.url + "/new", "json": "{{ series }}"},
                "id": "id",
            },
            "url": self.platform.url + "/{{ destination }}",
            "json": "{{ at }}",
        }

    def log(self, sensor, at):
        self.readings.append({"sensor": sensor, "at": f"2026-06-{at}:00Z", "value": 1})

    def _give(self, call):
        return [each for each in self.readings if call.query["from"] <= each["at"] <= call.query["to"]]

    def _take(self, call):
        if call.path == "/new":
            self.sensors.append(json.loads(call.body))
        else:
            self.received.append((call.path, call.json))
        return {"id": len(self.sensors)}


@pytest.fixture
def vendor(serve):
    return Vendor(serve)
