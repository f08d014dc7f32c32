"""A logger API and a monitoring platform that tests control, and a way to kill a run at any boundary."""

from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest

from console.demo.loopback import Reply
from core.connections.http.network import GuardedTransport
from core.connections.sql.writer import TableWriter
from core.engine.reports import Trigger
from core.engine.running.graph_run import GraphRun
from core.errors import PipedeckError
from core.operations.running.runs import resync_window
from core.operations.running.state import show_state
from core.tables.window import Window
from store.database import Store

SQL = {"use": "write_sql", "url": "sqlite:///out.db", "table": "readings"}
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


class Loggers:
    """Answers newest first, in pages, as that is the order in which a careless position loses most."""

    def __init__(self, serve):
        self.readings = {}
        self.page, self.cap = 10_000, None
        self.interfere = lambda call: None
        self.site = serve(self._answer)

    def add(self, sensor, *times, value=1.5):
        self.readings |= {(sensor, at): value for at in times}

    def step(self, **settings):
        return {
            "use": "read_http",
            "url": self.site.url,
            "params": {"from": "{{ since }}", "to": "{{ until }}"},
            "records": "data",
            "paging": {"token": "next", "param": "skip"},
            "time": "at",
            "series": "sensor",
        } | settings

    def asked(self):
        """The start of each window that was asked for since the last look."""
        calls, self.site.calls[:] = list(self.site.calls), []
        return [datetime.fromisoformat(call.query["from"]) for call in calls if "skip" not in call.query]

    def _answer(self, call):
        if reply := self.interfere(call):
            return reply
        since, until = (datetime.fromisoformat(call.query[end]) for end in ("from", "to"))
        rows = [
            {"sensor": sensor, "at": at.isoformat(), "value": value}
            for (sensor, at), value in sorted(
                self.readings.items(), key=lambda item: item[0][1], reverse=True
            )
            if (since <= at <= until or at.year == 2099) and call.query.get("sensor", sensor) == sensor
        ][: self.cap]
        start = int(call.query.get("skip", 0))
        end = start + self.page
        return {"data": rows[start:end], "next": end if end < len(rows) else None}


class Platform:
    """Keeps all that it is sent, twice if need be, unless a request repeats an idempotency key."""

    def __init__(self, serve):
        self.sensors, self.received = [], []
        self.interfere = lambda call: None
        self._answered = {}
        self.site = serve(self._answer)

    def step(self, **settings):
        return {
            "use": "write_http",
            "destination": {
                "create": {"url": self.site.url + "/sensors", "json": {"name": "{{ series }}"}},
                "id": "id",
            },
            "url": self.site.url + "/sensors/{{ destination }}",
            "json": {"time": "{{ at }}", "value": "{{ value }}"},
            "batch": 100,
            "idempotent": True,
        } | settings

    def held(self):
        return {(self.sensors[sensor], at): value for sensor, at, value in self.received}

    def _answer(self, call):
        if reply := self.interfere(call):
            return reply
        key = call.headers["idempotency-key"]
        if key not in self._answered:
            self._answered[key] = call.body, self._take(call)
        body, reply = self._answered[key]
        return reply if body == call.body else Reply({"error": "another request under a used key"}, 409)

    def _take(self, call):
        if call.path == "/sensors":
            self.sensors.append(call.json["name"])
            return {"id": len(self.sensors) - 1}
        sensor, rows = (
            int(call.path.rpartition("/")[2]),
            call.json if isinstance(call.json, list) else [call.json],
        )
        self.received += [(sensor, datetime.fromisoformat(row["time"]), row["value"]) for row in rows]
        return {}


@pytest.fixture
def loggers(serve):
    return Loggers(serve)


@pytest.fixture
def platform(serve):
    return Platform(serve)


def every(step, first, last):
    return [first + count * step for count in range((last - first) // step + 1)]


def stored(deck):
    rows = deck.sql("select sensor, at, value from readings")
    found = {(sensor, datetime.fromisoformat(at)): value for sensor, at, value in rows}
    assert len(found) == len(rows)
    return found


def positions(deck, name="test"):
    return {position.series: position.last_reading for position in show_state(deck.workspace, name).positions}


def resync(deck, name="test", **expected):
    return deck.run(name=name, trigger=Trigger.RESYNC, window=resync_window(deck.workspace, name), **expected)


def backfill(deck, since, until, *series):
    return deck.run(trigger=Trigger.BACKFILL, window=Window(since, until, series))


@contextmanager
def killed_at(boundary):
    """From this boundary on, the run can reach neither the store, a database nor a server."""
    left, running = boundary, False

    def fused(work):
        def attempt(*arguments):
            nonlocal left
            if running and (left := left - 1) < 0:
                raise PipedeckError("killed")
            return work(*arguments)

        return attempt

    def run(flow, work=GraphRun.run):
        nonlocal running
        running = True
        try:
            work(flow)
        finally:
            running = False

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GraphRun, "run", run)
        patch.setattr("core.service.worker.host.PROGRESS_SECONDS", 60)
        for owner, name in ((Store, "write"), (TableWriter, "write"), (GuardedTransport, "handle_request")):
            patch.setattr(owner, name, fused(getattr(owner, name)))
        yield
