import pytest

from core.errors import PipedeckError
from tests.support.files import column, look, names  # noqa: F401


def table(cells, delimiter="\t"):
    rows = (f'2026-03-14 10:{at:02}{delimiter}"{cell}"\n' for at, cell in enumerate(cells))
    return f"time{delimiter}x\n" + "".join(rows)


def times(look, cells, **settings):
    found = look("at\tx\n" + "".join(f"{cell}\t1\n" for cell in cells), time="at", **settings)
    assert not found.rejects
    return [time.removesuffix("Z") for time in column(found, "at")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "+2", "-3"], [1, 2, -3]),
        (["1", "1.6", "1e3", ".5"], [1.0, 1.6, 1000.0, 0.5]),
        (["1,234.5", "12,345", "1,23,456"], [1234.5, 12345.0, 123456.0]),
        (["1.234,5", "2.500"], [1234.5, 2500.0]),
        (["1\u00a0234,5", "1'234"], [1234.5, 1234.0]),
        (["(2.5)", "2.5-", "−２.５"], [-2.5, -2.5, -2.5]),
        (["1", "NAN", "n/a", "-", "", "INF", "#N/A"], [1, *[None] * 6]),
        (["-999", "-950"], [-999, -950]),
        (["5", "2,5,8", "2,5"], ["5", "2,5,8", "2,5"]),
        (["007", "12"], ["007", "12"]),
        (["007.5", "012"], [7.5, 12.0]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["9007199254740993"], [9007199254740993]),
        (["+4930123456"], ["+4930123456"]),
        (["NO", "NA", "F"], ["NO", "NA", "F"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["192.168.100.200"], ["192.168.100.200"]),
        (["Zu\u0308rich"], ["Zürich"]),
        (["31.01.2026", "2026-02-01"], ["2026-01-31", "2026-02-01"]),
    ],
)
def test_a_column_gets_the_type_that_loses_nothing(look, cells, expected):
    found = column(look(table(cells), time="time"), "x")

    assert (found, list(map(type, found))) == (expected, list(map(type, expected)))


@pytest.mark.parametrize(("cell", "delimiter", "value"), [("1.234", ",", 1.234), ("1,234", ";", 1.234)])
def test_a_number_that_fits_both_marks_is_read_as_such_files_mean_it(look, cell, delimiter, value):
    assert column(look(table([cell], delimiter)), "x") == [value]


@pytest.mark.parametrize(("cell", "delimiter"), [("2.500", ";"), ("2,500", "\t"), ("2,500", ";")])
def test_a_number_that_stays_in_doubt_asks_for_the_mark(look, cell, delimiter):
    with pytest.raises(PipedeckError, match=r"could be 2500 or about 2\.5") as error:
        look(table([cell, "776"], delimiter))

    assert "`decimal`" in error.value.hint
    assert column(look(table([cell], delimiter), decimal=cell[1]), "x") == [2.5]


@pytest.mark.parametrize("cells", [["1,025"], ["1,025", "1,031", "2"]])
def test_a_comma_in_a_file_of_commas_asks_too(look, cells):
    with pytest.raises(PipedeckError, match="1,025 could be 1025"):
        look(table(cells, ","))


@pytest.mark.parametrize("other", ["998", "2.5", "1,000,000"])
def test_another_value_shows_that_a_comma_marks_thousands(look, other):
    assert column(look(table(["1,025", other], ",")), "x")[0] == 1025


@pytest.mark.parametrize(("earlier", "status"), [("998", "succeeded"), ("2.5", "succeeded"), ("2", "failed")])
def test_so_does_an_earlier_file(deck, earlier, status):
    deck.write("in/a.csv", f"x\n{earlier}\n")
    deck.run(
        {"use": "read_files", "path": "in"},
        {"use": "write_sql", "url": "sqlite:///o.db", "table": "r", "mode": "append"},
    )
    deck.write("in/b.csv", 'x,y\n"1,025",1\n')

    assert deck.run(status=None).status == status


def test_a_coordinate_in_the_preamble_settles_the_mark(look):
    assert column(look("latitude;52.13204\n\n" + table(["12.758", "12.754"], ";")), "x") == [12.758, 12.754]


def test_another_column_can_settle_the_mark(look):
    assert look("a;b\n2.500;1,5\n").rows == [{"a": 2500, "b": 1.5}]


def test_a_number_is_missing_only_when_said_and_peek_points_it_out(look):
    text = table(["-999.0", "1.5", "-999", "-9990", "void"])

    assert column(look(text, missing=[-999, "void"]), "x") == [None, 1.5, None, -9990, None]
    assert "999 in x may mean no reading" in " ".join(look(table(["999", "4"])).notes)


def test_declared_types(look):
    text = "id,n,ok\n12,007,yes\n13,1.5,no\n14,2.0,NO\n"

    found = look(text, types={"ID": "text", "n": "integer", "ok": "boolean"})

    assert found.rows == [{"id": "12", "n": 7, "ok": True}, {"id": "14", "n": 2, "ok": False}]
    assert found.rejects[0].reason == "n is 1.5, which is not a whole number"


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "2026-03-14T15:04:05",
            "2026-03-14T17:04:05+02:00",
            "2026-03-14 10:04:05 -0500",
            "2026/3/14 15:04:05 UTC",
        ),
        *("14.03.2026 15:04:05", "14/03/2026, 15.04.05", "3/14/2026 3:04:05 PM", "03/14/26 03:04:05 pm"),
        *(
            "14.03.26 15:04:05",
            "14-Mar-2026 15:04:05",
            "March 14, 2026 3:04:05 PM",
            "Sat, 14 Mar 2026 15:04:05 GMT",
        ),
        *(
            "03/14/26 03:04:05  PM",
            "20260314150405",
            "20260314T150405Z",
            "20260314_150405",
            "1773500645",
            "1773500645000",
        ),
    ],
)
def test_spellings_of_one_time(look, cell):
    assert times(look, [cell]) == ["2026-03-14T15:04:05"]


@pytest.mark.parametrize(
    ("cells", "last"),
    [
        (["2026-03-14"], "2026-03-14T00:00:00"),
        (["2026031415"], "2026-03-14T15:00:00"),
        (["2026-03-13 24:00"], "2026-03-14T00:00:00"),
        (["3/14/2026 12:05 AM"], "2026-03-14T00:05:00"),
        (["2026-03-14 10:00:00,25"], "2026-03-14T10:00:00.250000"),
        (["1773500645.25"], "2026-03-14T15:04:05.250000"),
        (["13/03/2026", "04/03/2026"], "2026-03-04T00:00:00"),
        (["03/13/2026", "04/03/2026"], "2026-04-03T00:00:00"),
        (["04.03.2026"], "2026-03-04T00:00:00"),
        (["13/03/26", "14/03/26"], "2026-03-14T00:00:00"),
        (["26/03/13 22:00", "26/03/13 23:00", "26/03/14 01:00", "26/03/14 00:00"], "2026-03-14T00:00:00"),
        (
            ["03/04/2026 23:00", "03/04/2026 23:30", "03/05/2026 00:00", "03/05/2026 00:30"],
            "2026-03-05T00:30:00",
        ),
    ],
)
def test_the_whole_column_decides(look, cells, last):
    assert times(look, cells)[-1] == last


def test_two_readings_stop_with_both_and_the_setting(look):
    with pytest.raises(PipedeckError, match="03/04/2026 could be 3 April 2026 or 4 March 2026") as error:
        times(look, ["03/04/2026", "03/05/2026"])

    assert "`time_format` to dmy for 3 April 2026 or mdy" in error.value.hint


def test_a_heading_can_state_the_order(look):
    found = look("Date (MM/DD/YYYY),x\n03/04/2026,1\n", time="Date (MM/DD/YYYY)")

    assert column(found, "Date (MM/DD/YYYY)") == ["2026-03-04T00:00:00Z"]


def test_dates_in_both_orders_are_refused(look):
    with pytest.raises(PipedeckError, match=r"day first \(13/03/2026\) and some the month \(03/14/2026\)"):
        times(look, ["13/03/2026", "03/14/2026", "03/04/2026"])


@pytest.mark.parametrize(
    ("cell", "time_format"),
    [
        ("03/04/2026 06:00", "mdy"),
        ("04|03|26 6h", "%d|%m|%y %Hh"),
        ("2026 63 600", "%Y %j %H%M"),
        ("46085.25", "excel"),
    ],
)
def test_time_format(look, cell, time_format):
    assert times(look, [cell], time_format=time_format, delimiter="tab") == ["2026-03-04T06:00:00"]


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("Day (MM/DD/YY),Time,x\n03/14/26,12:30 a,1\n", ["Day (MM/DD/YY)", "time"]),
        ("Date,Time,x\n14.03.2026,0:30,1\n", ["date", "time"]),
        ("y,m,d,h,min,x\n2026,3,14,0,30,1\n", ["y", "m", "d", "h", "min"]),
        ("day,hhmm,x\n2026-03-14,30,1\n2026-03-14,100,1\n", ["day", "hhmm"]),
        ("day,hhmm,x\n20260314,30,1\n", ["day", "hhmm"]),
    ],
)
def test_a_time_in_several_columns(look, text, time):
    found = look(text, time=time)

    assert (names(found), found.rows[0]["time"]) == (["time", "x"], "2026-03-14T00:30:00Z")


@pytest.mark.parametrize(
    "heading", ['"Date Time, GMT-04:00",x', "Date Time,x\nUTC-4,m", "Time zone: UTC-04:00\nDate Time,x"]
)
def test_an_offset_in_the_heading_outranks_the_zone(look, heading):
    found = look(f"{heading}\n2026-03-14 10:00,1\n", time="Date Time", timezone="Asia/Tokyo")

    assert next(iter(found.rows[0].values())) == "2026-03-14T14:00:00Z"


def test_a_time_that_the_clocks_skipped_is_rejected_with_advice(look):
    found = look("at,x\n2026-03-29 01:30,1\n2026-03-29 02:30,2\n", time="at", timezone="Europe/Berlin")

    assert column(found, "at") == ["2026-03-29T00:30:00Z"]
    assert "as an offset" in found.rejects[0].reason
