import zoneinfo
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

from core.errors import PipedeckError
from core.formats.values.zones import WALL, localise
from core.tables.sql import cursor
from tests.support.files import look, set_zone, values, workbook, zipped  # noqa: F401

ROW = "2026-05-14 10:00,1.5\n"
TABLE = "time,x\n" + ROW


def hours(found):
    assert not found.rejects
    return [row[0][11:16] for row in values(found)]


@pytest.mark.parametrize(
    ("text", "hour"),
    [
        ("Timezone: Europe/Lisbon\n" + TABLE, "09:00"),
        ("# time_zone = UTC+5:30\n" + TABLE, "04:30"),
        ("Time Zone,W. Europe Standard Time\n\n" + TABLE, "08:00"),
        ("Time zone: (UTC-08:00) Pacific Time (US & Canada)\n" + TABLE, "17:00"),
        ("Time zone: (UTC+02:00) Helsinki, Kyiv, Riga, Kiev\nTime zone offset: +03:00\n" + TABLE, "07:00"),
        ("#TZUTC-3|*|UNITm|*|\n" + TABLE, "13:00"),
        ("All times are in AEST.\n" + TABLE, "00:00"),
        ("Source,Place,Time Zone,Local Time Zone\nmodel,hill,-6,-7\n" + TABLE, "16:00"),
        ("lat,lon,utc_offset_seconds\n1.5,2.5,7200\n\n" + TABLE, "08:00"),
        ("Logging started: 2026-05-01 09:00 (UTC-6)\n" + TABLE, "16:00"),
        ("Retrieved: 2026-06-01 09:00 EDT\nTime zone of the office unknown\n" + TABLE, "10:00"),
        ("Zeitbezug;MEZ\n" + TABLE, "09:00"),
        ("Instrument number = UTC+1\n" + TABLE, "09:00"),
        ("Time base: 10 s\nSite: WET\nExport time: UTC+3\n" + TABLE, "10:00"),
        ("Dates: 05/01/2026 through 05/31/2026 in JST\n" + TABLE, "01:00"),
        ("Station time zone: America/Chicago\nAll times are JST\n" + TABLE, "01:00"),
        ("Time zone: America/New_York (no daylight saving)\n" + TABLE, "15:00"),
        ("Time zone: America/New_York\nDST: off\n" + TABLE, "15:00"),
        ("Time zone: Mountain Daylight Time\n" + TABLE, "16:00"),
        ("Time zone: EST5EDT\n" + TABLE, "14:00"),
        ("timeUTC+2,x\n" + ROW, "08:00"),
        ("time Tokyo Standard Time,x\n" + ROW, "01:00"),
        ("time (MDT),x\n" + ROW, "16:00"),
        ("time (CET/CEST),x\n" + ROW, "08:00"),
        ("time_MESZ,x\n" + ROW, "08:00"),
        ("time [America/Lima],x\n" + ROW, "15:00"),
        ("time,x\nJST,m\n" + ROW, "01:00"),
        ("time,x\n2026-05-14 10:00 AEST,1\n", "00:00"),
        ("time,x\n5/14/2026 10:00 AM (EDT),1\n", "14:00"),
        ("time,x\n2026-05-14 10:00 Asia/Tokyo,1\n", "01:00"),
        ("time,x\n2026-05-14T10:00+01:00[Europe/London],1\n", "09:00"),
        ("time,x\nThu May 14 10:00:00 PDT 2026,1\n", "17:00"),
        ("time,utc_offset,x\n2026-05-14 10:00,-4,1\n", "14:00"),
        (
            "<a><timeZone>2.0</timeZone><r time='2026-05-14 10:00' x='1'/><r time='2026-05-14 10:00' x='1'/></a>",
            "08:00",
        ),
        ('{"meta": {"tz": "Asia/Dubai"}, "rows": [{"time": "2026-05-14 10:00", "x": 1}]}', "06:00"),
        ('{"city": {"timezone": 7200}, "rows": [{"time": "2026-05-14 10:00", "x": 1}]}', "10:00"),
    ],
)
def test_a_zone_that_the_file_states_is_used(look, text, hour):
    time = next(name for name in (each.name for each in look(text).columns) if name.startswith("time"))

    assert hours(look(text, time=time))[0] == hour


def test_another_sheet_can_state_the_zone(look):
    book = workbook(Setup=[["Time zone", "UTC-03:00"]], Log=[["time", "x"], [datetime(2026, 5, 14, 10), 1.5]])

    assert hours(look(book, time="time")) == hours(look(book, time="time", sheet="Log")) == ["13:00"]


def test_an_archives_readme_can_state_the_zone(look):
    archive = zipped({"README.txt": "Thank you.\nAll times are UTC-03:00.\n", "a.csv": TABLE})

    assert hours(look(archive, time="time")) == ["13:00"]


def test_a_pair_of_abbreviations_is_its_best_known_region(look):
    assert look("time (EST/EDT),x\n" + ROW, time="time").times.zone == "America/New_York"


@pytest.mark.parametrize("time", ["at", ["at", "tz_cd"]])
def test_a_column_of_zones_tells_the_repeated_hour_apart(look, time):
    text = "at,tz_cd,x\n2025-11-02 01:30,EST,1\n2025-11-02 01:30,EDT,2\n"

    assert hours(look(text, time=time)) == ["06:30", "05:30"]


@pytest.mark.parametrize(
    "text",
    [
        "time (CST),x\n" + ROW,
        "time,x\n2026-05-14 10:00 IST,1\n",
        "Time zone: Hora de verano\n" + TABLE,
        "Times are not UTC\n" + TABLE,
        "All times are in Mountain Standard Time\n" + TABLE,
        "time (Eastern Standard Time),x\n" + ROW,
        "Time zone: UTC+1\nDaylight saving: on\n" + TABLE,
    ],
)
def test_a_zone_in_doubt_is_asked_for(look, text):
    with pytest.raises(PipedeckError, match="gives the time zone as") as error:
        look(text, time="time")

    assert "`timezone`" in error.value.hint
    assert hours(look(text, time="time", timezone="+04:00")) == ["06:00"]


@pytest.mark.parametrize(("zone", "hour"), [("America/Denver", "16:00"), ("Asia/Shanghai", "02:00")])
def test_the_workspace_decides_between_the_meanings_of_an_abbreviation(look, workspace, zone, hour):
    set_zone(workspace, zone)

    assert hours(look("time (CST),x\n" + ROW, time="time")) == [hour]


def test_local_standard_time_has_no_summer(look):
    assert hours(look("time (LST),x\n" + ROW, time="time", timezone="America/Toronto")) == ["15:00"]


def test_a_stated_region_yields_only_to_an_offset(look):
    text = "Timezone: Europe/Berlin\n" + TABLE

    assert hours(look(text, time="time", timezone="Asia/Tokyo")) == ["08:00"]
    assert hours(look(text, time="time", timezone="+01:00")) == ["09:00"]


def test_one_odd_word_after_a_time_costs_only_its_row(look):
    found = look(
        TABLE
        + "2026-05-14 11:00 CET,2\n2026-05-14 12:00 CET,2\n2026-05-14 13:00 CET,2\n2026-05-14 14:00 ERR,3\n",
        time="time",
    )

    assert (found.row_count, [reject.line for reject in found.rejects]) == (4, [6])


def test_unix_times_with_a_timezone_are_asked_about(look):
    text = "time,x\n1778752800,1\n"

    with pytest.raises(PipedeckError, match="Unix times"):
        look(text, time="time", timezone="+02:00")
    assert hours(look(text, time="time", timezone="+02:00", time_format="unix")) == ["10:00"]
    assert hours(look(text, time="time", timezone="+02:00", time_format="unix_local")) == ["08:00"]


def test_the_reader_and_sql_agree_on_every_zone_without_the_system_database():
    walls = pa.array([datetime(2024, 1, 10, 12) + timedelta(days=60 * n) for n in range(36)], WALL)
    zones = sorted(zoneinfo.available_timezones())
    with cursor() as connection:
        connection.register("walls", pa.table({"wall": walls}))
        query = "SELECT z, list(epoch_us(wall AT TIME ZONE z) ORDER BY wall) FROM walls, unnest(?) t(z) GROUP BY z"
        by_sql = dict(connection.execute(query, [zones]).fetchall())

    assert zoneinfo.TZPATH == ()
    assert [
        zone for zone in zones if localise(walls, zone, None).cast("int64").to_pylist() != by_sql[zone]
    ] == []
