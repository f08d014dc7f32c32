from core.operations.sensors.registers import check_register
from tests.support.history import put, table
from tests.support.site import at, sensors, site  # noqa: F401

TOA5 = {"use": "read_files", "path": "in/*.dat", "timezone": "UTC"}


def log(site, station, name, hours, **channels):
    path = f"in/{station}_{name}.dat"
    is_known = (site.deck.folder / path).exists()
    header = [
        f"TOA5,{station},CR6,1,1,p,1,{name}",
        ("TIMESTAMP", *channels),
        ("TS", *["m"] * len(channels)),
        ("", *["Smp"] * len(channels)),
    ]
    rows = [(f"{at(hour):%Y-%m-%d %H:%M:%S}", *channels.values()) for hour in hours]
    put(site.deck, path, *([] if is_known else header), *rows, add=is_known)


def test_a_station_stands_for_the_one_table_that_has_the_channel(site):
    site.register("sensor,series,channel,formula,baro", "PZ,bh01,p,raw - baro,MET/b", "RAIN,BH01,r")
    log(site, "BH01", "Hourly", range(3), p=5)
    log(site, "BH01", "Fast", [0.5, 1, 1.5], r=7)
    log(site, "MET", "Hourly", range(3), b=1)
    site.deck.run(TOA5, sensors(inputs={"baro": "0s"}), table(), every="never")
    assert (site.column("PZ"), site.column("RAIN")) == ([4] * 3, [7] * 3)
    assert site.sensor("BH01/Hourly/p").is_registered and not site.problems()
    checked = check_register(site.workspace, "test")
    assert ([row.value for row in checked.rows], checked.unlisted) == ([4, 7], [])

    for hour in (30, 31):
        log(site, "BH01", "Fast", [hour], r=8)
        site.deck.run()
    log(site, "BH01", "Hourly", [3], p="NAN")
    site.deck.run()
    assert (site.column("PZ"), site.column("RAIN")) == ([4, 4, 4, None], [7, 7, 7, 8, 8])


def test_a_station_that_first_reports_later_is_found_in_that_run(site):
    site.register("sensor,series,channel", "A,BH01,p", "B,BH02,p")
    log(site, "BH01", "Hourly", range(2), p=1)
    site.deck.run(TOA5, sensors(), table(), every="never")
    site.deck.run()
    log(site, "BH02", "Hourly", range(2), p=2)
    site.deck.run()
    assert site.column("B") == [2, 2] and not site.problems()


def test_two_tables_with_the_channel_are_a_mistake_that_names_both(site):
    site.register("sensor,series,channel", "PZ,BH01,p")
    log(site, "BH01", "Hourly", range(3), p=5)
    log(site, "BH01", "Daily", [0], p=6)
    site.deck.run(TOA5, sensors(), table(), every="never", status="failed")
    [mistake] = check_register(site.workspace, "test").mistakes
    assert "cell B2" in mistake and "BH01/Daily" in mistake and "BH01/Hourly" in mistake

    site.register("sensor,series,channel", "PZ,BH01/Hourly,p")
    site.deck.run()
    assert site.column("PZ") == [5] * 3


def test_learning_a_stations_table_repeats_neither_a_reading_nor_an_alarm(site):
    site.register("sensor,series,channel", "PZ,BH01,p")
    log(site, "BH01", "Hourly", range(3), p=5)
    steps = TOA5, sensors(), table() | {"mode": "append"}
    site.deck.run(*steps, every="never", alarms=[{"sensors": "PZ", "above": 4}])
    [alarm] = site.alarms()
    log(site, "BH01", "Hourly", [3], p=5)
    site.deck.run()
    assert site.column("PZ") == [5] * 4
    assert [each.id for each in site.alarms()] == [alarm.id] and list(site.problems()) == [("alarm", "PZ")]
