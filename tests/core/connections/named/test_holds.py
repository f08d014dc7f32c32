from datetime import datetime, timedelta

import pytest

from console.demo.loopback import Reply
from core.engine.reports import Trigger
from core.errors import RequestError
from core.operations.moments import parse_end
from core.operations.running import runs
from core.service.chores import end_pauses
from core.service.jobs import claim
from core.service.scheduling.slots import claim_slot
from tests.support.alerts import alerts  # noqa: F401
from tests.support.cli import cli  # noqa: F401
from tests.support.mail import hooks  # noqa: F401
from tests.support.runs import execute_queued, present
from tests.support.vendor import vendor  # noqa: F401


def health(cli, name="a"):
    shown = cli.json("show", name)
    return shown["health"], shown["reason"]


@pytest.fixture
def polling(vendor, deck):
    vendor.connect()
    vendor.poll("a", every="15m", health={"stale_after": "1h"})
    deck.run(name="a")
    vendor.site.calls.clear()


def test_its_pipelines_wait_show_why_wake_nobody_and_catch_up(polling, vendor, cli, workspace, clock, alerts):
    cli("connection", "hold", "vendor", "--until", "09:00", "--note", "no key before morning")
    for _ in range(3):
        clock.advance("5h")
        claim_slot(workspace, 1, Trigger.SCHEDULE, workspace.timezone)
        assert (execute_queued(workspace), alerts()) == ([], [])

    assert health(cli) == ("blocked", "vendor is on hold until 09:00 (no key before morning)")
    assert "connection release vendor" in cli("run", "a", status=2).stderr
    assert cli.json("connection", "list")[0]["held"] is True
    assert vendor.site.calls == []

    clock.advance("6h")
    assert alerts() == []
    assert [run.status for run in execute_queued(workspace)] == ["succeeded"]
    assert (health(cli)[0], cli.json("connection", "list")[0]["held"]) == ("healthy", False)


def test_the_stale_timer_runs_again_from_the_release(polling, cli, clock):
    cli("connection", "hold", "vendor")
    clock.advance("3d")
    cli("connection", "release", "vendor")

    clock.advance("59m")
    assert health(cli)[0] == "healthy"
    clock.advance("2m")
    assert health(cli)[0] == "stale"


def test_the_status_names_a_gap_that_the_outage_has_left(vendor, cli, deck, clock):
    def offer(*hours):
        vendor.special["/v1/levels"] = [{"at": f"2026-06-15T{hour:02}:00Z", "level": 1} for hour in hours]

    vendor.connect()
    offer(*range(6, 13))
    deck.run({"use": "read_http", "connection": "vendor", "url": "levels", "time": "at"})
    cli("connection", "hold", "vendor", "--until", "4h")
    clock.advance("4h")
    offer(15, 16)
    deck.run()

    status = cli.json("status", "--connection", "vendor", status=1)

    assert status["caught_up"] == [] and [gap["missing"] for gap in status["gaps"]["test"]] == [2]
    assert "lacks 2 readings" in cli("status", "--connection", "vendor", status=1).stdout


def test_a_hold_belongs_to_the_outage_that_led_to_it(vendor, cli, deck, clock):
    vendor.connect()
    deck.run({"use": "read_http", "connection": "vendor", "url": "levels", "retries": 0})
    vendor.special["/v1/levels"] = Reply(b"down", 503)
    for _ in range(2):
        clock.advance("1h")
        deck.run(status="failed")
    cli("connection", "hold", "vendor", "--until", "1h")
    clock.advance("1h")
    vendor.special.clear()
    execute_queued(deck.workspace)

    began = cli.json("status", "--connection", "vendor", status=1)["outage_began"]

    assert datetime.fromisoformat(began) == clock.now() - timedelta(hours=2)


def test_a_pipeline_has_not_caught_up_until_it_has_run_after_the_hold(polling, cli, workspace, clock):
    clock.advance("1m")
    cli("connection", "hold", "vendor")
    runs.start_run(workspace, "a")
    cli("connection", "release", "vendor")

    with present(workspace):
        status = cli.json("status", "--connection", "vendor", status=1)
    assert (status["caught_up"], [each["name"] for each in status["waiting"]]) == ([], ["a"])

    execute_queued(workspace)
    assert cli.json("status", "--connection", "vendor", status=1)["caught_up"] == ["a"]


def test_the_status_tells_of_a_hold_once_for_all_its_pipelines(polling, vendor, cli):
    vendor.poll("b", "c")
    cli("connection", "hold", "vendor")

    status = cli("status", status=1).stdout

    assert status.count("on hold") == 1 and "It blocks a, b, c." in status
    assert "a, b, c: vendor is on hold" in cli("status", "--connection", "vendor", status=1).stdout


def test_a_run_in_flight_is_stopped_and_queued_again(polling, cli, workspace):
    with present(workspace) as node:
        claim(workspace, runs.start_run(workspace, "a").id, node)

        cli("connection", "hold", "vendor")

        latest = runs.list_runs(workspace, "a", 2)
        assert [(run.status, run.stop_requested) for run in latest] == [("queued", False), ("running", True)]


def test_a_preview_does_not_get_past_a_hold_but_a_test_does(polling, vendor, cli, deck):
    cli("connection", "hold", "vendor")

    assert "on hold" in deck.run(name="a", dry=True, status="failed").error
    assert vendor.site.calls == []
    cli("connection", "test", "vendor")


def test_a_pause_ends_at_its_time_with_a_run(polling, cli, workspace, clock):
    cli("pause", "a", "--until", "2h")
    clock.advance("119m")
    end_pauses(workspace)
    assert health(cli) == ("paused", "paused until 14:00, so it runs only by hand")

    clock.advance("1m")
    end_pauses(workspace)

    assert [run.status for run in execute_queued(workspace)] == ["succeeded"]
    assert health(cli)[0] == "healthy"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("9:00", "06-16 07:00"),
        ("14:30", "06-15 12:30"),
        ("90m", "06-15 13:30"),
        ("2026-06-20", "06-19 22:00"),
    ],
)
def test_an_end_is_read_in_the_workspaces_zone(cli, workspace, typed, expected):
    cli("config", "set", "timezone", "Europe/Berlin")

    assert f"{parse_end(workspace, typed):%m-%d %H:%M}" == expected


@pytest.mark.parametrize("typed", ["25:00", "2020-01-01", "0s", "morning"])
def test_an_end_that_is_past_or_no_time_is_refused(workspace, typed):
    with pytest.raises(RequestError):
        parse_end(workspace, typed)
