"""Alerts through Apprise, alerts that nobody has acknowledged, and the reminder of a key's end."""

import json

import pytest
import requests

from core.notify.delivery import deliver_due
from core.notify.reminders import press_unacknowledged, remind_of_expiries
from core.operations.sensors.alarms import acknowledge_alarms
from tests.support.alerts import alerts  # noqa: F401
from tests.support.cli import cli  # noqa: F401
from tests.support.database_servers import free_port
from tests.support.mail import hooks  # noqa: F401
from tests.support.ntfy import ntfy  # noqa: F401
from tests.support.site import site  # noqa: F401
from tests.support.vendor import KEY, vendor  # noqa: F401

# Apprise loads every service, and the libraries of some use modules that Python has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def fail(vendor, deck, workspace, clock):
    """`fail()` has the vendor refuse the key, and `fail(False)` take it again."""
    vendor.connect("description=Ring Ann for a new key")
    vendor.poll("a", health={"errored_after": 1})

    def switch(is_refused=True):
        vendor.key = "another" if is_refused else KEY
        clock.advance("15m")
        deck.run(name="a", status="failed" if is_refused else "succeeded")
        clock.advance("10s")
        deliver_due(workspace)

    return switch


def test_ntfy_gets_the_alert_and_the_recovery(ntfy, fail, cli):
    cli("config", "set", "alerts.webhook", f"ntfy://{ntfy.address}/night-shift")

    fail()
    fail(False)

    alert, recovery = ntfy.messages("night-shift")
    assert alert["title"] == "[pipedeck] a is errored: the connection vendor refuses the login"
    assert all(words in alert["message"] for words in ("401", "Ring Ann", "pipedeck secret set vendor"))
    assert KEY not in alert["message"] and "a recovered" in recovery["title"]
    assert "night-shift" not in cli("config", "show").stdout + cli("notify", "outbox", "--all").stdout


def test_a_service_that_is_down_keeps_its_notice_in_the_outbox(fail, cli):
    cli("config", "set", "alerts.webhook", f"ntfy://127.0.0.1:{free_port()}/night-shift")

    fail()

    [waiting] = cli.json("notify", "outbox")
    assert "ntfy did not take the notice" in waiting["error"] and "night-shift" not in waiting["error"]


def test_pagerduty_is_told_to_resolve_what_it_was_told_to_trigger(fail, cli, monkeypatch):
    events, accepted = [], requests.Response()
    accepted.status_code = 202
    monkeypatch.setattr(requests, "post", lambda url, data, **_: events.append(json.loads(data)) or accepted)
    cli("config", "set", "alerts.webhook", "pagerduty://routing@apikey")

    fail()
    fail(False)

    assert [(each["event_action"], each["dedup_key"]) for each in events] == [
        ("trigger", "pipedeck-1"),
        ("resolve", "pipedeck-1"),
    ]


class TestAnAlertThatNobodyAcknowledges:
    @pytest.fixture
    def after(self, fail, hooks, cli, workspace, clock):
        for key, value in {
            "webhook": f"{hooks.url}/first",
            "repeat": "20m",
            "escalate_to": f"{hooks.url}/second",
        }.items():
            cli("config", "set", f"alerts.{key}", value)
        fail()

        def wait(duration):
            hooks.calls.clear()
            clock.advance(duration)
            press_unacknowledged(workspace)
            deliver_due(workspace)
            return sorted(call.path for call in hooks.calls)

        return wait

    def test_repeats_and_goes_to_the_second_address_which_hears_of_the_end_too(self, after, fail, hooks):
        assert [after("10m") for _ in range(4)] == [[], ["/first"], ["/second"], ["/first", "/second"]]

        hooks.calls.clear()
        fail(False)
        assert sorted((call.path, call.json["event"]) for call in hooks.calls) == [
            ("/first", "recovery"),
            ("/second", "recovery"),
        ]
        assert after("2h") == []

    def test_says_so_and_wakes_the_second_address_once_at_a_time(self, after, hooks, cli):
        assert [after("20m"), after("19m"), after("1m")] == [["/first"], ["/second"], ["/first"]]

        [call] = hooks.calls
        assert call.json["unacknowledged"] and "incident mute 1 2h" in call.json["text"]
        assert "escalated" in cli("incident", "show").stdout

    def test_is_quiet_while_it_is_acknowledged_or_its_connection_is_held(self, after, cli):
        cli("incident", "ack", 1, "2h")
        assert [after("2h"), after("20m")] == [[], ["/first"]]

        cli("connection", "hold", "vendor")
        assert after("5h") == []

    def test_does_not_pile_up_for_an_address_that_is_down(self, after, hooks, cli):
        hooks.status = 503
        for _ in range(5):
            after("20m")

        assert len(cli.json("notify", "outbox")) == 2


class TestAlarmsOfOnePipeline:
    @pytest.fixture
    def escalated_after(self, site, alerts, hooks, cli, workspace, clock):
        """A is in alarm, in the first incident."""
        cli("config", "set", "alerts.escalate_to", f"{hooks.url}/second")
        site.log("A", v=[1], w=[1])
        site.start(alarms=[{"sensors": "A/*", "above": 10}])
        site.log("A", first=1, v=[12], w=[1])
        site.deck.run()

        def wait(duration):
            alerts()
            clock.advance(duration)
            press_unacknowledged(workspace)
            deliver_due(workspace)
            return [call.json["incidentId"] for call in hooks.calls if call.path == "/second"]

        return wait

    def acknowledge(self, site, sensor):
        active = [each.id for each in site.alarms() if each.sensor == sensor and each.active]
        acknowledge_alarms(site.workspace, active)

    @pytest.mark.parametrize(("seen", "escalated"), [("A/v", [[], [2]]), ("A/w", [[1], []])])
    def test_each_is_escalated_by_itself(self, escalated_after, site, seen, escalated):
        assert escalated_after("20m") == []
        site.log("A", first=2, v=[12], w=[13])
        site.deck.run()
        self.acknowledge(site, seen)

        assert [escalated_after("15m"), escalated_after("15m")] == escalated

    def test_an_earlier_one_that_is_over_does_not_escalate_the_next(self, escalated_after, site):
        for hour, value in ((2, 1), (3, 12)):
            site.log("A", first=hour, v=[value], w=[1])
            site.deck.run()
        self.acknowledge(site, "A/v")

        assert escalated_after("2h") == []


def test_a_keys_end_is_announced_two_weeks_ahead_and_once(vendor, hooks, cli, workspace, clock):
    def reminders_after(duration):
        clock.advance(duration)
        remind_of_expiries(workspace)
        deliver_due(workspace)
        return [call.json["expires"] for call in hooks.calls]

    cli("config", "set", "alerts.webhook", hooks.url)
    vendor.connect("expires=2026-07-01")

    assert [reminders_after("1d") for _ in range(3)] == [[], ["2026-07-01"], ["2026-07-01"]]
    assert "its key ends on 2026-07-01" in cli("status", status=1).stdout
    cli("connection", "edit", "vendor", "--set", "expires=2027-07-01")
    assert reminders_after("365d") == ["2026-07-01", "2027-07-01"]


def test_the_address_of_a_rare_service_is_a_secret_too(cli):
    cli("config", "set", "alerts.webhook", "bark://push.example.org/nightshift")
    assert "nightshift" not in cli("config", "show").stdout
