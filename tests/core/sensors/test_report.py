import csv
import io
import random
from datetime import UTC, datetime

import openpyxl
import pytest

from core.notify.delivery import deliver_due
from core.operations.monitoring.sensors import list_gaps
from core.operations.running.state import retire_series
from core.operations.sensors.reports import make_report, save_report
from tests.support.mail import mail  # noqa: F401
from tests.support.site import at, sensors, site  # noqa: F401


def counts(site, since, until, pattern=None):
    found = make_report(site.workspace, at(since), at(until), pattern)
    return {each.sensor: (each.expected, each.received, each.valid) for each in found}


def test_the_report_counts_real_values_and_leaves_out_its_end(site):
    site.register("sensor,series,channel,from", "PZ,A,p,", f"NEW,A,q,{at(20).isoformat()}")
    site.log("A", p=[1, None, 3, 999, *[5] * 6], q=[1] * 10, v=[1] * 10)
    site.log("A", first=15, p=[2] * 15, q=[1] * 15, v=[None] * 15)
    site.start(sensors(tests=[{"range": [0, 99]}]), alarms=[{"sensors": "PZ", "above": 50}])

    assert counts(site, 0, 24) == {"A/v": (24, 10, 10), "NEW": (4, 4, 4), "PZ": (24, 18, 17)}
    assert counts(site, 100, 110.5, "A/?") == dict.fromkeys(["A/p", "A/q", "A/v"], (11, 0, 0))
    assert counts(site, 235, 300, "PZ") == {"PZ": (5, 0, 0)}  # Nothing is due in the future.
    [found] = make_report(site.workspace, at(0), at(24), "pz")
    assert (found.lowest, found.highest, found.alarms) == (1, 5, 1)
    assert [(gap.since, gap.until, gap.missing) for gap in found.gaps] == [
        (at(0), at(2), 1),
        (at(9), at(15), 5),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_closed_days_are_no_gaps(site, seed):
    chance, lag = random.Random(seed), seed / 4
    open_hours = [hour for hour in range(230) if at(hour + lag).weekday() < 5 and at(hour + lag).day != 10]
    came = [hour for hour in open_hours if chance.random() < 0.85]
    for hour in came:
        site.log("A", first=hour + lag, v=[1])
    site.start(health={"closed": {"weekends": True, "dates": "2026-06-10"}})
    assert counts(site, 0, 230) == {"A/v": (len(open_hours), len(came), len(came))}
    between = [hour for hour in open_hours if came[0] < hour < came[-1]]
    assert sum(gap.missing for gap in list_gaps(site.workspace, "test")) == len(set(between) - set(came))


def test_a_logger_that_was_set_to_a_slower_rhythm_misses_nothing(site):
    site.log("A", every=0.25, v=[1] * 40)
    site.log("A", first=10, v=[1] * 14)
    site.start()
    assert counts(site, 0, 23.1) == {"A/v": (54, 54, 54)}


def test_a_name_stays_text_in_a_spreadsheet(site, tmp_path):
    site.register("sensor,series,channel", "=1+1,A,v")
    site.log("A", v=[-1, None, -3, -4])
    site.start(sensors())
    for name in ("r.csv", "r.xlsx"):
        save_report(site.workspace, make_report(site.workspace, at(0), at(4)), tmp_path / name)
    [row] = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    assert (row["sensor"], row["expected"], row["lowest"]) == ("'=1+1", "4", "-4.0")
    book = openpyxl.load_workbook(tmp_path / "r.xlsx")
    assert (book["Sensors"]["A2"].data_type, book["Gaps"]["E2"].value) == ("s", 1)


def test_a_pipeline_mails_each_months_report_once(site, mail, clock):
    site.log("A", v=[1] * 200)
    site.start(notify={"report": {"to": "client@example.org"}})
    for day, hour in ((1, 5), (1, 7), (2, 7)):
        clock.time = datetime(2026, 7, day, hour, tzinfo=UTC)
        site.deck.run()
        deliver_due(site.workspace)
        assert len(mail.letters) == (hour > 5)
    [letter] = mail.letters
    assert letter["Subject"] == "[pipedeck] test: report for 2026-06"
    [attachment] = letter.iter_attachments()
    sheet = openpyxl.load_workbook(io.BytesIO(attachment.get_content()))["Sensors"]
    assert [cell.value for cell in sheet[2]][:6] == ["A/v", "test", None, 720, 200, 200]


def test_a_registers_sensor_that_never_had_a_value_is_reported_with_none(site):
    site.register("sensor,series,channel", "CUT,A,c", "PZ,A,p")
    site.log("A", p=[1] * 24, c=[None] * 24)
    site.start(sensors())
    assert counts(site, 0, 24) == {"CUT": (24, 0, 0), "PZ": (24, 24, 24)}
    assert (list(site.problems()), site.sensor("CUT").state) == ([("no values", "CUT")], "silent")


def test_a_sensor_whose_unit_changed_has_a_line_for_each_unit(site):
    site.register(
        "sensor,series,channel,unit,from,formula",
        "PZ,A,p,kPa,,raw",
        f"PZ,A,p,m,{at(6).isoformat()},raw / 10",
        "Q,A,q,V,,raw",
    )
    site.log("A", p=[100, 200, None, *[150] * 6, 120], q=[1] * 10)
    site.start(sensors(), alarms=[{"sensors": "PZ", "above": 180}])

    def lines(since, until):
        found = make_report(site.workspace, at(since), at(until))
        return [(e.unit, e.expected, e.valid, e.lowest, e.highest, e.alarms) for e in found if e.unit != "V"]

    assert lines(0, 10) == [("kPa", 6, 5, 100, 200, 1), ("m", 4, 4, 12, 15, 0)]
    assert lines(3, 6) == [("kPa", 3, 3, 150, 150, 0)]


def test_nothing_is_due_from_a_retired_logger_after_its_last_reading(site):
    site.register("sensor,series,channel,from", "PZ,OLD,p,", "S,OLD,q,", f"S,NEW,q,{at(10).isoformat()}")
    site.log("OLD", p=[1] * 8 + [None] * 2, q=[1] * 10, v=[1] * 10)
    site.log("NEW", first=10, q=[1] * 10)
    site.start(sensors())
    retire_series(site.workspace, "test", ["OLD"])
    assert counts(site, 0, 24) == {"OLD/v": (10, 10, 10), "PZ": (10, 8, 8), "S": (24, 20, 20)}
    assert counts(site, 12, 24) == {"S": (12, 8, 8)}
