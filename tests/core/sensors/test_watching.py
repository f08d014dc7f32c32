import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from core.engine.state import Kind
from core.operations.monitoring.problems import dismiss_problems
from core.operations.monitoring.sensors import list_gaps, list_series
from core.operations.running.clock_shift import retry_with_shift
from core.operations.running.rejects import list_rejects
from core.operations.running.state import clear_state, rewind_state
from core.operations.sensors.listing import list_sensors
from core.operations.sensors.readings import list_readings, read_curves
from core.operations.sensors.reports import list_channel_gaps
from core.sensors.latest import NEWEST_ROWS
from core.sensors.silence import SilenceLimits
from store import state
from tests.support.history import put, reread, table
from tests.support.sensors import HOUR, SQL, every, loggers, positions  # noqa: F401
from tests.support.site import LOGGERS, at, sensors, site  # noqa: F401


def states(site):
    return {each.sensor: each.state for each in list_sensors(site.workspace)}


def test_each_column_of_numbers_is_a_sensor_with_its_unit(site):
    lines = [
        '"TOA5","BH01","CR6","1","1","p","1","T"',
        '"TIMESTAMP","Level","Note"',
        '"TS","m",""',
        '"","Smp","Smp"',
    ]
    put(site.deck, "a.dat", *lines, '"2026-06-15 10:00:00",1.5,"a"', '"2026-06-15 11:00:00","NAN","b"')
    site.deck.run({"use": "read_files", "path": "a.dat", "timezone": "UTC"})
    [sensor] = list_sensors(site.workspace)
    assert (sensor.sensor, sensor.value, sensor.unit, sensor.time.hour, sensor.state) == (
        "BH01/T/Level",
        1.5,
        "m",
        10,
        "ok",
    )
    assert [(each.value, each.flag) for each in list_readings(site.workspace, sensor, None)] == [
        (1.5, 2),
        (None, 9),
    ]


def test_a_channel_is_silent_by_its_own_rhythm_though_its_logger_reports(site):
    daily = [7 if hour % 24 == 0 else None for hour in range(70)]
    site.log("A", good=[1] * 70, cut=[1] * 68 + [None] * 2, daily=daily)
    site.log("B", other=[1] * 70)
    site.start()
    assert states(site) == dict.fromkeys(["A/cut", "A/daily", "A/good", "B/other"], "ok")

    site.log("A", first=70, good=[1], cut=[None], daily=[None])
    site.deck.run()
    assert site.problems() == {("no values", "A/cut"): "A/cut has had no value since 2026-06-08 07:00 UTC"}
    [gap] = list_channel_gaps(site.workspace, "test")
    assert (gap.sensor, gap.since, gap.missing) == ("A/cut", at(67), 3)

    dismiss_problems(site.workspace, "test", series="A/cut")
    site.log("A", first=71, good=[1], cut=[None], daily=[None])
    site.deck.run()
    assert (site.problems(), states(site)["A/cut"]) == ({}, "retired")
    site.log("A", first=72, good=[1], cut=[2], daily=[7])
    site.deck.run()
    assert states(site)["A/cut"] == "ok"


def test_one_missing_value_after_a_loggers_outage_is_no_silence(site):
    site.log("A", v=[1] * 5)
    site.log("A", first=100, v=[None])
    site.start()
    assert states(site) == {"A/v": "ok"}


def test_a_sensor_may_have_a_limit_of_its_own(site, clock):
    site.register("sensor,series,channel", "PZ,A,p")
    site.log("A", first=230, p=[1] * 11, rain=[1] * 3 + [None] * 8)
    site.start(sensors(), health={"silence_limits": {"*/rain": "off", "PZ": "2h"}})
    assert not site.problems()
    clock.advance("2h")
    site.deck.run()
    assert list(site.problems()) == [("no values", "PZ")]


def test_a_stations_limit_holds_for_its_tables():
    limits = SilenceLimits([("BH03", 60)])
    assert limits.of_series("BH03/Hourly", None) == timedelta(minutes=1)
    assert limits.of_series("BH030/Hourly", None) is None


def test_a_cut_cable_a_stuck_channel_and_a_wild_value_each_are_one_problem(site):
    site.register(
        "sensor,series,channel,formula,baro", "B,A,b", "CUT,A,c", "STUCK,A,s,raw - baro,B", "WILD,A,w"
    )
    site.log("A", b=range(8), c=[1, 2] + [None] * 6, s=[50] * 8, w=[*range(7), 9000])
    site.start(sensors(inputs={"baro": "0s"}, tests=[{"range": [0, 99], "flat_for": "4h"}]))
    assert set(site.problems()) == {("no values", "CUT"), ("stuck", "STUCK"), ("out of range", "WILD")}
    site.log("A", first=8, b=[8], c=[3], s=[51], w=[8])
    site.deck.run()
    assert not site.problems()


def test_the_latest_value_follows_a_correction_and_a_deleted_line(site):
    site.register("sensor,series,channel", "S,A,v")
    rows = [(at(hour).isoformat(), hour) for hour in range(4)]
    put(site.deck, "in/A.csv", "time,v", *rows)
    site.start(sensors())
    for kept, value in (
        ([*rows[:3], (rows[3][0], 33)], 33),
        ([*rows[:3], (rows[3][0], "NAN")], 2),
        (rows[:2], 1),
    ):
        put(site.deck, "in/A.csv", "time,v", *kept)
        site.deck.run()
        assert [each.value for each in list_sensors(site.workspace)] == [value, value]


def test_a_chart_keeps_a_spike_beside_a_dip_and_leaves_a_gap_empty(site):
    site.log("A", every=0.01, v=[0] * 500 + [50, -40] + [0] * 498)
    site.log("A", first=20, every=0.01, v=[0] * 100)
    site.start()
    [curve] = read_curves(site.workspace, [site.sensor("A/v")], at(0), at(21), 7)
    assert [(each.place, each.low, each.high, each.is_joined) for each in curve.strokes[1:]] == [
        (1, -40, 50, True),
        (2, 0, 0, True),
        (3, 0, 0, True),
        (6, 0, 0, False),
    ]


def test_the_rows_of_a_wrong_clock_are_retried_with_a_shift(site):
    site.log("A", v=range(30))
    site.log("B", v=range(30))
    put(site.deck, "in/A.csv", "2099-01-01T00:00Z,30", "2099-01-01T01:00Z,31", "nonsense,1", add=True)
    put(site.deck, "in/B.csv", "1970-01-01T00:10Z,30", add=True)
    site.log("A", first=32, v=[32])
    site.deck.run(LOGGERS, table())
    assert len(list_gaps(site.workspace, "test")) == 1

    retry_with_shift(site.workspace, "test", at(30), "A")
    retry_with_shift(site.workspace, "test", timedelta(days=1), "B")
    site.deck.run()
    assert [each.value for each in list_readings(site.workspace, site.sensor("A/v"), at(29))] == [
        29,
        30,
        31,
        32,
    ]
    assert site.deck.sql("select count(*) from t") == [(63,)] and not list_gaps(site.workspace, "test")
    left = list_rejects(site.workspace, "test").rejects
    assert sorted(each.row["time"] for each in left) == ["1970-01-01T00:10Z", "nonsense"]


def test_shifted_rows_end_a_silence_and_stay_loaded_when_their_file_is_read_again(site, clock):
    deck = site.deck
    site.log("A", first=231, v=range(10))
    site.log("B", first=231, v=range(10))
    deck.run(LOGGERS, table(), every="1h", health={"silence_limits": {"*": "3h"}})
    clock.time = at(250)
    put(deck, "in/A.csv", "2099-01-01T00:00Z,30", "2099-01-01T01:00Z,31", "2099-01-01T02:00Z,x", add=True)
    site.log("B", first=249, v=[1])
    deck.run()
    assert [each.series for each in list_series(site.workspace) if each.silent] == ["A"]

    retry_with_shift(site.workspace, "test", at(248))
    site.log("B", first=250, v=[1])
    deck.run()
    found = {each.series: (each.last_reading, each.silent) for each in list_series(site.workspace)}
    assert found == {"A": (at(249), False), "B": (at(250), False)}

    rewind_state(site.workspace, "test", at(0))
    assert deck.run().rejected == 1
    reread(deck)
    assert [each.row["v"] for each in list_rejects(site.workspace, "test").rejects] == ["x"]
    assert [each.value for each in list_readings(site.workspace, site.sensor("A/v"), at(241))] == [30, 31]

    clear_state(site.workspace, "test")
    deck.run()
    assert list_rejects(site.workspace, "test").total == 3


def test_a_shifted_row_is_not_loaded_again_once_its_wrong_time_is_plausible(site, clock):
    site.log("A", first=231, v=range(3))
    site.log("A", first=400, v=[7])
    site.deck.run(LOGGERS, table())
    retry_with_shift(site.workspace, "test", at(234))
    site.deck.run()

    clock.time = at(500)
    reread(site.deck)
    rewind_state(site.workspace, "test", at(0))
    site.deck.run()
    assert site.deck.sql("select v from t order by time") == [(0,), (1,), (2,), (7,)]

    site.log("A", first=400, v=[7])
    site.deck.run()
    assert site.deck.sql("select count(*) from t") == [(5,)]


def test_a_shifted_row_of_a_database_is_known_in_any_answer(deck, clock):
    def add(hour):
        with closing(sqlite3.connect(deck.folder / "plant.db")) as db, db:
            db.execute("create table if not exists log (id integer primary key, time text, v real)")
            db.execute("insert into log values (null, ?, ?)", [at(hour).isoformat(), hour])

    clock.time = at(240)
    for hour in (231, 400):
        add(hour)
        deck.run(
            {
                "use": "read_sql",
                "url": "sqlite:///plant.db",
                "table": "log",
                "time": "time",
                "key": "time",
                "cursor": "id",
            },
            table(),
        )
    retry_with_shift(deck.workspace, "test", at(232))
    deck.run()

    clock.time = at(500)
    reread(deck)
    assert deck.sql("select count(*) from t") == [(2,)]


def test_a_poll_skips_nothing_for_a_shifted_row_and_does_not_reject_it_again(deck, loggers, clock):
    now = clock.now()
    loggers.add("A", *every(HOUR, now - 9 * HOUR, now - 6 * HOUR), datetime(2099, 1, 1, 0, 5, tzinfo=UTC))
    deck.run(loggers.step(start="1d"), SQL)
    retry_with_shift(deck.workspace, "test", now)
    for _ in range(2):
        deck.run()
        assert not list_rejects(deck.workspace, "test").total
    assert positions(deck) == {"A": now - 6 * HOUR}
    assert [each.last_reading for each in list_series(deck.workspace)] == [now]


def test_a_loggers_record_counter_is_no_sensor(site):
    site.log("A", RECORD=range(3), v=[1] * 3)
    site.start()
    assert [each.sensor for each in list_sensors(site.workspace)] == ["A/v"]
    assert site.deck.sql("select max(RECORD) from t") == [(2,)]


def test_latest_values_and_silence_are_the_same_whether_taken_by_series_or_by_sensor(site):
    """An alarm on every sensor has each one looked at in every run."""
    chance, deck = random.Random(1), site.deck
    deck.apply(LOGGERS, every="never")
    deck.apply(LOGGERS, every="never", name="each", alarms=[{"sensors": "*", "above": 99}])
    for hour in range(0, 36, 3):
        cut = [None] * 3 if 6 <= hour < 27 else [hour, 1, 2]
        site.log("A", first=hour, good=[1, 2, hour], cut=cut, never=[None] * 3)
        site.log("C", first=hour, good=[1, 2, 3], shaky=[hour, *chance.choices([None, 7, 8], k=2)])
        if hour > 3 and chance.random() < 0.4:
            site.log("B", first=chance.choice([hour, -hour]), good=[hour, chance.choice([1, None])])
        found = []
        for name in ("test", "each"):
            deck.run(name=name)
            latest = list_sensors(site.workspace, pipeline=name)
            found.append([(each.sensor, each.time, each.value, each.state) for each in latest])
        assert found[0] == found[1]
        assert hour != 24 or found[0][0] == ("A/cut", at(5), 2, "silent")


def test_a_value_from_before_a_few_missing_ones_keeps_its_time_from_poll_to_poll(site):
    site.deck.apply(LOGGERS, every="never")
    for minute, shaky in enumerate([5, None, None]):
        site.log("A", first=minute / 60, good=[minute], shaky=[shaky])
        site.deck.run()

    found = {each.sensor: (each.time, each.value) for each in list_sensors(site.workspace)}
    assert found == {"A/good": (at(2 / 60), 2), "A/shaky": (at(0), 5)}


def test_a_stuck_sensor_stays_stuck_though_its_waits_differ(site):
    site.register("sensor,series,channel", "S,A,v")
    site.log("A", v=[5] * 6)
    site.start(sensors(tests=[{"flat_for": "4h"}]))
    for hour in (5.01, 5.02, 6.03):
        site.log("A", first=hour, v=[5])
        site.deck.run()
    assert site.column("S", "flag") == [1] * 4 + [3] * 5


@pytest.mark.parametrize("last_hour_of_c", [6999, 6000])
def test_a_long_first_load_finds_each_latest_value_however_old(site, last_hour_of_c, monkeypatch):
    monkeypatch.setattr("core.engine.running.rounds.FIRST_ROUND", 1)
    monkeypatch.setattr("core.steps.sources.read_files.loading.FIRST_ROUND", 1)
    hours, start = list(range(7000)), -6800
    site.log("A", first=start, good=hours, shaky=[*hours[:-2], None, None], cut=[*hours[:50], *[None] * 6950])
    site.log("B", first=start + 1, good=hours[1:], shaky=hours[1:], cut=[*hours[1:-1], None])
    site.log("C", first=start, **dict.fromkeys(["good", "shaky", "cut"], hours[: last_hour_of_c + 1]))
    site.deck.run(LOGGERS, every="never", health={"silent_after": "off"})

    last = dict.fromkeys(["A/good", "B/good", "B/shaky"], 6999) | {
        "A/shaky": 6997,
        "A/cut": 49,
        "B/cut": 6998,
    }
    last |= dict.fromkeys(["C/good", "C/shaky", "C/cut"], last_hour_of_c)
    found = {each.sensor: (each.time, each.value) for each in list_sensors(site.workspace)}
    assert found == {name: (at(start + hour), hour) for name, hour in last.items()}


@pytest.mark.parametrize(("most", "watched"), [(3, 0), (4, 4)])
def test_a_source_with_too_many_sensors_is_loaded_but_not_watched(site, monkeypatch, most, watched):
    monkeypatch.setattr("core.sensors.watch.board.MOST_SENSORS", most)
    site.log("A", v=[1], w=[2])
    site.log("B", v=[1], w=[2])
    site.start()
    assert (len(site.deck.sql("select * from t")), len(list_sensors(site.workspace))) == (2, watched)


def test_the_watch_remembers_no_series_of_a_source_without_numbers(site):
    site.log("A", note=["on", "off"])
    site.start()
    with site.workspace.store.read() as db:
        [by_step] = state.by_pipeline(db, Kind.SENSORS).values()
    assert by_step["read_files"][NEWEST_ROWS] == [[], {}]
