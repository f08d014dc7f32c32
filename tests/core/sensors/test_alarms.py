import pytest

from core.errors import RequestError
from core.operations.authoring.duplicating import duplicate_pipeline
from core.operations.monitoring.details import get_pipeline
from core.operations.monitoring.incidents import list_incidents, mute_incident
from core.operations.monitoring.overview import overview
from core.operations.sensors.alarms import acknowledge_alarms
from core.operations.sensors.flagging import flag_period
from tests.support.alerts import alerts  # noqa: F401
from tests.support.history import replay, table
from tests.support.mail import hooks  # noqa: F401
from tests.support.site import LOGGERS, START, at, sensors, site  # noqa: F401

LEVELS = {"sensors": "PZ-*", "above": {"warning": 400, "critical": "red"}, "for": 2, "deadband": 5}
ALERT, RECOVERY = ("alert", ["test"]), ("recovery", ["test"])


@pytest.fixture
def dam(site):
    site.register("sensor,series,channel,unit,red", "PZ-1,BH01,p,kPa,450")
    site.hour = 0

    def bring(*values):
        site.log("BH01", first=site.hour, p=values)
        site.hour += len(values)
        if site.hour > len(values):
            site.deck.run()

    site.bring = bring
    return site


def test_an_alarm_is_told_once_again_when_it_gets_worse_and_recovers_once(dam, alerts):
    dam.bring(390, 390)
    dam.start(sensors(tests=[{"range": [300, 700]}]), alarms=[LEVELS])
    dam.bring(400)
    assert alerts() == []
    dam.bring(None, 410)
    assert alerts() == [ALERT]
    assert (
        "PZ-1 reached 410 kPa at 2026-06-05 16:00 UTC, above its warning limit of 400 kPa"
        in alerts.latest[0]["summary"]
    )
    [alarm] = acknowledge_alarms(dam.workspace, [dam.alarms()[0].id], "on my way")
    assert (alarm.since, alarm.acknowledged, overview(dam.workspace).pipelines[0].health) == (
        at(2),
        True,
        "alarm",
    )

    dam.bring(455, 460)
    assert alerts() == [ALERT] and "critical limit of 450" in alerts.latest[0]["summary"]
    assert [(each.id, each.level, each.acknowledged) for each in dam.alarms()] == [
        (alarm.id, "critical", False)
    ]
    dam.bring(0, None, 396)  # Failed, missing, and within the deadband.
    assert (alerts(), dam.sensor("PZ-1").state) == ([], "warning")
    dam.bring(394)
    assert alerts() == [RECOVERY] and not dam.problems()
    [alarm] = dam.alarms()
    assert (alarm.active, alarm.level, alarm.value, alarm.limit, alarm.until) == (
        False,
        "critical",
        460,
        450,
        at(10),
    )
    acknowledge_alarms(dam.workspace, [alarm.id])
    assert dam.alarms() == [] and dam.alarms(START)[0].note == "on my way"


def test_a_backlog_gives_one_notice_with_its_peak_and_the_past_gives_none(dam, alerts):
    dam.bring(390, 470, 480, 390)
    dam.start(sensors(), alarms=[LEVELS])
    assert (alerts(), dam.alarms(), len(dam.alarms(START))) == ([], [], 1)
    dam.bring(410, 410, 390, 451, 466, 390, 420, 420, 380)
    assert (
        alerts() == [ALERT]
        and "466 kPa" in alerts.latest[0]["text"]
        and "was back at" in alerts.latest[0]["text"]
    )
    assert len(dam.alarms()) == 3 and not dam.problems()
    replay(dam.deck)
    dam.register("sensor,series,channel,unit,red,formula", "PZ-1,BH01,p,kPa,450,raw + 12")
    dam.deck.run()
    assert alerts() == []


def test_a_limit_that_is_edited_applies_at_once(dam, alerts):
    dam.bring(390, 420, 430)
    dam.start(sensors(), alarms=[LEVELS])
    assert alerts() == [ALERT]
    dam.register("sensor,series,channel,unit,red", "PZ-1,BH01,p,kPa,415")
    dam.deck.run()
    assert (alerts(), dam.sensor("PZ-1").state) == ([ALERT], "critical")
    dam.start(sensors())
    assert (alerts(), dam.problems()) == ([RECOVERY], {})


def test_an_alarm_has_its_own_recipients_and_recovers_beside_other_problems(site, alerts, serve):
    engineer = serve(lambda call: {})
    site.log("A", BattV=[12.5] * 9, t=[1, 2] + [None] * 7)
    site.start(alarms=[{"sensors": "*/BattV", "below": 11.5, "level": "critical", "webhook": engineer.url}])
    assert alerts() == [ALERT] and not engineer.calls
    site.log("A", first=9, BattV=[11.5], t=[None])
    site.deck.run()
    assert alerts() == []
    site.log("A", first=10, BattV=[12], t=[None])
    site.deck.run()
    assert alerts() == []
    assert [call.json["event"] for call in engineer.calls] == ["alert", "recovery"]
    assert "A/BattV fell to 11.5" in engineer.calls[0].json["summary"]


def test_a_muted_alarm_that_flaps_stays_quiet(dam, alerts):
    dam.bring(390)
    dam.start(sensors(), alarms=[LEVELS | {"for": 1}])
    dam.bring(401)
    assert alerts() == [ALERT]
    mute_incident(dam.workspace, list_incidents(dam.workspace)[0].id, "24h")
    dam.bring(390)
    alerts()
    dam.bring(401)
    assert alerts() == []


def test_alarms_work_while_the_target_is_down_and_a_flag_by_hand_ends_one(site):
    site.log("A", v=[1, 99])
    site.deck.write("out.db", "not a database, and long enough to be told so")
    site.start(alarms=[{"sensors": "A/v", "above": 50}], status="failed")
    assert [each.value for each in site.alarms()] == [99]
    flag_period(site.workspace, site.sensor("A/v"), at(1), at(1), "cable test")
    site.deck.run(status="failed")
    assert site.alarms() == []


def test_a_duplicate_has_the_alarms_of_its_original(dam):
    dam.bring(420, 430)
    dam.start(sensors(), alarms=[LEVELS])
    duplicate_pipeline(dam.workspace, "test", "copy")
    dam.log("BH01", first=2, p=[300])
    dam.deck.run(name="copy")
    assert {each.pipeline: each.active for each in dam.alarms()} == {"test": True, "copy": False}


def test_an_alarm_that_could_never_go_off_is_a_problem(dam):
    dam.register("sensor,series,channel,red", "PZ-1,BH01,p,45O")
    dam.bring(1)
    dam.start(sensors(), alarms=[LEVELS, {"sensors": "*/Batt", "below": 11}])
    message = dam.problems()["idle alarms", None]
    assert "cell D2 (row 2, red): 45O is not a number" in message and "*/Batt matches no sensor" in message


def test_a_key_in_an_alarms_webhook_goes_to_the_vault(site):
    site.deck.apply(
        LOGGERS,
        table(),
        alarms=[{"sensors": "*", "above": 1, "webhook": "https://example.org/h?token=s3cr3tT0ken"}],
    )
    assert len(get_pipeline(site.workspace, "test").secrets) == 1


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({}, "give a limit"),
        ({"above": {"warning": 5, "critical": 4}}, "the critical limit must be above the warning"),
        ({"above": {"warn": 5}}, "Did you mean warning"),
        ({"above": 5, "for": 0}, "give 1 to 10,000 readings"),
        ({"above": 5, "deadband": -1}, "deadband"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(site, rule, words):
    with pytest.raises(RequestError, match=words):
        site.deck.apply(LOGGERS, table(), alarms=[{"sensors": "*", **rule}])
