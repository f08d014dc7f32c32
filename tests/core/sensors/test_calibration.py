import openpyxl
import pytest
from pytest import approx

from core.errors import Conflict, RequestError
from core.operations.admin.config import set_setting
from core.operations.running.forgetting import forget_history
from core.operations.sensors.flagging import flag_period, remove_flag
from core.operations.sensors.registers import check_register, draft_register, try_sensor
from tests.support.history import files, put, replay, table
from tests.support.site import LOGGERS, at, sensors, site  # noqa: F401

PIEZO = {"inputs": {"baro": "30m"}, "formulas": {"piezo": "G * (raw - R0) - (baro - B0)"}}
DAM = (
    "sensor,series,channel,unit,from,to,formula,G,R0,B0,baro",
    "BARO,MET,BP,kPa,,,,,,,",
    "PZ-1,BH01,d1,kPa,,,piezo,-0.5,9000,100,BARO",
    "PZ-2,BH01,d2,kPa,,,piezo,-0.25,8000,100,BARO",
)


def test_the_makers_worked_examples(site):
    ten_k = "1.12766979300187e-3, 2.34444184128213e-4, 8.47692130592308e-8, 1.17512193579615e-11"
    site.log(
        "A",
        hz=[2828],
        r=[6749],
        p=[514.28],
        ohm=[3000],
        ohm10=[10000],
        ohm0=[32650],
        short=[0],
        h=[5],
        dry=[3],
    )
    site.register(
        "sensor,series,channel,formula,G,R0,K,T0,temp,B0,baro,table",
        "digits,A,hz,digits(raw)",
        "linear,A,r,G * (raw - R0),-0.1795,9082",
        "warmed,A,r,G * (raw - R0) + K * (temp - T0),-0.1795,9082,0.1319,22,15",
        "roctest,A,p,raw - R0 - K * (temp - T0) - (baro - B0),,99.56,-0.0422,20,25,100.2,101.3",
        "3k,A,ohm,thermistor(raw)",
        f'10k,A,ohm10,"thermistor(raw, {ten_k})"',
        f'10k cold,A,ohm0,"thermistor(raw, {ten_k})"',
        "shorted,A,short,thermistor(raw)",
        "by zero,A,short,1 / raw",
        "log,A,h,\"rating(raw, 'usgs')\"",
        'straight,A,h,"rating(raw, table)",,,,,,,,line',
        "below the table,A,dry,\"rating(raw, 'usgs')\"",
    )
    site.deck.write("weir.csv", "stage;flow\n3,73;117\n9,5;6950\n")
    ratings = {
        "usgs": {"table": [[3.73, 117], [9.5, 6950]], "scale": "log", "offset": 2.7},
        "line": {"table": "weir.csv"},
    }
    site.start(sensors(ratings=ratings))

    assert dict(site.deck.sql("select sensor, value from t")) == {
        "digits": approx(7997.6, abs=0.05),
        "linear": approx(418.8, abs=0.05),
        "warmed": approx(418.7735 - 0.92, abs=0.005),
        "roctest": approx(413.831, abs=0.0005),
        "3k": approx(24.99, abs=0.005),
        "10k": approx(25, abs=0.005),
        "10k cold": approx(0, abs=0.005),
        "shorted": None,
        "by zero": None,
        "log": approx(665.6, abs=0.05),
        "straight": approx(1621, abs=0.5),
        "below the table": None,
    }


def test_a_value_is_missing_until_its_input_arrives_and_follows_a_nearer_one(site):
    site.register(*DAM)
    site.log("BH01", d1=[8000, 7000, None], d2=[7000, 7000, 7000])
    site.start(sensors(**PIEZO))
    assert (site.column("PZ-1"), site.column("PZ-1", "flag")) == ([None] * 3, [9] * 3)
    assert "BARO (row 2, MET/BP)" in site.problems()["unmatched register rows", None]

    site.log("MET", first=-0.5, BP=[101])
    site.deck.run()
    assert site.column("PZ-1") == [499, None, None]
    site.log("MET", first=0.25, BP=[102, 103, 104])
    site.deck.run()
    assert (site.column("PZ-1"), site.column("PZ-2")) == ([498, 997, None], [248, 247, 246])
    assert site.kept() == site.written() and not site.problems()


def test_an_edit_recalculates_exactly_the_readings_that_it_touches(site):
    set_setting(site.workspace, "timezone", "Europe/Berlin")
    site.register(*DAM)
    site.log("BH01", d1=[8000] * 4, d2=[7000] * 4)
    site.log("BH01b", first=3, d1=[5000] * 2, d2=[0] * 2)
    site.log("MET", BP=[100] * 5)
    site.start(sensors(**PIEZO))
    swap = f"{at(3).astimezone(site.workspace.timezone):%Y-%m-%d %H:%M}"

    site.register(*DAM, f"PZ-1,BH01b,d1,kPa,{swap},,piezo,-1,5600,100,BARO")
    run = site.deck.run()
    assert (site.column("PZ-1"), run.new, run.changed) == ([500, 500, 500, 600, 600], 1, 1)
    assert run.steps[-1].rows_in == 2

    site.register(DAM[0], "BARO,MET,BP,kPa,,,raw + 1,,,,", *DAM[2:])
    site.deck.run()
    assert (site.column("PZ-1"), site.column("PZ-2")) == ([499, 499, 499, 499, 600], [249] * 4)
    assert "1 row that the steps no longer give" in site.problems()["orphans", None]
    replay(site.deck, prune=True)
    assert site.kept() == site.written() and site.sensor("PZ-1").value == 499


def test_two_sources_need_no_union_and_one_may_have_a_row_for_each_channel(site):
    site.register(*DAM)
    site.log("BH01", d1=[8000], d2=[7000])
    put(
        site.deck,
        "met.csv",
        "time,station,name,value",
        (at(0.2).isoformat(), "MET", "BP", 101),
        (at(0).isoformat(), "MET", "T", 5),
    )
    site.deck.run(LOGGERS, files("met.csv", id="met", series=["station", "name"]), sensors(**PIEZO), table())
    assert site.deck.sql("select sensor, value from t order by 1") == [
        ("BARO", 101),
        ("PZ-1", 499),
        ("PZ-2", 249),
    ]


def test_an_input_may_be_a_channel_and_come_from_a_source_that_is_read_whole(site):
    site.register(DAM[0], DAM[2].replace("BARO", "MET/BP"))
    site.log("BH01", d1=[8000, 8000])
    site.log("MET", folder="api", BP=[101])
    site.deck.run(LOGGERS, files("api/{logger}.csv", id="met", incremental=False), sensors(**PIEZO), table())
    (site.deck.folder / "api/MET.csv").unlink()
    site.log("MET", first=1, folder="api", BP=[102])
    site.deck.run()
    assert site.deck.sql("select sensor, value from t order by time") == [("PZ-1", 499), ("PZ-1", 498)]


def test_a_target_that_appends_gets_each_reading_once_it_is_final(site, clock):
    site.register(*DAM[:3])
    site.log("BH01", d1=[8000, 8000, 8000])
    site.log("MET", BP=[100, 100])
    site.deck.run(LOGGERS, sensors(**PIEZO, tests=[{"sensors": "PZ-*", "spike": 60}]), table(mode="append"))
    assert site.column("PZ-1") == [500, 500]
    site.log("MET", first=2, BP=[100])
    site.deck.run()
    assert site.column("PZ-1") == [500, 500]
    clock.advance("61m")
    site.deck.run()
    assert site.column("PZ-1") == [500, 500, 500]


def test_a_daily_mean_after_the_step_sees_all_of_its_day(site):
    site.register("sensor,series,channel", "A,L,a", "B,M,b")
    site.log("L", a=[1, 2, 9])
    site.log("M", b=[5])
    mean = {
        "use": "aggregate",
        "by": "sensor",
        "every": "1d",
        "columns": {"value": "avg(value) filter (flag < 3)"},
    }
    site.deck.run(LOGGERS, sensors(tests=[{"spike": 4}]), mean, table())
    assert site.column("A") == [4]
    site.log("L", first=70, a=[2])
    site.deck.run()
    assert (site.column("A"), site.column("B")) == ([1.5, 2], [5])


def test_a_period_flagged_by_hand_reaches_the_target_and_what_depends_on_it(site):
    site.register(*DAM[:3])
    site.log("BH01", d1=[8000] * 3)
    site.log("MET", BP=[100, 90, 100])
    site.start(sensors(**PIEZO))
    flagged = flag_period(site.workspace, site.sensor("BARO"), at(1), at(1), "lid was open")
    assert site.deck.run().changed == 2
    assert (site.column("BARO", "flag"), site.column("BARO", "note")[1]) == ([2, 4, 2], "lid was open")
    assert site.column("PZ-1", "flag") == [2, 3, 2]
    remove_flag(site.workspace, flagged.id)
    site.deck.run()
    assert site.deck.sql("select distinct flag, note from t") == [(2, None)]


def test_forgotten_rows_leave_no_calibrated_reading_behind(site):
    site.register("sensor,series,channel", "A,L,a", "B,M,b")
    site.log("L", a=[1, 2])
    site.log("M", b=[3, 4])
    site.start(sensors())
    forget_history(site.workspace, "test", ["L"])
    forget_history(site.workspace, "test", before=at(1))
    assert site.kept() == [("B", at(1), 4, 4, 2, None)]
    with pytest.raises(RequestError, match="no sensor L/a"):
        site.sensor("L/a")


def test_a_register_gives_the_same_however_it_was_saved(site):
    site.log("007", a=[10, 10])
    day = at(0).date()
    book = openpyxl.Workbook()
    for row in (
        ["Dam"],
        [],
        [" Sensor", "SERIES", "Channel", "From", "Formula", "Gain"],
        ["°C", "007", "A", day, "raw*gain", 1.5],
    ):
        book.active.append(row)
    book.save(site.deck.folder / "book.xlsx")
    german = f"sensor;series;channel;from;formula;gain\r\n°C;007;a;{day:%d.%m.%Y} 00:00;=raw × gain;1,5\r\n;;;;;\r\n"
    site.deck.write("german.csv", german.encode("cp1252"))
    site.deck.write("wide.txt", german.replace(";", "\t").replace("1,5", "1.5").encode("utf-16"))
    for name in ("book.xlsx", "german.csv", "wide.txt"):
        site.deck.run(LOGGERS, sensors(register=name), table(name[0]), name=name)
        assert site.deck.sql(f"select sensor, value from {name[0]}") == [("°C", 15)] * 2


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("X,BH01,d1,,,,piezo,-O.5,9000,100,BARO", "cell H3 (row 3, G): -O.5 is not a number"),
        (
            'X,BH01,d1,,,,piezo,1,"9,082",100,BARO',
            "cell I3 (row 3, R0): 9,082 is not a number; use one decimal mark",
        ),
        ("X,BH01,d1,,,,piezo,1,,100,BARO", "cell I3 (row 3, R0): it is empty"),
        (
            "X,BH01,d1,,,,piezo,1,1,100,BAROO",
            "cell K3 (row 3, baro): there is no sensor BAROO. Did you mean BARO?",
        ),
        ("X,BH01,d1,,,,piezo,1,1,100,X", "cell K3 (row 3, baro): a sensor would need itself"),
        (
            "X,BH01,d1,,,,piezzo",
            "cell G3 (row 3, formula): there is no column, formula or rating piezzo. Did you",
        ),
        ("X,BH01,d1,,,,raw * (2", "cell G3 (row 3, formula): this is not valid SQL"),
        ("X,BH01,d1,,,,sum(raw)", "cell G3 (row 3, formula)"),
        ("X,BH01,d1,,03/04/2026", "cell E3 (row 3, from): 03/04/2026 may have its day or its month first"),
        ("X,BH01,d1,,2026-05-01,2026-04-01", "cell F3 (row 3, to): it must be later"),
        ("BARO,MET,BP2", "cell E3 (row 3, from): row 2 has BARO from the same time"),
        ("X,BH01,d1,,,,piezo,0,5,9000,100,BARO", "cell L3 has no heading"),
    ],
)
def test_a_mistake_names_its_cell_and_writes_nothing(site, row, words):
    site.log("BH01", d1=[8000])
    site.register(*DAM[:2], row)
    assert words in site.start(sensors(**PIEZO), status="failed").error
    assert not site.deck.sql("select name from sqlite_master where name = 't'")


def test_a_register_is_drafted_extended_and_tried(site):
    site.log("BH01", d1=[8000], d2=[7000])
    assert "register draft" in site.start(sensors(**PIEZO), status="failed").hint
    assert draft_register(site.workspace, "test").added == 2
    path = site.deck.folder / "sensors.csv"
    assert path.read_text("utf-8-sig").splitlines()[:2] == [
        "sensor,series,channel,unit,from,to,formula,G,R0,baro,B0",
        "BH01-d1,BH01,d1,,,,,,,,",
    ]
    site.deck.run()
    assert site.column("BH01-d2") == [7000]

    path.write_text("\n".join([DAM[0], DAM[1], DAM[2], "TYPO,BH01,d9"]))
    site.log("MET", BP=[101])
    site.deck.run()
    found = check_register(site.workspace, "test")
    assert [(each.sensor, each.value) for each in found.rows] == [
        ("BARO", 101),
        ("PZ-1", 499),
        ("TYPO", None),
    ]
    assert (found.unmatched, found.unlisted, found.mistakes) == (["TYPO"], ["BH01/d2"], [])
    assert try_sensor(site.workspace, "test", "PZ-1", {"raw": 7000, "Baro": 100}).value == 1000
    draft_register(site.workspace, "test")
    assert path.read_text().endswith("TYPO,BH01,d9\nBH01-d2,BH01,d2,,,,,,,,\n")
    with pytest.raises(Conflict):
        draft_register(site.workspace, "test", output=site.deck.folder / "out.db")


def test_a_step_that_is_added_later_charts_the_whole_history(site):
    site.log("L", a=[1, 2])
    site.deck.run(LOGGERS, table("raw"))
    site.register("sensor,series,channel,to", f"A,L,a,{at(5).isoformat()}")
    site.deck.run(LOGGERS, table("raw"), sensors())
    assert [row[2] for row in site.kept()] == [1, 2] and site.sensor("A").state == "retired"


def test_a_row_to_one_day_and_the_next_from_the_day_after_leave_no_hole(site):
    site.register(
        "sensor,series,channel,from,to,formula",
        "S,A,v,,2026-06-06,raw",
        "S,A,v,2026-06-07,2026-06-08,2 * raw",
    )
    site.log("A", v=[1] * 100)
    site.start(sensors())
    assert site.column("S") == [1] * 36 + [2] * 24


@pytest.mark.parametrize(("baro", "value"), [([1, 2, 3, 4], 8), ([1, None, None, 4], None), ([1], None)])
def test_a_trial_takes_each_input_at_the_readings_time_as_a_run_does(site, baro, value):
    site.register("sensor,series,channel,formula,baro", "B,MET,b,raw,", "PZ,A,p,raw - baro,B")
    site.log("A", p=[10, 10])
    site.log("MET", first=0.25, b=baro)
    site.start(sensors(inputs={"baro": "30m"}))
    assert check_register(site.workspace, "test").rows[1].value == site.column("PZ")[-1] == value
    assert try_sensor(site.workspace, "test", "PZ", {"raw": 20}).value == 20 - baro[-1]


def test_a_cell_that_is_merged_downwards_holds_for_each_of_its_rows(site):
    book = openpyxl.Workbook()
    for row in (
        ["Dam"],
        ["sensor", "series", "channel", "from", "formula"],
        [],
        ["S", "A", "v", None, "2 * raw"],
        [None, None, None, at(2).isoformat()],
        ["T", None, "w"],
    ):
        book.active.append(row)
    for cells in ("A1:E1", "A2:A3", "A4:A5", "B4:B9", "C4:C5", "E4:E5", "H4:H6"):
        book.active.merge_cells(cells)
    book.save(site.deck.folder / "sensors.xlsx")
    site.log("A", v=[1] * 4, w=[5] * 4)
    site.start(sensors(register="sensors.xlsx"))
    assert (site.column("S"), site.column("T")) == ([2] * 4, [5] * 4)
