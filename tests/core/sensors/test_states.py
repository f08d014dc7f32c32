import pytest

from core.operations.authoring.duplicating import duplicate_pipeline
from core.operations.monitoring.sensors import list_series
from core.operations.sensors.flagging import flag_period
from core.operations.sensors.listing import list_sensors, read_fleet
from core.operations.sensors.overlap import each_once
from tests.support.history import files
from tests.support.site import LOGGERS, at, sensors, site  # noqa: F401

NOW = 240


def states(site):
    return {each.sensor: each.state for each in list_sensors(site.workspace)}


@pytest.mark.parametrize(
    "settings", [{"every": "1d"}, {"every": "never"}, {"health": {"silence_limits": {"DEAD": "7d"}}}]
)
def test_a_logger_that_is_two_days_behind_the_others_is_not_ok(site, settings):
    site.register("sensor,series,channel", "PZ,DEAD,v")
    site.log("LIVE", first=NOW - 9, v=[1] * 10)
    site.log("DEAD", first=NOW - 57, v=[1] * 10)
    site.log("WEEKLY", first=NOW - 48 - 3 * 168, every=168, v=[1] * 4)
    site.start(sensors(), **settings)
    found = states(site)
    assert [found[name] for name in ("LIVE/v", "WEEKLY/v", "DEAD/v", "PZ")] == ["ok", "ok", "late", "late"]
    assert not site.problems()


def test_a_pipelines_only_logger_is_late_once_another_pipeline_is_current(site):
    site.log("DEAD", first=NOW - 57, v=[1] * 10)
    site.start()
    assert states(site) == {"DEAD/v": "ok"}
    site.log("LIVE", first=NOW - 9, folder="other", v=[1] * 10)
    site.deck.run(files("other/{logger}.csv"), name="other")
    assert states(site) == {"DEAD/v": "late", "LIVE/v": "ok"}


def test_closed_days_make_no_logger_late(site):
    site.log("LIVE", first=NOW - 9, v=[1] * 10)
    site.log("SHUT", first=NOW - 57, v=[1] * 10)
    site.start(health={"closed": {"dates": "2026-06-13 to 2026-06-15"}})
    assert set(states(site).values()) == {"ok"}


def test_a_value_that_waits_for_its_barometer_or_was_flagged_bad_is_not_ok(site):
    site.register("sensor,series,channel,formula,baro", "PZ,A,p,raw - baro,MET/b")
    site.log("A", p=[5] * 10)
    site.log("MET", b=[1] * 4)
    site.start(sensors(inputs={"baro": "0s"}))
    assert states(site)["PZ"] == "no result"
    site.log("MET", first=4, b=[1] * 6)
    site.deck.run()
    assert states(site)["PZ"] == "ok"
    flag_period(site.workspace, site.sensor("PZ"), at(8), at(9), "cable test", "bad")
    site.deck.run()
    assert states(site)["PZ"] == "failing"


def test_a_duplicate_has_the_last_readings_of_its_original_and_they_are_listed_once(site):
    site.log("A", first=NOW - 199, v=[1] * 200)
    site.log("A", first=NOW - 9, folder="other", v=[2] * 10)
    site.start()
    site.deck.run(files("other/{logger}.csv"), name="other")
    duplicate_pipeline(site.workspace, "test", "copy")
    site.deck.run(name="copy")
    assert [each.last_reading for each in list_series(site.workspace)] == [at(NOW)] * 3

    fleet = each_once(site.workspace, read_fleet(site.workspace))
    assert sorted(each.value for each in fleet.sensors) == [1, 2]
    assert len(fleet.series) == 2 and all(fleet.loggers[each.key] in fleet.series for each in fleet.sensors)
