"""Stand-ins for the platforms that presets write to, with their documented answers to repeats and bad rows."""

import re
from collections import Counter, defaultdict
from datetime import datetime

from console.demo.loopback import Reply
from core.clock import Clock
from tests.support.clouds import KEY, Quota


class Platform:
    login = (f"headers.X-Api-Key={KEY}",)

    def __init__(self, clock=None):
        self.clock = clock or Clock()
        self.series = defaultdict(list)
        """Times and values, in the order in which they came."""
        self.loses_next_answer = False

    def __call__(self, call):
        if call.headers.get("x-api-key") != KEY:
            return Reply({"error": {"code": 401, "message": "Unauthorized"}}, 401)
        if call.method == "GET":
            return self.read(call)
        reply = self.write(call)
        is_lost, self.loses_next_answer = self.loses_next_answer, False
        return Reply({"message": "Gateway Timeout"}, 504) if is_lost else reply

    def between(self, name, first, last):
        ends = datetime.fromisoformat(first), datetime.fromisoformat(last)
        return [row for row in self.series[name] if ends[0] <= datetime.fromisoformat(row[0]) <= ends[1]]


class Frost(Platform):
    """It keeps a time twice, and refuses single rows within a 201."""

    preset, place, values = "sensorthings", "7", {"datastream": 7}

    def write(self, call):
        assert call.path == "/v1.1/CreateObservations"
        answers = []
        for group in call.json:
            assert group["components"] == ["phenomenonTime", "result"]
            for time, value in group["dataArray"]:
                if type(value) in (int, float) and value < 1000:
                    self.series[str(group["Datastream"]["@iot.id"])].append((time, value))
                    answers.append("http://localhost/v1.1/Observations(1)")
                else:
                    answers.append("error result is out of range")
        return Reply(answers, 201)

    def read(self, call):
        name = re.fullmatch(r"/v1.1/Datastreams\((\d+)\)/Observations", call.path)[1]
        condition, skipped = call.query["$filter"], int(call.query.get("$skip", 0))
        ends = re.fullmatch(r"phenomenonTime ge (\S+) and phenomenonTime le (\S+)", condition).groups()
        found = self.between(name, *ends)[skipped:]
        page = {"value": [{"phenomenonTime": time.replace("Z", ".000Z")} for time, _ in found[:4]]}
        onward = {"@iot.nextLink": f"Observations?$filter={condition}&$skip={skipped + 4}"}
        return page | onward if found[4:] else page


class HydroServer(Platform):
    preset, place, values = "hydroserver", "0198-ab", {"datastream": "0198-ab"}

    def write(self, call):
        name = re.fullmatch("/api/data/datastreams/(.+)/observations/bulk-create", call.path)[1]
        assert (call.query["mode"], call.json["fields"]) == ("insert", ["phenomenonTime", "result"])
        rows = list(map(tuple, call.json["data"]))
        if any(value is None for _, value in rows):
            return Reply({"detail": "Internal Server Error"}, 500)
        if dict(rows).keys() & dict(self.series[name]).keys():
            return Reply({"detail": "Duplicate phenomenonTime"}, 409)
        self.series[name] += rows
        return Reply(None, 201)

    def read(self, call):
        name, query = re.fullmatch("/api/data/datastreams/(.+)/observations", call.path)[1], call.query
        found = self.between(name, query["phenomenon_time_min"], query["phenomenon_time_max"])
        size, page = int(query.get("page_size", 100)), int(query.get("page", 1))
        if size > 1000:
            return Reply({"detail": "page_size is at most 1000"}, 422)
        return {"fields": ["phenomenonTime", "result"], "data": found[(page - 1) * size : page * size]}


class Eagle(Platform):
    preset, place, values = "eagle_io", "north", {"node": "@dam"}

    def __init__(self, clock=None, daily=20_000):
        super().__init__(clock)
        self.quota, self.daily = Quota(self.clock, 350, 300), daily
        self.arrived, self.is_overloaded = Counter(), False

    def __call__(self, call):
        if not self.quota.admits():
            return Reply({"error": {"code": 429, "message": "Too many requests"}}, 429)
        return super().__call__(call)

    def count(self, records):
        """An overload raises an alarm in the platform, of which the sender is not told."""
        today = self.clock.now().date().isoformat()
        dated = Counter(time[:10] for rows in self.series.values() for time, _ in rows)
        if dated[today]:
            self.arrived[today] += records
        self.is_overloaded |= max(self.arrived[today], *dated.values()) > self.daily

    def write(self, call):
        assert (call.method, call.path) == ("PUT", "/api/v1/nodes/@dam/historic")
        document = call.json
        times = [row["ts"] for row in document["data"]]
        if len(call.body) > 5_000_000:
            return Reply({"error": {"code": 413, "message": "Too large"}}, 413)
        if (document["docType"], document["version"]) != ("jts", "1.0") or times != sorted(times):
            return Reply({"error": {"code": 400, "message": "Not JTS in time order"}}, 400)
        for number, column in document["header"]["columns"].items():
            fresh = {row["ts"]: row["f"][number]["v"] for row in document["data"]}
            self.series[column["series"]] = list((dict(self.series[column["series"]]) | fresh).items())
        self.count(len(times))
        return Reply({"status": {"code": 202, "message": "Operation accepted but not yet complete"}}, 202)
