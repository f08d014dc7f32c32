import shlex
import sys
from datetime import datetime, timedelta

import pytest

from core.operations.running.runs import start_run
from core.secrets.vault import reveal
from tests.support.cli import cli  # noqa: F401
from tests.support.loading import ONE_ROW, READ, WRITE, add_readings, loaded, vendor  # noqa: F401
from tests.support.runs import inline_service, present  # noqa: F401

PIPELINE_FIELDS = "id name health reason consecutive_failures last_success stale_at next_run next_resync"
RUN_FIELDS = "id trigger status queued_at started_at finished_at new changed rejected error steps"
STEP_FIELDS = "id use status rows_in rows_out rejected seconds"


def test_json_has_the_promised_fields(cli, clock, loaded):
    shown, (listed,), (run,) = cli.json("show", "test"), cli.json("list"), cli.json("runs", "test")

    assert set(PIPELINE_FIELDS.split()) <= shown.keys() & listed.keys()
    assert set(RUN_FIELDS.split()) <= run.keys()
    assert set(STEP_FIELDS.split()) <= run["steps"][0].keys()
    assert datetime.fromisoformat(shown["stale_at"]) == clock.now() + timedelta(hours=3)
    assert cli.json("state", "show", "test")["positions"][0] == {
        "step": "read_files",
        "series": "A",
        "last_reading": "2026-06-15T11:00:00Z",
        "retired": False,
    }


def test_run_reports_its_counts_and_fails_when_the_run_does(cli, deck, inline_service):
    deck.apply(READ, WRITE)
    failed = cli.json("run", "test", status=1)
    assert failed["error"].split(": ", 1)[1] in cli("logs", failed["id"]).stdout
    assert "shows the rows" not in cli("run", "test", "--dry-run", status=1).stdout

    add_readings(deck, "A,2026-06-15 10:00,1")
    assert "nothing was written" in cli("run", "test", "--dry-run").stdout
    assert "1 new, 0 changed" in cli("run", "test").stdout
    assert [run["status"] for run in cli.json("runs", "test")] == ["succeeded", "failed"]


def test_a_series_a_step_or_a_range_that_is_mistyped_is_refused(cli, loaded):
    assert "before the end" in cli("gaps", "test", "--from", "1d", "--to", "5d", status=2).stderr
    assert "Did you mean A?" in cli("backfill", "test", "--from", "1d", "--series", "a", status=2).stderr
    assert (
        "Did you mean read_files?" in cli("rejects", "show", "test", "--step", "read_file", status=2).stderr
    )


@pytest.mark.parametrize(
    ("key", "slip", "meant"),
    [
        ("smtp.host", "mail.example.org:587", "mail.example.org"),
        ("api.host", "http://localhost", "::1"),
        ("alerts.email", "on call@", "a@example.org; Night <b@example.org>,"),
        ("heartbeat.url", "https://", "https://example.org"),
        ("retention.size", "500", "500 MB"),
        ("retention.age", "0d", "3650d"),
    ],
)
def test_a_slip_in_a_setting_is_refused_before_it_costs_an_alert_or_history(cli, key, slip, meant):
    assert key in cli("config", "set", key, slip, status=2).stderr
    cli("config", "set", key, meant)


def test_times_are_shown_in_the_workspaces_zone(cli, loaded):
    cli("config", "set", "timezone", "Europe/Berlin")

    assert "13:00:00 CEST" in cli("sensors").stdout


def test_run_says_what_it_did_to_its_dataset(cli, deck, inline_service):
    deck.write("in/a.wav", b"sound")
    deck.apply({"use": "list_files", "path": "in/*"}, {"use": "write_dataset", "dataset": "sounds"})
    assert "Dataset sounds: 0 before, 1 after, 1 new or changed" in cli("run", "test").stdout


def test_resync_and_backfill_recover_readings_and_leave_positions(cli, deck, vendor, inline_service):
    vendor.log("A", "15T11:00")
    deck.apply(vendor.source, WRITE)
    cli("run", "test")
    before = cli.json("state", "show", "test")["positions"]
    for sensor, at in [("A", "15T03:00"), ("A", "03T10:00"), ("B", "03T10:00"), ("A", "03T23:00")]:
        vendor.log(sensor, at)
    cli("config", "set", "timezone", "Europe/Berlin")

    assert "recovered 1 late reading" in cli("resync", "test").stdout
    filled = cli.json("backfill", "test", "--from", "2026-06-03", "--to", "2026-06-04", "--series", "A")

    assert (filled["trigger"], filled["new"]) == ("backfill", 1)
    assert cli.json("state", "show", "test")["positions"] == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["backfill", "test", "--from", "03/04/2026"], "is not a time"),
        (["backfill", "test", "--from", "1d", "--to", "2d"], "before the end"),
        (["resync", "test"], "cannot have a resync"),
        (["duplicate", "test", "copy", "--backtrack", "soon"], "not a duration"),
        (["pause", "test", "nobody"], "no pipeline nobody"),
        (["config", "set", "timezon", "UTC"], "Did you mean timezone"),
        (["config", "set", "timezone", "Europe/Berln"], "Did you mean Europe/Berlin"),
        (["config", "set", "smtp.port", "many"], "write a whole number"),
        (["config", "set", "smtp.password", "hunter2"], "secret set smtp_password"),
        (["secret", "set", "vendor", "hunter2"], "history"),
        (["secret", "set", "vendor=hunter2"], "not a name"),
        (["secret", "set", "vendor"], "empty"),
    ],
)
def test_wrong_requests_are_explained(cli, deck, arguments, message):
    deck.apply(ONE_ROW)
    said = cli(*arguments, status=2).stderr
    assert message in said
    assert "hunter2" not in said
    assert [each["health"] for each in cli.json("list")] == ["new"]


def test_stop_ends_a_queued_run(cli, deck, workspace):
    deck.apply(ONE_ROW)
    start_run(workspace, "test")
    assert [run["status"] for run in cli.json("stop", "test")] == ["stopped"]
    assert "not running" in cli("stop", "test").stdout


def test_pause_resume_rename_and_revert(cli, deck):
    deck.apply(ONE_ROW, every="1h")
    deck.apply(ONE_ROW, every="2h")
    assert cli.json("pause", "test")[0]["health"] == "paused"
    assert cli.json("resume", "test")[0]["health"] == "new"
    cli("rename", "test", "other")
    cli("revert", "other", 1)

    assert "every: 1h" in cli("export", "other").stdout
    assert "every: 2h" in cli("export", "other", "--version", 2).stdout
    assert len(cli("versions", "other").stdout.splitlines()) == 5


def test_commands_that_destroy_ask_first(cli, loaded):
    for command in (["state", "clear"], ["delete"]):
        cli(*command, "test", status=2)
        cli(*command, "test", input="n\n", status=1)
    assert "2026-06-15 11:00:00 UTC" in cli("state", "show", "test").stdout

    cli("state", "clear", "test", input="y\n")
    assert "remembers nothing" in cli("state", "show", "test").stdout
    cli("state", "undo", "test")
    cli("state", "rewind", "test", "--to", "2h", "--series", "A")
    cli("state", "retire", "test", "B")
    assert "cleared all state (undone)" in cli("state", "history", "test").stdout

    cli("delete", "test", "--yes")
    assert cli.json("list") == []


def test_status_leads_with_the_service_and_groups_by_cause(cli, deck, workspace):
    assert cli("status", status=1).stdout.startswith("✗ The service is not running")
    locked = {"use": "read_http", "url": "http://127.0.0.1", "auth": {"bearer": "{{ secret.vendor }}"}}
    with present(workspace):
        assert cli.json("status")["service"]["alive"]
    for name, step in [("east", locked), ("west", locked), ("files", READ)]:
        deck.run(step, name=name, status="failed", health={"errored_after": 1})

    with present(workspace):
        printed = cli("status", status=1).stdout

    assert "2 pipelines, one cause: the secret vendor" in printed
    assert "errored files:" in printed
    assert "errored east" not in printed


def test_settings_are_shown_and_unset(cli):
    cli("config", "set", "smtp.port", "2525")
    assert cli.json("config", "show")["smtp.port"] == 2525
    cli("config", "unset", "smtp.port")
    assert cli.json("config", "show")["smtp.port"] is None


def test_a_secret_is_read_from_standard_input_and_never_printed(cli, workspace):
    printed = cli("secret", "set", "vendor", input="\ufeffhunter2\r\n").output + cli("secret", "list").output
    assert reveal(workspace, "vendor") == "hunter2"
    assert "hunter2" not in printed
    cli("secret", "delete", "vendor", "--yes")
    assert cli.json("secret", "list") == []


def test_an_invalid_edit_is_kept_for_the_next_try(cli, deck, monkeypatch):
    def editor_replaces(old, new):
        code = f"import sys, pathlib; p = pathlib.Path(sys.argv[1]); p.write_text(p.read_text().replace{old, new})"
        monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-S", "-c", code]))

    deck.apply(ONE_ROW, every="1h")
    editor_replaces("1h", "often")
    assert "draft is kept" in cli("edit", "test", status=2).stderr
    editor_replaces("often", "2h")
    cli("edit", "test")

    assert cli.json("show", "test")["schedule"] == "2h"
