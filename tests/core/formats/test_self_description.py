"""Names, units, labels and forms that a file brings with it."""

import io
import struct
from datetime import date, datetime, time, timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from core.errors import PipedeckError
from tests.support.files import column, look, names, values, workbook, zipped  # noqa: F401

AT = ["2026-03-14T10:00:00Z", "2026-03-14T11:00:00Z"]
BODY = "2026-03-14 10:00,1.5,7\n2026-03-14 11:00,2.5,8\n"
CLEAN = "time,level,count\n" + BODY
READINGS = [[AT[0], 1.5, 7], [AT[1], 2.5, 8]]


def units(found):
    return {each.name: each.unit for each in found.columns if each.unit}


@pytest.mark.parametrize(
    "text",
    [
        "# Column 1: time\n# Column 2: level (m)\n# Column 3: count\n" + BODY,
        "* name 0 = time: Clock\n* name 1 = level: Water above datum [m]\n* name 2 = count: Tips\n*END*\n"
        + BODY,
        "time,level,count\n,[m],\n" + BODY,
        "level\nUnit: m\n" + CLEAN,
        "<log><fields><field name='level' units='m'/><field name='count'/></fields>"
        + "".join(f"<r time='{at}'><v1>{level}</v1><v2>{count}</v2></r>" for at, level, count in READINGS)
        + "</log>",
    ],
)
def test_names_and_units_outside_the_header_are_kept(look, text):
    found = look(text, time="time")

    assert (names(found), values(found), units(found)) == (
        ["time", "level", "count"],
        READINGS,
        {"level": "m"},
    )


def test_a_pipeline_that_names_columns_by_position_keeps_doing_so(look):
    assert names(look("fields = time level count\n" + BODY)) == ["time", "level", "count"]
    assert names(look("fields = time level count\n" + BODY, time="column_1"))[1] == "column_2"
    assert names(look(CLEAN, time="column_1"))[1] == "column_2"


def test_the_rows_of_a_header_are_joined_where_names_repeat(look):
    rows = [
        [None, "North", None, "South", None],
        ["time", "level", "temp", "level", "temp"],
        [AT[0], 1, 2, 3, 4],
    ]

    assert names(look(workbook(Log=rows))) == [
        "time",
        "North level",
        "North temp",
        "South level",
        "South temp",
    ]


def test_units_are_split_from_names_on_request_and_known_either_way(look):
    text = 'time,"Pres, kPa (LGR S/N: 20001)",DO (%),DO [mg/l],Temp(1),Name (first)\n2026-03-14 10:00,1,2,3,4,a\n'

    split = look(text, split_units=True)

    assert names(split) == ["time", "Pres", "DO (%)", "DO [mg/l]", "Temp(1)", "Name (first)"]
    assert list(units(split).values()) == list(units(look(text)).values()) == ["kPa", "%", "mg/l"]
    assert split.labels["serial_number"] == "20001"


@pytest.mark.parametrize("heading", ["Temp, °C (LGR S/N: 20001)", "Temp (°C) (20001)", "Temp (°C)  #20001"])
def test_a_heading_that_repeats_is_split_each_time(look, heading):
    found = look(f"time;{heading};{heading}\n2026-03-14 10:00;1;2\n", split_units=True)

    assert units(found) == {"Temp": "°C", "Temp_2": "°C"}


def test_labels_reach_the_rows_by_name(look):
    text = "Site name: Weir 4\nSerial No;0071\nProject ID:\n12\n" + CLEAN

    found = look(text, time="time", series="serial_number", carry=["station", "project_id"])

    assert values(found)[0][3:] == ["0071", "Weir 4", 12]
    with pytest.raises(PipedeckError, match="no statoin to carry"):
        look(text, carry="statoin")


def test_a_missing_value_that_the_file_states_is_used(look):
    assert column(look("Missing value: -77.5\n" + CLEAN.replace("2.5", "-77.5")), "level") == [1.5, None]


def test_a_log_with_one_reading_wins_over_a_list_of_its_instruments(look):
    listed = "sensor,calibrated,gain,offset\n" + "".join(f"P{n},2026-01-1{n},1.5,0.25\n" for n in range(6))

    assert values(look(f"{listed}\ntime,level,count\n2026-03-14 10:00,1.5,7\n")) == READINGS[:1]


def test_readings_win_over_a_wide_summary_above_them(look):
    summary = "kind,day,a,b,c,d,e,f\n" + "DAILY,2026-03-01,1,2,3,4,5,6\n" * 80

    assert look(f"{summary}\n{CLEAN}{BODY * 400}").row_count == 802


def test_a_nasa_ames_file_counts_from_its_date(look):
    heading = "16, 1001\nA\nB\nC\nD\n1, 1\n2026, 3, 14, 2026, 3, 15\n0\nStart_UTC, seconds\n1\n0.1\n-9999\n"
    found = look(heading + "Ozone (ppb)\n0\n1\nStart_UTC, O3\n36000, 15\n39600, -9999\n", time="Start_UTC")

    assert (values(found), units(found)) == ([[AT[0], 15], [AT[1], None]], {"O3": "0.1 ppb"})


def test_series_with_their_names_in_a_nested_header_stay_apart(look):
    series = (
        f"<s><head><code>{code}</code></head><e at='{AT[0]}' v='1'/><e at='{AT[1]}' v='2'/></s>"
        for code in "ab"
    )
    text = f"<all>{''.join(series)}</all>"

    assert column(look(text), "head_code") == column(look(text, carry="code"), "code") == list("aabb")


def test_sheets_of_readings_compete_and_a_larger_list_does_not(look):
    readings = [["time", "level"], [AT[0], 1.5], [AT[1], 2.5]]
    sensors = [["name", "gain"], *([f"P{n}", n] for n in range(12))]

    assert look(workbook(Sensors=sensors, Log=readings)).layout["sheet"] == "Log"
    with pytest.raises(PipedeckError, match="Log, Raw each hold readings"):
        look(workbook(Log=readings, Raw=[["time", "counts"], *readings[1:]]))


def test_a_table_in_a_web_page(look):
    rows = "".join(f"<tr><td>{at[:-1]}<td>{level}<td>{count}" for at, level, count in READINGS)
    header = "<tr><th rowspan=2>time<th colspan=2>Weir<tr><th>level<th>count"
    page = f"<!DOCTYPE html><body><p>Time zone: UTC+1</p><table><tr><td>Menu</table><table>{header}{rows}</table>"

    found = look(page, name="export.xls", time="time")

    assert (names(found), values(found)[1]) == (["time", "level", "count"], [AT[0], 2.5, 8])


def test_the_files_of_a_zip_archive_are_read_if_they_are_alike(look):
    files = {"README.txt": "Hello", "__MACOSX/._a.csv": "x", "a.csv": CLEAN, "more/b.csv": CLEAN}

    assert column(look(zipped(files), carry="member"), "member") == ["a.csv"] * 2 + ["more/b.csv"] * 2
    with pytest.raises(PipedeckError, match="hold different tables"):
        look(zipped(files | {"sites.csv": "site,height\nA,5\n"}))
    assert values(look(zipped(files | {"sites.csv": "site,height\nA,5\n"}), member="b.*")) == READINGS
    with pytest.raises(PipedeckError, match="within an archive"):
        look(zipped({"inner.zip": zipped(files)}))


def test_a_column_of_am_and_pm_belongs_to_the_clock_before_it(look):
    text = "Date,Time,AM/PM,x\n2026-03-14,12:30,AM,1\n2026-03-14,01:00,PM,2\n"

    assert column(look(text, time=["Date", "Time"]), "time") == [
        "2026-03-14T00:30:00Z",
        "2026-03-14T13:00:00Z",
    ]


def test_a_reading_with_its_flag_in_one_cell_stays_text(look):
    assert column(look('n,air\n1,"+0154,1"\n2,"-0007,5"\n'), "air") == ["+0154,1", "-0007,5"]


def test_dates_that_a_spreadsheet_swapped_are_refused(look):
    def book(*dates):
        return workbook(Log=[["time", "x"], *([each, 1.5] for each in (*dates, "13/03/2025", "14/03/2025"))])

    with pytest.raises(PipedeckError, match="swapped day and month"):
        look(book(datetime(2025, 11, 3), datetime(2025, 12, 3)), time="time")
    assert look(book(datetime(2025, 3, 11), datetime(2025, 3, 12)), time="time").row_count == 4


def test_a_merged_date_holds_for_its_rows_up_to_the_end_of_the_day(look):
    book = openpyxl.Workbook()
    for row in (["Date", "Time", "x"], [date(2026, 3, 14), time(23), 1.5], [None, timedelta(hours=24), 2.5]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(content := io.BytesIO())

    found = look(content.getvalue(), time=["Date", "Time"])

    assert column(found, "time") == ["2026-03-14T23:00:00Z", "2026-03-15T00:00:00Z"]


def test_a_workbook_saved_as_xml_is_read_as_its_sheet(look):
    def cell(kind, value, more=""):
        return f'<Cell{more}><Data ss:Type="{kind}">{value}</Data></Cell>'

    rows = [
        "".join(cell("String", name) for name in ("time", "level", "count")),
        cell("DateTime", "2026-03-14T10:00:00.000") + cell("Number", 1.5) + cell("Number", 7),
        cell("DateTime", "2026-03-14T11:00:00.000") + cell("Number", 8, ' ss:Index="3"'),
    ]
    space, table = "urn:schemas-microsoft-com:office:spreadsheet", "</Row><Row>".join(rows)
    sheet = f"<Worksheet><Table><Row>{table}</Row></Table></Worksheet>"
    text = f'<Workbook xmlns="{space}" xmlns:ss="{space}">{sheet}</Workbook>'

    assert values(look(text, time="time")) == [READINGS[0], [AT[1], None, 8]]


def test_series_that_are_named_within_their_wrappers_stay_apart(look):
    points = "".join(f"<point><time>{at}</time><value>1.5</value></point>" for at in AT)
    members = "".join(f'<member><series id="{name}">{points}</series></member>' for name in ("stage", "flow"))

    assert column(look(f"<all>{members}</all>"), "id") == ["stage", "stage", "flow", "flow"]


TOB1_HEADER = (
    b'"TOB1","Dam","CR6","7","os","program","1","Hourly"\r\n'
    b'"SECONDS","NANOSECONDS","RECORD","Level","Temp","Count","On","Note"\r\n'
    b'"SECONDS","NANOSECONDS","RN","m"\r\n"","","","Smp"\r\n'
    b'"ULONG","ULONG","ULONG","FP2","IEEE4","UINT2","BOOL","ASCII(4)"\r\n'
)


def tob1_record(number, fp2):
    seconds = (datetime(2026, 3, 14, 10 + number) - datetime(1990, 1, 1)) // timedelta(seconds=1)
    return struct.pack("<3I", seconds, 0, number) + fp2 + struct.pack("<f", 0.1) + b"\x01\x0a\xffok\0x"


def test_a_tob1_file_is_read_as_it_grows(deck):
    records = [tob1_record(0, b"\x60\xe9"), tob1_record(1, b"\x9f\xfe"), tob1_record(2, b"\xa0\x0f")]
    deck.write("dam.dat", TOB1_HEADER + records[0] + records[1][:9])
    (first,) = deck.output({"use": "read_files", "path": "dam.dat"})
    deck.write("dam.dat", TOB1_HEADER + b"".join(records))

    assert first.pop("TIMESTAMP").isoformat() == "2026-03-14T10:00:00+00:00"
    assert list(first.values()) == [0, 0.233, 0.1, 266, -1, "ok", "Dam", "Hourly"]
    assert [row["Level"] for row in deck.output()] == [None, -1.5]


def test_a_second_tob1_header_is_not_read_as_records(look):
    second = TOB1_HEADER.replace(b"Dam", b"Weir") + tob1_record(1, b"\xa0\x0f")

    found = look(TOB1_HEADER + tob1_record(0, b"\x60\xe9") + second, carry="station")

    assert (column(found, "Level"), column(found, "station")) == ([0.233, -1.5], ["Dam", "Weir"])


def test_parquet_loses_no_nanoseconds(look):
    at = pa.array([1_773_482_400_000_000_001, 1_773_482_400_000_000_002], pa.timestamp("ns", "UTC"))
    table = pa.table({"at": at, "clock": pa.array([1000, 2001], pa.time64("ns"))})
    pyarrow.parquet.write_table(table, content := io.BytesIO())

    found = look(content.getvalue())

    assert column(found, "at") == [AT[0]] * 2
    assert (column(found, "at_nanoseconds"), column(found, "clock_nanoseconds")) == ([1, 2], [0, 1])
