"""Long-form rows that state their own unit."""

import pytest

from core.operations.sensors.listing import list_sensors
from core.operations.sensors.readings import list_readings, read_curves
from core.operations.sensors.reports import make_report
from tests.support.history import put, replay, table
from tests.support.site import at, sensors, site  # noqa: F401

SOURCE = {"use": "read_files", "path": "long.csv", "time": "time", "series": "sensor"}
LOW = {"sensors": "PZ*", "below": 100}


def log(site, *rows, header=("sensor", "time", "value", "unit")):
    is_known = (site.deck.folder / "long.csv").exists()
    lines = [(sensor, at(hour).isoformat(), *rest) for sensor, hour, *rest in rows]
    put(site.deck, "long.csv", *([] if is_known else [header]), *lines, add=is_known)


def latest(site):
    return {each.sensor: (each.value, each.unit) for each in list_sensors(site.workspace)}


def values(site, name):
    readings = list_readings(site.workspace, site.sensor(name), None)
    return [(each.value, each.unit) for each in readings if each.value is not None]


@pytest.mark.parametrize("in_one_run", [True, False])
def test_readings_in_another_unit_are_another_sensor_which_no_old_limit_judges(site, in_one_run):
    log(site, ("PZ1", 0, 300, "kPa"), ("PZ1", 1, 310, "KPA "), ("PZ1", 2, 320, ""), ("T1", 2, 44, "psi"))
    if not in_one_run:
        site.deck.run(SOURCE, table(), every="never", alarms=[LOW])
    log(site, ("PZ1", 3, 46, "psi"), ("PZ1", 4, 47, "psi"), ("T1", 4, 45, "psi"))
    site.deck.run(SOURCE, table(), every="never", alarms=[LOW])

    assert latest(site) == {
        "PZ1/value": (320, "kPa"),
        "PZ1/value (psi)": (47, "psi"),
        "T1/value": (45, "psi"),
    }
    assert values(site, "PZ1/value") == [(300, "kPa"), (310, "kPa"), (320, "kPa")]
    assert values(site, "PZ1/value (psi)") == [(46, "psi"), (47, "psi")]
    [curve] = read_curves(site.workspace, [site.sensor("PZ1/value")], at(0), at(5), 1)
    assert [(each.low, each.high) for each in curve.strokes] == [(300, 320)]
    lines = make_report(site.workspace, at(0), at(5), "PZ*")
    assert [(each.unit, each.lowest, each.highest) for each in lines] == [("kPa", 300, 320), ("psi", 46, 47)]
    assert site.deck.sql("select count(value) from t") == [(7,)]
    assert site.alarms() == []
    assert "PZ1/value changed its unit from kPa to psi" in site.problems()["changed unit", None]

    site.deck.run(SOURCE, table(), every="never", alarms=[LOW, {"sensors": "PZ* (psi)", "above": 46.5}])
    assert [(each.sensor, each.unit) for each in site.alarms()] == [("PZ1/value (psi)", "psi")]
    assert ("changed unit", None) not in site.problems()


def test_a_column_may_have_a_column_of_units_of_its_own(site):
    header = ("sensor", "time", "level", "level_unit", "battery")
    log(site, ("A", 0, 2, "m", 12), ("A", 1, 7, "ft", 13), header=header)
    site.deck.run(SOURCE)
    assert latest(site) == {"A/level": (2, "m"), "A/level (ft)": (7, "ft"), "A/battery": (13, None)}


def test_a_register_gives_no_value_for_another_unit_until_it_has_a_row_for_it(site):
    lines = ["sensor,channel,unit,from,formula", "P,PZ1,kPa,,raw - 100"]
    site.register(*lines)
    log(site, ("PZ1", 0, 300, "kPa"), ("PZ1", 1, 310, "kPa"))
    step = sensors(tests=[{"sensors": "P", "range": [100, 700]}])
    site.deck.run(SOURCE, step, table(), every="never", alarms=[{"sensors": "P", "below": 100}])
    log(site, ("PZ1", 2, 50, "psi"))
    site.deck.run()
    assert (site.column("P"), site.column("P", "flag")) == ([200, 210, None], [1, 1, 9])
    assert site.column("P", "note")[-1] == "its source changed from kPa to psi"
    assert site.problems() == {
        ("changed unit", None): "P has no value, as its source changed from kPa to psi"
    }

    site.register(*lines, f"P,PZ1,kPa,{at(2).isoformat()},raw * 7 - 100")
    site.deck.run()
    assert (site.column("P"), site.problems(), site.alarms()) == ([200, 210, 250], {}, [])


def header(unit):
    return '"TOA5","A","CR6","1","1","p","1","T"', '"TIMESTAMP","VW"', f'"TS","{unit}"', '"","Smp"'


def test_a_register_is_told_at_once_which_channel_a_heading_in_another_unit_has_become(site):
    def poll(hour, unit, value):
        put(site.deck, f"{hour}.dat", *header(unit), f'"{at(hour):%F %T}",{value}')
        site.deck.run({"use": "read_files", "path": "*.dat", "timezone": "UTC"}, sensors(), table())
        return site.problems().get(("changed unit", None), "")

    lines = ["sensor,series,channel,from,formula", "P,A,VW,,"]
    site.register(*lines)
    assert not poll(0, "digits", 9000)
    assert poll(1, "Hz", 3000) == "P has no value, as VW changed its unit and is now the channel VW (Hz)"
    site.register(*lines, f"P,A,VW (Hz),{at(1).isoformat()},digits(raw)")
    assert not poll(2, "Hz", 2000)
    assert site.column("P") == [9000, 9000, 4000]
    assert poll(3, "digits", 9000).endswith("is now the channel VW")


def test_a_heading_in_another_unit_leaves_its_alarm_behind_too(site):
    put(site.deck, "1.dat", *header("digits"), '"2026-06-15 09:00:00",9000')
    source = {"use": "read_files", "path": "*.dat", "timezone": "UTC"}
    site.deck.run(source, every="never", alarms=[{"sensors": "A/*", "below": 5000}])
    put(site.deck, "2.dat", *header("Hz"), '"2026-06-15 10:00:00",3000')
    site.deck.run()
    assert site.alarms() == []
    assert "from digits to Hz" in site.problems()["changed unit", None]


def test_alarms_on_more_sensors_than_are_watched_are_a_problem(site):
    header = ("sensor", "time", *(f"c{number}" for number in range(101)))
    log(site, *((f"PZ{number}", 0, *[1] * 101) for number in range(1000)), header=header)
    site.deck.run(SOURCE, every="never", alarms=[LOW])
    assert "none is watched" in site.problems()["too many sensors", None]


@pytest.mark.parametrize("every", [None, "7d"])
def test_a_total_mixes_no_units(site, every):
    total = {"use": "aggregate", "by": ["sensor"], "every": every, "columns": {"top": "max(value)"}}
    log(site, ("PZ1", 0, 300, "kPa"), ("PZ1", 1, 310, "KPA"), ("PZ1", 2, 320, ""), ("T1", 2, 44, "psi"))
    site.deck.run(SOURCE, total, table(), every="never")
    log(site, ("PZ1", 3, 460, "psi"))

    assert "A total of PZ1 would mix KPA and psi" in site.deck.run(status="failed").error
    assert site.deck.sql("select sensor, top from t order by 1") == [("PZ1", 320), ("T1", 44)]


def test_a_platform_that_is_sent_no_unit_gets_only_the_first(site, serve):
    platform = serve(lambda call: {})
    send = {"use": "write_http", "url": platform.url, "json": {"of": "{{ sensor }}", "is": "{{ value }}"}}
    log(site, ("PZ1", 0, 300, "kPa"), ("T1", 0, 44, "psi"))
    site.deck.run(SOURCE, send, every="never")
    log(site, ("PZ1", 1, 46, "psi"), ("T1", 1, 45, "psi"))

    assert site.deck.run().rejected == 1
    assert sorted(call.json["is"] for call in platform.calls) == [44, 45, 300]

    in_psi = "sensor = 'PZ1' AND unit = 'psi'"
    converted = {"value": f"if({in_psi}, value * 7, value)", "unit": f"if({in_psi}, 'kPa', unit)"}
    site.deck.run(SOURCE, {"use": "compute", "columns": converted}, send, every="never")
    replay(site.deck, replay=True)
    assert sorted(call.json["is"] for call in platform.calls) == [44, 45, 300, 322]
