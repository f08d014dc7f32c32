"""Values, alarms and the report, through the commands, the API and the console."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from core.operations.sensors.flagging import list_flagged
from tests.support.api import api  # noqa: F401
from tests.support.cli import cli  # noqa: F401
from tests.support.console import console
from tests.support.site import at, sensors, site  # noqa: F401

SPAN = {"from": at(235).isoformat(), "to": at(239).isoformat()}


@pytest.fixture
def dam(site):
    """PZ-1 is in alarm, beside two pipelines that fail for one cause."""
    site.register("sensor,series,channel,unit,formula", "PZ-1,BH01,p,kPa,raw * 2")
    site.log("BH01", first=235, p=[190, None, 210, 230], BattV=[12.5] * 4)
    site.start(sensors(), alarms=[{"sensors": "PZ-*", "above": {"warning": 400, "critical": 450}}])
    locked = {"use": "read_http", "url": "http://127.0.0.1/", "auth": {"bearer": "{{ secret.unset }}"}}
    for name in ("a", "b"):
        site.deck.run(locked, name=name, status="failed", health={"errored_after": 1})
    return site


def test_the_commands_give_values_alarms_and_the_report(dam, cli):
    span = "--from", SPAN["from"], "--to", SPAN["to"]
    [latest] = cli.json("readings", "PZ-*")
    assert (latest["value"], latest["unit"], latest["state"]) == (460, "kPa", "critical")
    readings = [(each["raw"], each["value"], each["flag"]) for each in cli.json("readings", "PZ-1", *span)]
    assert readings == [(190, 380, 2), (None, None, 9), (210, 420, 2), (230, 460, 2)]
    assert "from 380 to 460 kPa" in cli("plot", "PZ-1").stdout
    assert [(each["expected"], each["received"]) for each in cli.json("report", "PZ-1", *span)] == [(4, 3)]

    status = cli("status", status=1).stdout
    assert status.index("PZ-1 reached 460 kPa") < status.index("one cause")
    [alarm] = cli.json("alarms")
    cli("alarms", "ack", alarm["id"], "--note", "seen")
    assert [(each["level"], each["active"], each["acknowledged"]) for each in cli.json("alarms")] == [
        ("critical", True, True)
    ]


def test_a_check_fails_for_a_current_row_that_matches_no_channel(site, cli):
    site.register("sensor,series,channel,to", "PZ,A,p,", "OLD,GONE,p,2020-01-01")
    site.log("A", p=[1])
    site.start(sensors())
    assert "OLD" in cli("register", "check", "test").stdout
    site.register("sensor,series,channel", "PZ,A,typo")
    assert "No channel matches: PZ" in cli("register", "check", "test", status=1).stdout


def test_the_api_and_the_metrics_give_the_same(dam, api):
    [latest] = api.get("/v1/sensors", params={"pattern": "PZ-*"}).json()["sensors"]
    readings = api.get("/v1/readings", params={"sensor": "PZ-1", **SPAN}).json()["readings"]
    assert (latest["value"], [each.get("value") for each in readings]) == (460, [380, None, 420, 460])
    [report] = api.get("/v1/report", params={"pattern": "PZ-1", **SPAN}).json()["sensors"]
    assert (report["expected"], report["received"]) == (4, 3)
    [alarm] = api.get("/v1/alarms").json()["alarms"]
    assert api.post(f"/v1/alarms/{alarm['id']}/ack").json()["alarms"][0]["acknowledged"]
    families = {each.name: each.samples for each in text_string_to_metric_families(api.get("/metrics").text)}
    assert {each.labels["sensor"]: each.value for each in families["pipedeck_sensor_value"]}["PZ-1"] == 460
    assert [(each.labels["level"], each.value) for each in families["pipedeck_alarms"]] == [("critical", 1)]


async def test_the_console_shows_an_alarm_first_and_acknowledges_it_and_flags_a_reading(dam):
    async with console(dam.workspace) as ui:
        assert ui.text.index("PZ-1 reached 460 kPa") < ui.text.index("share one cause")
        await ui.press("3")
        assert "460 kPa" in ui.line_with("▲ critical")
        await ui.press("a", *"ok", "enter")
        assert dam.alarms()[0].note == "ok"
        await ui.press("enter", "f", *"wet", "enter")
        assert [(each.since, each.note) for each in list_flagged(dam.workspace)] == [(at(238), "wet")]


async def test_the_console_tells_a_reading_that_is_dated_ahead_from_an_old_one(site):
    site.log("FAST", first=244, v=[1, 2])
    site.log("OLD", first=234, v=[1, 2])
    site.start()
    async with console(site.workspace) as ui:
        await ui.press("3")
        assert "5h ahead" in ui.line_with("ahead") and "FAST" in ui.line_with("ahead")
        assert "ahead" not in ui.line_with("OLD")


def test_each_value_has_the_unit_of_its_time(site, cli):
    changes = f"PZ,A,p,m,{at(237).isoformat()},raw / 10", f"PZ,A,p,ft,{at(900).isoformat()},raw / 3"
    site.register("sensor,series,channel,unit,from,formula", "PZ,A,p,kPa,,raw", *changes)
    site.log("A", first=235, p=[100, 200, 150, 120])
    site.start(sensors())

    found = cli.json("readings", "PZ", "--from", SPAN["from"])
    assert [each["unit"] for each in found] == ["kPa", "kPa", "m", "m"]
    assert site.sensor("PZ").unit == "m"
    drawn = cli("plot", "PZ", "--from", "900d").stdout
    assert all(words in drawn for words in ("PZ (kPa, then m)", "from 100 to 200 kPa", "from 12 to 15 m"))
    assert "PZ (kPa)" in cli("plot", "PZ", "--to", at(236).isoformat()).stdout
