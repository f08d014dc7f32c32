"""Who did what."""

import pytest

from tests.support.api import ROWS, api  # noqa: F401
from tests.support.cli import cli  # noqa: F401
from tests.support.vendor import vendor  # noqa: F401


@pytest.fixture(autouse=True)
def _as_ann(monkeypatch):
    monkeypatch.setenv("SUDO_USER", "ann")


def acts(cli, *options):
    return [(each["who"], each["action"], each["subject"]) for each in cli.json("activity", *options)][::-1]


def test_what_is_done_is_recorded_and_what_is_refused_is_not(cli, deck):
    deck.apply(ROWS)
    cli("pause", "test", "--until", "2h")
    cli("resume", "test")
    cli("secret", "set", "token", input="hunter-22")
    cli("config", "set", "workers.max", "0", status=2)
    cli("rename", "test", "levels")
    cli("delete", "levels", "--yes")

    assert acts(cli)[-5:] == [
        ("ann", "pause", "test"),
        ("ann", "resume", "test"),
        ("ann", "set", "token"),
        ("ann", "rename", "test"),
        ("ann", "delete", "levels"),
    ]
    assert acts(cli, "token") == [("ann", "set", "token")]
    assert "until 2026-06-15 14:00" in cli("activity").stdout and "hunter-22" not in cli("activity").stdout


def test_the_api_acts_under_its_keys_name_and_a_key_for_one_pipeline_sees_no_other(api, cli):
    api.ask("POST", f"/{api.create()}/run")
    api.ask("POST", f"/{api.create(name='other')}/run")
    key = cli("key", "create", "one", "--pipeline", "test").stdout.strip()

    seen = api.get("/v1/activity", headers={"x-api-key": key}).json()["activity"]

    assert ("key tests", "run", "other") in acts(cli, "--who", "key tests")
    assert acts(cli, "--who", "tests") == acts(cli, "--who", "key tests")
    assert api.get("/v1/activity?who=nobody", headers={"x-api-key": key}).json()["activity"] == []
    assert (seen[0]["who"], seen[0]["action"]) == ("key tests", "run")
    assert {each["subject"] for each in seen} == {"test"}


def test_an_incidents_timeline_says_who_mended_it(vendor, cli, deck, clock):
    vendor.connect()
    vendor.poll("a", "b", health={"errored_after": 1})
    clock.advance("1h")
    vendor.key = "second-key"
    for name in "ab":
        deck.run(name=name, status="failed")
    clock.advance("5m")
    cli("incident", "mute", 1, "2h", "--note", "asked for a key")
    cli("secret", "set", "unrelated", input="x")
    assert "401" in cli("secret", "set", "vendor", "--test", input="mistyped", status=1).stderr
    cli("secret", "set", "vendor", "--test", input="second-key\n")
    clock.advance("5m")
    cli("incident", "rerun", 1)

    incident = cli.json("incident", "show", "--last")

    assert [event["text"] for event in incident["timeline"]][-3:] == [
        "ann: mute incident 1 (until 2026-06-15 15:05: asked for a key)",
        "ann: set secret vendor",
        "ann: run a, b",
    ]
    assert (incident["muted_by"], incident["connection"], incident["queued"]) == ("ann", "vendor", 2)
