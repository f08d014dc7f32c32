import errno

import pytest

from console.demo.loopback import Reply
from core.engine.reports import Outcome, RunStatus
from core.errors import explain
from core.notify.delivery import deliver_due
from core.operations.admin.config import set_setting
from core.operations.admin.secrets import set_secret
from core.operations.monitoring.incidents import get_incident, list_incidents, mute_incident, rerun_incident
from core.operations.monitoring.notices import undelivered
from core.operations.pipelines import delete_pipeline, pause_pipeline
from core.operations.running import runs
from core.service.outcome import end_run
from core.workspace import Workspace
from tests.support.alerts import alerts  # noqa: F401
from tests.support.mail import hooks, mail  # noqa: F401
from tests.support.runs import execute_queued
from tests.support.web import serve  # noqa: F401

ROWS = {"use": "rows", "rows": [{"n": 1}]}
TOUCHY = {"health": {"errored_after": 1}}


@pytest.fixture
def fail(deck, workspace):
    def failing(name, cause=None, error="It broke.", **settings):
        deck.apply(ROWS, name=name, **TOUCHY | settings)
        end_run(
            workspace,
            runs.start_run(workspace, name).id,
            Outcome(RunStatus.FAILED, [], error=error, cause=cause),
        )

    return failing


def test_25_on_one_key_and_one_on_a_full_disk_are_two_alerts_and_two_recoveries(
    deck, workspace, mail, serve, clock, fail
):
    set_setting(workspace, "alerts.email", "oncall@example.org")
    set_secret(workspace, "vendor", "expired-key")
    vendor = serve(
        lambda call: [{"n": 1}] if call.headers["x-key"] == "fresh-key" else Reply(call.headers["x-key"], 401)
    )
    poll = {"use": "read_http", "url": vendor.url, "headers": {"x-key": "{{ secret.vendor }}"}}
    for number in range(25):
        deck.run(poll, name=f"site-{number:02}", description="Ask the vendor.", status="failed", **TOUCHY)
        clock.advance("1s" if number < 19 else "2m")
        deliver_due(workspace)
    full = explain(OSError(errno.ENOSPC, "No space left on device"))
    fail("archive", full.cause, full.message)
    clock.advance("1m")
    deliver_due(workspace)
    assert mail.subjects == [
        "[pipedeck] 20 pipelines need attention: the secret vendor does not work",
        "[pipedeck] archive is errored: the disk is full",
    ]
    text = mail.letters[0].get_content()
    assert all(words in text for words in ("401", "pipedeck secret set vendor", "Ask the vendor."))
    assert "expired-key" not in text

    key, disk = list_incidents(workspace)
    assert (key.secret, len(key.pipelines), len(disk.pipelines)) == ("vendor", 25, 1)
    set_secret(workspace, key.secret, "fresh-key")
    assert len(rerun_incident(workspace, key.id)) == 25
    assert rerun_incident(workspace, key.id) == []
    rerun_incident(workspace, disk.id)
    execute_queued(workspace)
    deliver_due(workspace)
    assert mail.subjects[2:] == ["[pipedeck] 25 pipelines recovered", "[pipedeck] archive recovered"]
    assert list_incidents(workspace) == []


def test_an_alert_outlasts_a_mail_outage_and_a_restart_and_arrives_once(workspace, mail, clock, fail):
    mail.stop()
    fail("dam", notify={"email": {"to": "ops@example.org", "when": "never"}})
    for _ in range(20):
        clock.advance("1m")
        deliver_due(workspace)
        assert [notice.kind for notice in undelivered(workspace)] == ["alert"]
    restarted = Workspace.open(workspace.home, clock=clock)
    mail.start()
    for _ in range(10):
        clock.advance("1m")
        deliver_due(restarted)
    restarted.close()
    assert mail.subjects == ["[pipedeck] dam is errored: runs are failing"]
    assert undelivered(workspace) == []


def test_failures_with_no_shared_cause_alert_apart_and_are_not_repeated(alerts, fail):
    for name in "abab":
        fail(name)
    assert alerts() == [("alert", ["a"]), ("alert", ["b"])]
    fail("a")
    assert alerts() == []


def test_a_late_joiner_alerts_only_those_who_have_not_heard(workspace, alerts, fail, mail):
    fail("a", "host:db")
    assert len(alerts()) == 1
    fail("b", "host:db", notify={"email": {"to": "b@example.org", "when": "never"}})
    assert alerts() == []
    assert [letter["To"] for letter in mail.letters] == ["b@example.org"]


def test_a_new_cause_alerts_again_but_two_that_take_turns_do_not(deck, alerts, fail):
    sent = []
    for cause in ("host:db", "disk", "host:db", "disk"):
        fail("a", cause)
        sent += alerts()
    assert sent == [("alert", ["a"])] * 2
    deck.run(name="a")
    assert alerts() == [("recovery", ["a"])]


def test_a_mute_holds_one_incident_for_a_time(workspace, alerts, fail, clock, mail):
    own = {"notify": {"email": {"to": "ops@example.org"}}}
    fail("a", "host:db")
    mute_incident(workspace, get_incident(workspace).id, "2h", "the vendor knows")
    fail("b", "disk")
    fail("a", "host:db", **own)
    assert alerts() == [("alert", ["b"])]
    assert not mail.letters and not undelivered(workspace)
    clock.advance("2h")
    assert alerts() == [("alert", ["a"])]


def test_a_fault_that_comes_and_goes_stays_muted(deck, workspace, alerts, fail):
    fail("a")
    alerts()
    mute_incident(workspace, get_incident(workspace).id, "2h")
    deck.run(name="a")
    assert alerts() == [("recovery", ["a"])]
    fail("a")
    deck.run(name="a")
    assert alerts() == []


@pytest.mark.parametrize(("remove", "still_open"), [(pause_pipeline, 1), (delete_pipeline, 0)])
def test_a_pause_or_a_deletion_is_no_recovery(workspace, alerts, fail, remove, still_open):
    fail("a")
    alerts()
    remove(workspace, "a")
    assert alerts() == []
    assert len(list_incidents(workspace)) == still_open


def test_pipelines_found_overdue_together_share_an_alert_and_a_later_one_has_its_own(deck, alerts, clock):
    for name, limit in {"a": "1h", "b": "2h", "c": "6h"}.items():
        deck.apply(ROWS, name=name, health={"stale_after": limit})
    clock.advance("3h")
    assert alerts() == [("alert", ["a", "b"])]
    clock.advance("3h")
    assert alerts() == [("alert", ["c"])]


def test_a_dead_sensor_alerts_once_and_does_not_hide_the_next(deck, alerts, clock):
    def hour_in_which(*alive):
        clock.advance("1h")
        lines = "".join(f"{clock.now():%Y-%m-%dT%H:%M:%SZ},{name},1\n" for name in alive)
        deck.write(f"in/{clock.now():%d%H}.csv", "at,sensor,v\n" + lines)
        read = {"use": "read_files", "path": "in/*.csv", "time": "at", "series": "sensor"}
        deck.run(read, health={"silent_after": "90m", "stale_after": "off"})
        return [event for event, _ in alerts()]

    assert hour_in_which("A", "B", "C") == []
    assert [event for _ in range(4) for event in hour_in_which("A", "B")] == ["alert"]
    assert [event for _ in range(4) for event in hour_in_which("A")] == ["alert"]
    assert hour_in_which("A", "B", "C") == ["recovery"]


def test_notices_give_times_in_the_workspaces_zone(deck, workspace, mail, fail):
    set_setting(workspace, "timezone", "Asia/Tokyo")
    notify = {"email": {"to": "ops@example.org"}}
    fail("weir", notify=notify)
    deliver_due(workspace, at_once=True)
    deck.run(name="weir")
    deliver_due(workspace, at_once=True)

    assert [" JST" in letter.get_content() for letter in mail.letters] == [True] * 4
