"""Alarms, latest values and silence of loggers whose clocks are hours ahead."""

import json
from datetime import timedelta

import pytest

from core.clock import micros
from core.operations.monitoring.sensors import list_gaps, list_series
from core.operations.running.state import clear_state, retire_series, rewind_state
from core.operations.sensors.alarms import acknowledge_alarms
from core.progress.inbox import Inbox, PushedMessage
from tests.support.alerts import alerts  # noqa: F401
from tests.support.history import put, replay, reread, table
from tests.support.mail import hooks  # noqa: F401
from tests.support.sensors import positions
from tests.support.site import LOGGERS, START, sensors, site  # noqa: F401

MINUTE, AHEAD = timedelta(minutes=1), 300
HIGH = {"alarms": [{"sensors": "*/v", "above": 100}]}
WATCHFUL = {"every": "10m", "health": {"silent_after": "30m", "stale_after": "off"}}
SQL = {"use": "read_sql", "url": "sqlite:///in.db", "table": "log", "time": "time", "series": "logger"}


class Logger:
    """Writes a reading each ten minutes, to a file and to a database."""

    def __init__(self, site, clock):
        self.site, self.deck, self.clock = site, site.deck, clock
        self.deck.sql("create table log (logger, time text, v real, primary key (logger, time))", "in.db")

    def write(self, value, lead=0, name="B"):
        path, time = f"in/{name}.csv", (self.clock.now() + lead * MINUTE).isoformat()
        is_known = (self.deck.folder / path).exists()
        put(self.deck, path, *([] if is_known else ["time,v"]), (time, value), add=is_known)
        self.deck.sql(f"replace into log values ('{name}', '{time}', {value})", "in.db")

    def start(self, *steps, lead=0, **settings):
        for minutes in (-20, -10, 0):
            self.write(1, lead + minutes)
        self.deck.run(*(steps or [LOGGERS]), table(), **settings)

    def bring(self, *values, lead=0):
        """A run for each. None is a run that finds nothing."""
        for value in values:
            self.clock.advance("10m")
            if value is not None:
                self.write(value, lead)
            self.deck.run()

    def shown(self, name="B/v"):
        sensor = self.site.sensor(name)
        return sensor.state, sensor.value

    def silent(self):
        return {each.series: each.silent for each in list_series(self.site.workspace)}


@pytest.fixture
def logger(site, clock):
    return Logger(site, clock)


@pytest.mark.parametrize("source", [LOGGERS, SQL | {"cursor": "time"}], ids=["files", "poll"])
def test_a_reading_dated_ahead_hides_no_later_one(logger, site, clock, alerts, source):
    logger.start(source, **HIGH)
    logger.bring(2, lead=AHEAD + 5)
    assert logger.shown() == ("ok", 1)
    alerts()

    logger.bring(500, 600)
    assert logger.shown() == ("warning", 600)
    assert alerts() == [("alert", ["test"])] and "was back" not in alerts.latest[0]["text"]

    clock.advance("6h")
    for look_again in (site.deck.run, lambda: reread(site.deck)):
        look_again()
        assert logger.shown() == ("warning", 600) and [each.active for each in site.alarms()] == [True]


def test_a_stray_reading_ends_no_alarm_but_a_clock_that_stays_ahead_does(logger, site):
    logger.start(**HIGH)
    logger.bring(500)
    logger.bring(1, lead=AHEAD)
    assert logger.shown() == ("warning", 500)
    logger.bring(600)
    assert [(each.active, each.value) for each in site.alarms()] == [(True, 600)]

    logger.bring(2, 3, lead=AHEAD)
    assert logger.shown() == ("ok", 3)


def test_a_stray_reading_raises_an_alarm_that_the_next_one_ends(logger, site, clock):
    logger.start(**HIGH)
    logger.bring(500, lead=AHEAD)
    [raised] = site.alarms()
    logger.bring(2)
    assert [(each.id, each.until) for each in site.alarms()] == [(raised.id, clock.now())]


@pytest.mark.parametrize("lead", [AHEAD, AHEAD + 5], ids=["same dates", "dates between"])
@pytest.mark.parametrize("source", [LOGGERS, SQL], ids=["files", "whole table"])
def test_a_logger_that_is_always_ahead_has_its_alarms_and_keeps_them_when_it_is_set(
    logger, site, source, lead
):
    logger.start(source, lead=lead, **HIGH)
    logger.bring(500, lead=lead)
    assert logger.shown() == ("warning", 500)
    logger.bring(1, 600, lead=lead)
    ids = [each.id for each in site.alarms()]
    acknowledge_alarms(site.workspace, ids)

    logger.bring(700)
    assert logger.shown() == ("warning", 700)
    assert [(each.id, each.acknowledged) for each in site.alarms(START)] == [(each, True) for each in ids]

    logger.clock.advance("270m")
    for value in (2, 3, 4):
        logger.bring(value)
        assert logger.shown() == ("ok", value) and not site.alarms()


@pytest.mark.parametrize("delay", [3, "20m"])
def test_an_alarm_with_a_delay_stands_when_its_clock_is_set(logger, site, delay):
    logger.start(lead=30 + AHEAD, alarms=[{"sensors": "*/v", "above": 100, "for": delay}])
    logger.bring(500, 600, 500, lead=30 + AHEAD)
    [raised] = site.alarms()
    for wait in ("0m", "0m", "270m", "0m"):
        logger.clock.advance(wait)
        logger.bring(500)
        assert [(each.id, each.active) for each in site.alarms()] == [(raised.id, True)]


@pytest.mark.parametrize("after", [1, 500])
def test_an_alarm_that_is_over_stays_listed_when_its_clock_is_set(logger, site, after):
    logger.start(lead=AHEAD, alarms=[{"sensors": "*/v", "above": 100, "for": "20m"}])
    logger.bring(500, 600, 500, 1, lead=AHEAD)
    [raised] = site.alarms(START)

    logger.bring(after, after)
    assert [(each.id, each.active) for each in site.alarms(START)] == [(raised.id, False)]


@pytest.mark.parametrize(
    "leads",
    [(0, 0, AHEAD, AHEAD), (0, AHEAD, AHEAD, AHEAD), (60, 60, AHEAD, AHEAD), (0, AHEAD, 120, 120)],
    ids=["jumps late", "jumps early", "jumps again", "partly set back"],
)
@pytest.mark.parametrize("sensor", ["B/v", "PZ"])
def test_the_time_that_a_clock_skips_is_no_part_of_a_delay(logger, site, leads, sensor):
    site.register("sensor,series,channel,formula", "PZ,B,v,raw")
    steps = [LOGGERS, sensors()] if sensor == "PZ" else []
    logger.start(*steps, lead=leads[0], alarms=[{"sensors": sensor, "above": 100, "for": "30m"}])
    for lead in leads:
        assert not site.alarms(START)
        logger.bring(500, lead=lead)
    assert [each.active for each in site.alarms()] == [True]


@pytest.mark.parametrize("before", [1, 3])
@pytest.mark.parametrize(
    ("lead", "earlier", "then"),
    [(AHEAD + 3, 0, 0), (93, 9, 0), (90, 9, 0), (123, 9, 35)],
    ids=["new logger", "ahead for long", "same dates", "partly set back"],
)
def test_a_delay_runs_on_while_a_clock_is_set(logger, site, lead, earlier, then, before):
    logger.start(lead=lead, alarms=[{"sensors": "*/v", "above": 100, "for": "30m"}])
    logger.bring(*[1] * earlier, lead=lead)
    for number in range(4):
        assert not site.alarms(START)
        logger.bring(500, lead=lead if number < before else then)
    [raised] = site.alarms()

    logger.bring(2, lead=then)
    if lead % 10:  # Otherwise the file has two readings for one date.
        reread(site.deck)
    assert [(each.id, each.active) for each in site.alarms(START)] == [(raised.id, False)]


@pytest.mark.parametrize(("first_lead", "backlog"), [(0, 12), (63, 2)])
def test_a_delay_runs_on_when_a_clock_is_set_right_after_a_backlog(logger, site, clock, first_lead, backlog):
    logger.start(lead=first_lead, alarms=[{"sensors": "*/v", "above": 100, "for": "30m"}])
    for value in [1] * backlog + [500] * 2:
        clock.advance("10m")
        logger.write(value, 63)
    site.deck.run()
    for _ in range(2):
        assert not site.alarms(START)
        logger.bring(500)
    assert [each.active for each in site.alarms(START)] == [True]


def test_a_short_burst_raises_no_alarm_when_its_clock_is_set(logger, site, clock):
    logger.start(lead=93, alarms=[{"sensors": "*/v", "above": 100, "for": "30m"}])
    logger.bring(*[1] * 9, lead=93)
    for _ in range(4):
        clock.advance("1m")
        logger.write(500, 93)
    site.deck.run()
    logger.bring(500, 1)
    assert not site.alarms(START)


def test_a_true_gap_counts_toward_a_delay_while_a_clock_stays_ahead(logger, site):
    logger.start(lead=AHEAD, alarms=[{"sensors": "*/v", "above": 100, "for": "30m"}])
    logger.bring(500, None, None, None, 500, lead=AHEAD)
    assert [each.active for each in site.alarms()] == [True]


@pytest.mark.parametrize("last", [1, 500])
def test_an_alarm_that_began_before_a_jump_stays_listed_when_its_clock_is_set(logger, site, last):
    logger.start(alarms=[{"sensors": "*/v", "above": 100, "for": "30m"}])
    logger.bring(500)
    for lead, value in enumerate((500, 500, 500, last)):
        logger.write(value, AHEAD + 10 * lead)
    site.deck.run()
    [raised] = site.alarms(START)

    logger.bring(1, 1)
    assert [(each.id, each.active) for each in site.alarms(START)] == [(raised.id, False)]


def test_the_order_within_one_upload_counts_unless_it_is_newest_first(logger, site):
    for value, lead in ((1, -40), (1, -30), (2, AHEAD), (500, -10), (600, 0)):
        logger.write(value, lead)
    for value, lead in ((700, AHEAD), (1, 200), (1, 100), (1, 0), (1, -100)):
        logger.write(value, lead, "C")
    site.start(**HIGH)
    assert (logger.shown(), logger.shown("C/v")) == (("warning", 600), ("warning", 700))


def test_a_clock_that_is_set_back_only_partly_hides_nothing(logger):
    logger.start(lead=AHEAD, **HIGH)
    for value, state in ((500, "warning"), (600, "warning"), (2, "ok")):
        logger.bring(value, lead=60)
        assert logger.shown() == (state, value)


def test_an_old_reading_does_not_pass_for_a_clock_that_was_set(logger):
    logger.start(lead=AHEAD, **HIGH)
    logger.bring(500, lead=AHEAD)
    logger.bring(1, lead=-30 * 60)
    assert logger.shown() == ("warning", 500)


def test_a_registers_sensor_follows_its_loggers_clock(logger, site):
    site.register("sensor,series,channel,formula", "PZ,B,v,raw * 2")
    logger.start(LOGGERS, sensors(), alarms=[{"sensors": "PZ", "above": 100}])
    logger.bring(2, lead=AHEAD)
    assert logger.shown("PZ") == ("ok", 2)
    logger.bring(500)
    assert logger.shown("PZ") == ("warning", 1000)

    site.register("sensor,series,channel,formula", "PZ,B,v,raw * 3")
    site.deck.run()
    replay(site.deck)
    assert logger.shown("PZ") == ("warning", 1500)


def test_a_forecast_goes_by_its_dates(logger):
    logger.start(LOGGERS | {"max_future": "1d"}, **HIGH)
    logger.bring(500, lead=AHEAD)
    logger.bring(2)
    assert logger.shown() == ("warning", 500)


@pytest.mark.parametrize(
    "source", [LOGGERS, SQL, SQL | {"cursor": "time"}], ids=["files", "whole table", "poll"]
)
def test_a_logger_is_not_silent_while_its_clock_jumps_and_returns(logger, site, clock, source):
    logger.start(source, **WATCHFUL)
    reached = positions(site.deck)
    logger.bring(1, 2, 3, 4, lead=AHEAD)
    assert (logger.silent(), positions(site.deck)) == ({"B": False}, reached)
    logger.bring(1, 2, 3, 4)
    assert (logger.silent(), positions(site.deck)) == ({"B": False}, {"B": clock.now()})

    # Its readings that were ahead are no news once their time has come.
    clock.advance("225m")
    logger.bring(None, None)
    assert logger.silent() == {"B": True}
    clock.advance("1h")
    logger.bring(1)
    assert logger.silent() == {"B": False}


@pytest.mark.parametrize("lead", [25, AHEAD])
def test_a_logger_that_is_always_ahead_is_watched(logger, site, clock, lead):
    deck = site.deck
    logger.write(1, name="A")
    logger.start(lead=lead, **WATCHFUL)
    assert logger.silent() == {"A": False, "B": False}
    logger.bring(None, None, None)
    assert ("silent", "B") in site.problems()

    for change in (
        lambda: rewind_state(site.workspace, "test", START),
        lambda: clear_state(site.workspace, "test"),
    ):
        change()
        logger.bring(None)
        assert logger.silent()["B"]

    logger.bring(2, lead=lead)
    assert not logger.silent()["B"]
    retire_series(site.workspace, "test", ["B"])
    clock.advance("1h")
    deck.run()
    assert ("silent", "B") not in site.problems()


@pytest.mark.parametrize("is_pushed", [False, True], ids=["api", "messages"])
def test_other_sources_of_a_logger_that_is_ahead(logger, site, clock, serve, is_pushed):
    rows, inbox = [], Inbox(site.workspace.inbox_folder(1) / "read_inbox", 10**9)
    source = (
        {"use": "read_inbox"} if is_pushed else {"use": "read_http", "url": serve(lambda _: rows[::-1]).url}
    )
    site.deck.apply(source | {"time": "time", "series": "logger"}, table(), **HIGH, **WATCHFUL)
    for value, lead in ((1, AHEAD), (2, AHEAD), (500, AHEAD), (3, AHEAD), (4, AHEAD), (600, 0), (700, 0)):
        clock.advance("10m")
        rows.append({"logger": "B", "time": (clock.now() + lead * MINUTE).isoformat(), "v": value})
        if is_pushed:
            inbox.add([PushedMessage(micros(clock.now()), json.dumps(rows[-1]).encode())])
        site.deck.run()
        assert logger.shown() == ("warning" if value > 100 else "ok", value)
    logger.bring(None, None, None)
    assert logger.silent() == {"B": True}


@pytest.mark.parametrize("leads", [(AHEAD, AHEAD), (0, AHEAD), (AHEAD, 0)], ids=["stays", "jumps", "returns"])
def test_a_channel_goes_silent_in_its_usual_time(site, clock, leads):
    def bring(count, lead, w):
        for _ in range(count):
            clock.advance("20m")
            put(site.deck, "in/B.csv", ((clock.now() + lead * MINUTE).isoformat(), 1, w), add=True)
            site.deck.run()

    put(site.deck, "in/B.csv", "time,v,w")
    site.deck.apply(LOGGERS, table(), every="20m")
    bring(4, leads[0], 1)
    bring(2, leads[1], "NAN")
    assert ("no values", "B/w") not in site.problems()
    bring(3, leads[1], "NAN")
    assert ("no values", "B/w") in site.problems()


def test_a_sensors_own_limit_is_not_put_off_by_its_clock(logger, site):
    logger.start(lead=AHEAD, health={"silence_limits": {"B/v": "30m"}})
    logger.bring(None, None)
    assert ("no values", "B/v") not in site.problems()
    logger.bring(None, None)
    assert ("no values", "B/v") in site.problems()


def test_the_time_before_a_reading_dated_ahead_is_no_gap_yet(logger, site, clock):
    logger.start()
    logger.bring(1, lead=AHEAD)
    assert not list_gaps(site.workspace, "test")
    clock.advance("50m")
    assert [(gap.until, gap.missing) for gap in list_gaps(site.workspace, "test", until=clock.now())] == [
        (clock.now(), 5)
    ]
