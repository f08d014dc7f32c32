"""What the pipelines of one connection share: its rate, its places, its pauses and its login."""

import threading
import time
from datetime import timedelta
from itertools import pairwise

import pytest

from console.demo.loopback import Reply
from core.operations.running import runs
from core.service.jobs import claim
from store import connections
from tests.support.cli import cli  # noqa: F401
from tests.support.runs import execute_queued, present
from tests.support.vendor import vendor  # noqa: F401
from tests.support.web import in_turn

NAMES = list("abcde")


def outcomes(deck, names):
    return [deck.run(name=name, status=None).status for name in names]


class TestLimits:
    @pytest.mark.parametrize("is_named", [True, False])
    def test_pipelines_share_one_rate(self, serve, cli, deck, clock, is_named):
        times = []
        site = serve(lambda call: times.append(clock.now()) or [{"a": 1}])
        cli("connection", "add", "slow", site.url, "--set", "rate=6/m")
        step = {"connection": "slow"} if is_named else {"url": site.url, "rate": "6/m"}

        for name in "abc":
            deck.run({"use": "read_http"} | step, name=name)

        assert [round((later - earlier).total_seconds(), 1) for earlier, later in pairwise(times)] == [
            10.5,
            10.5,
        ]

    def test_no_more_requests_are_in_flight_than_the_connection_allows(self, serve, cli, deck):
        lock, in_flight, peaks = threading.Lock(), [], []

        def answer(call):
            with lock:
                in_flight.append(call)
                peaks.append(len(in_flight))
            time.sleep(0.03)
            in_flight.pop()
            return {}

        cli("connection", "add", "api", serve(answer).url, "--set", "parallel=2")
        rows = {"use": "rows", "rows": [{"id": number} for number in range(12)]}

        deck.run(rows, {"use": "request", "connection": "api", "url": "{{ id }}", "parallel": 8})

        assert (len(peaks), max(peaks)) == (12, 2)

    def test_the_place_of_a_run_that_was_killed_is_free_again(self, vendor, deck, workspace):
        vendor.connect("parallel=1")
        vendor.poll("a")
        ended = deck.run(name="a")
        with workspace.store.write() as db:
            connections.traffic(db, "vendor").in_flight = [
                ["token", ended.id, workspace.clock.now().timestamp()]
            ]

        assert deck.run(name="a").seconds == 0

    def test_a_database_takes_only_as_many_runs_at_once_as_it_allows(self, cli, deck, workspace):
        cli("connection", "add", "db", f"sqlite:///{deck.folder}/out.db", "--set", "parallel=1")
        for name in "ab":
            deck.apply(
                {"use": "rows", "rows": [{"id": 1}]},
                {"use": "write_sql", "connection": "db", "table": name, "key": "id"},
                name=name,
            )

        with present(workspace) as node:
            jobs = [claim(workspace, runs.start_run(workspace, name).id, node) for name in "ab"]

        assert [bool(job) for job in jobs] == [True, False]

    def test_a_pause_that_one_pipeline_is_asked_for_keeps_the_others_queued(self, serve, cli, deck, clock):
        site = serve(in_turn(Reply({}, 429, {"Retry-After": "7200"}), [{"a": 1}]))
        cli("connection", "add", "api", site.url)
        for name in "ab":
            deck.apply({"use": "read_http", "connection": "api", "url": name}, name=name)
            runs.start_run(deck.workspace, name)

        assert [run.status for run in execute_queued(deck.workspace)] == ["failed"]
        assert cli.json("connection", "list")[0]["state"] == "paused"
        assert "has asked for a pause until" in cli("status", status=1).stdout
        clock.advance("2h")
        assert [run.status for run in execute_queued(deck.workspace)] == ["succeeded"]
        assert [call.path for call in site.calls] == ["/a", "/b"]


class TestARefusedLogin:
    @pytest.fixture
    def expired(self, vendor, deck):
        vendor.connect()
        vendor.poll(*NAMES)
        outcomes(deck, NAMES)
        vendor.key = "second-key"

    def test_is_tried_once_for_all_who_then_share_its_cause(self, expired, vendor, deck):
        failed = [deck.run(name=name, status="failed") for name in NAMES]

        assert vendor.refusals == 1
        assert {run.cause for run in failed} == {"login:vendor"}
        assert all("401" in run.error and "key [Bearer ***] has expired" in run.error for run in failed)
        assert all("pipedeck secret set vendor" in run.hint for run in failed)

    def test_is_tried_ever_more_rarely(self, expired, vendor, deck, clock):
        began, tries = clock.now(), []
        for _ in range(16):
            before = vendor.refusals
            outcomes(deck, NAMES[:2])
            tries += [(clock.now() - began) // timedelta(minutes=1)] * (vendor.refusals - before)
            clock.advance("15m")

        assert tries == [0, 15, 75, 195]

    def test_is_over_when_the_key_is_replaced(self, expired, vendor, cli, deck):
        outcomes(deck, NAMES[:2])

        cli("secret", "set", "vendor", input="second-key\n")

        assert set(outcomes(deck, NAMES)) == {"succeeded"}

    def test_is_tried_by_only_one_after_a_hold(self, expired, vendor, cli, deck):
        outcomes(deck, NAMES)
        cli("connection", "hold", "vendor")
        cli("connection", "release", "vendor")

        assert len(execute_queued(deck.workspace)) == len(NAMES)
        assert vendor.refusals == 2

    def test_is_over_when_a_test_passes(self, expired, vendor, cli, deck):
        outcomes(deck, NAMES[:2])
        vendor.key = "first-key-4711"

        cli("connection", "test", "vendor")

        assert set(outcomes(deck, NAMES)) == {"succeeded"}

    def test_is_tried_by_one_of_a_steps_threads(self, vendor, deck):
        vendor.connect()
        vendor.key = "second-key"
        rows = {"use": "rows", "rows": [{"id": number} for number in range(40)]}

        deck.run(
            rows,
            {"use": "request", "connection": "vendor", "url": "{{ id }}", "parallel": 16},
            status="failed",
        )

        assert vendor.refusals == 1

    @pytest.mark.parametrize("status", [401, 403])
    def test_at_a_new_pipelines_own_address_stops_no_other(self, vendor, deck, status):
        vendor.connect()
        vendor.poll("a", "new")
        vendor.special["/v1/devices/new"] = Reply({"error": "not yours"}, status)

        assert outcomes(deck, ["a", "new", "new", "a", "new", "a"]).count("succeeded") == 3

    def test_at_an_old_pipelines_own_address_stops_the_others_once_and_briefly(self, vendor, deck, clock):
        vendor.connect()
        vendor.poll("a", "b")
        outcomes(deck, "ab")
        vendor.special["/v1/devices/a"] = Reply({"error": "not yours"}, 401)
        outcomes(deck, "a")

        clock.advance("5m")

        assert outcomes(deck, "ababab") == ["failed", "succeeded"] * 3
