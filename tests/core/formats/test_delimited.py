import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import PipedeckError
from core.formats import content
from core.formats.reader import open_document
from core.formats.settings import ReaderSettings
from core.formats.text import lines
from core.templates import as_json
from tests.support.files import column, look, names, set_zone, values  # noqa: F401

T1, T2, T3 = (f"2026-03-14 10:{minute}0:00" for minute in "012")
BODY = f"{T1},1.5,7\n{T2},2.25,8\n{T3},-3.5,9\n"
CLEAN = "time,level,count\n" + BODY
READINGS = [
    ["2026-03-14T10:00:00Z", 1.5, 7],
    ["2026-03-14T10:10:00Z", 2.25, 8],
    ["2026-03-14T10:20:00Z", -3.5, 9],
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SPELLINGS = {
    "semicolons and decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "single spaces": CLEAN.replace(",", " "),
    "aligned columns": CLEAN.replace(",", "     "),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "an end-of-file mark": CLEAN + "\x1a",
    "zeros from a power cut": CLEAN.replace("7\n", "7\n\0\0\0\0") + "\0\0\0",
    "descriptions under the names": "time,level,count\nlocal,above datum,since reset\n" + BODY,
    "a byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of UTF-16": gzip.compress(GERMAN.encode("utf-16")),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the rows only": "time,level,count\n" + BODY.replace("\n", ",\n"),
    "trailing separators in the header only": "time,level,count,\n" + BODY,
    "empty rows": CLEAN.replace("7\n", "7\n\n,,\n   \n") + ",,\n",
    "quotes after spaces": CLEAN.replace(",1.5,", ', "1.5", '),
    "a padded title": "Weir 4,,\n,,\n" + CLEAN,
    "a title with as many cells": "Weir 4,north bank,spring survey\n" + CLEAN,
    "a note to Excel": "sep=;\n" + GERMAN,
    "a code fence": f"```csv\n{CLEAN}```\n",
    "comments": "# by hand, twice, slowly\n" + CLEAN.replace("7\n", "7\n# cleaned, dried, reset\n#stop\n"),
    "a header in a comment": "# Weir 4\n# " + CLEAN,
    "a spaced header in a comment": "# Weir 4\n# " + CLEAN.replace(",", "  "),
    "units": "time,level,count\nUTC,m,-\n" + BODY,
    "units and a rule": "time,level,count\n[yyyy-mm-dd hh:mm:ss],[m],[1]\n-----,-----,-----\n" + BODY,
    "groups above the names": ",Sensor A,Sensor B\n" + CLEAN,
    "two files joined": CLEAN.replace("8\n", "8\ntime,level,count\n"),
    "sections": "[Logger]\nModel=Brook 2\nSerial=77\n\n[Channel 1]\nGain=1,5\n\n[Data]\n" + GERMAN,
    "settings of the same width": "Serial,4411,rev 2\nInterval,600,s\nStart,2026-03-14 09:00:00,\n" + CLEAN,
    "a small table of the same shape": f"calibrated,slope,points\n{T1},0.5,3\n\nReadings\n" + CLEAN,
    "a preamble that seems to name a date": "Datum,MSL,a\nGauge,4,b\nLEVEL=water\n" + CLEAN,
    "notes in angle brackets": "<LOGGER: 7>\n<PERIOD: 600 sec>\n" + CLEAN,
    "a long preamble": "".join(f"Register {n},{n * 3}\n" for n in range(700)) + CLEAN,
    "a preamble with other separators": "".join(f"Note {n}, as found, by {n}\n" for n in range(9)) + GERMAN,
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_a_file_as_people_have_it_reads_like_a_clean_one(deck, text):
    deck.write("data.txt", text)

    run = deck.run({"use": "read_files", "path": "data.txt", "time": "time"})

    expected = [dict(zip(["time", "level", "count"], row, strict=True)) for row in READINGS]
    assert (as_json(deck.rows(run)), run.rejected) == (expected, 0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "name,town\nAda,Leeds\nBo,York\n",
            [{"name": "Ada", "town": "Leeds"}, {"name": "Bo", "town": "York"}],
        ),
        ("full name\nAda King\nBo Day\n", [{"full name": "Ada King"}, {"full name": "Bo Day"}]),
        ("level\n1,5\n2,5\n", [{"level": 1.5}, {"level": 2.5}]),
        ("3\t4\n5\t6\n", [{"column_1": 3, "column_2": 4}, {"column_1": 5, "column_2": 6}]),
        ("land,2024,2025\nPeru,3,4\n", [{"land": "Peru", "2024": 3, "2025": 4}]),
        ("name,note\nAda,hi\nBo,5\n", [{"name": "Ada", "note": "hi"}, {"name": "Bo", "note": "5"}]),
        ("name,kg\nAda,\nBo,5\n", [{"name": "Ada", "kg": None}, {"name": "Bo", "kg": 5}]),
        ("Stock\n\nitem,mass\n,kg\nnail,5\n", [{"item": "nail", "mass": 5}]),
        ("order,sum\n#12,5\n#13,6\n", [{"order": "#12", "sum": 5}, {"order": "#13", "sum": 6}]),
        ("T,t,\n1,2,3\n", [{"T": 1, "t_2": 2, "column_3": 3}]),
        ('a,b\n1,"x\r\ny"\n2,5" pipe\n', [{"a": 1, "b": "x\r\ny"}, {"a": 2, "b": '5" pipe'}]),
        ("a,b,c\n" + "1,2\n" * 9 + "5,6,7\n", [{"a": 1, "b": 2, "c": None}] * 9 + [{"a": 5, "b": 6, "c": 7}]),
        (
            "who,left\nAda,\nBo,2026-03-14\n",
            [{"who": "Ada", "left": None}, {"who": "Bo", "left": "2026-03-14"}],
        ),
        ("id,a,b\nx,lo,hi\ny,1,2\n", [{"id": "x", "a": "lo", "b": "hi"}, {"id": "y", "a": "1", "b": "2"}]),
        ("probe,400,410,420\nA,1.5,2.5,3.5\n", [{"probe": "A", "400": 1.5, "410": 2.5, "420": 3.5}]),
        ("Sonde dump\nUnits = SI\n*END*\n 1.5 2.5\n", [{"column_1": 1.5, "column_2": 2.5}]),
        ("a,b\n", []),
    ],
)
def test_tables_without_a_time(look, text, expected):
    found = look(text)

    assert (found.rows, found.rejects) == (expected, [])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("Battery changed", "it has 1 cell"),
        ("Battery changed,,", "is not a time"),
        ("Battery changed,by hand,all well", "is not a time"),
        (f"{T1},1", "it has 2 cells"),
        (f"{T1},1,2,3", "it has 4 cells"),
        (f'"{T1}', "a quote is never closed"),
        (f"{T1},ERR,1", "level is ERR, which is not a number"),
        ("2026-02-30 10:00:00,1,2", "is not a time"),
    ],
)
@pytest.mark.parametrize("at", [2, 3, 5])
def test_a_bad_line_is_rejected_alone_with_its_number(look, line, reason, at):
    at = max(at, 3) if "by hand" in line else at  # Right under the header, such a row describes the columns.
    text = CLEAN.splitlines()
    text.insert(at - 1, line)

    found = look("\n".join(text) + "\n", time="time")

    assert values(found) == READINGS
    assert [reject.line for reject in found.rejects] == [at]
    assert reason in found.rejects[0].reason


def test_a_row_of_totals_is_not_data(look):
    found = look("item,count\nnail,5\nbolt,6\nTotal,11\n")

    assert column(found, "count") == [5, 6]
    assert "totals" in found.rejects[0].reason


def test_footnotes_are_not_data_and_do_not_hide_the_totals(look):
    found = look(
        "item,count,kg\nnail,5,1\nbolt,6,2\nTotal,11,3\n,,\n1 Counted on the last day.,,\nSource: us,,\n"
    )

    assert (column(found, "item"), [reject.line for reject in found.rejects]) == (["nail", "bolt"], [4, 6, 7])


@pytest.mark.parametrize(
    ("header", "cells"), [("time,count,level", "4,0.5"), ("time,volts,level,count", "12,0.5,4")]
)
def test_rows_under_a_changed_header_go_by_its_names(look, header, cells):
    later = "".join(f"2026-03-15 1{hour}:00,{cells}\n" for hour in range(6))

    found = look(f"{CLEAN}{header}\n{later}", time="time")

    assert (column(found, "level")[2:], found.rejected) == ([-3.5] + [0.5] * 6, 0)
    assert column(found, "count")[2:] == [9] + [4] * 6


def test_a_later_preamble_gives_the_zone_of_the_rows_under_it(look):
    parts = (f"# Time zone: {zone}\n{CLEAN}" for zone in ("UTC", "UTC-03:00"))

    assert column(look("".join(parts), time="time"), "time")[::3] == [
        "2026-03-14T10:00:00Z",
        "2026-03-14T13:00:00Z",
    ]


def test_a_blank_in_aligned_text_is_an_empty_cell(look):
    lines = ["n  level  flow  temp", *["1   1.25  30.5  12.5"] * 3, "2   1.50        12.0", "3   1.75  31.0"]

    found = look("\n".join(lines) + "\n")

    assert (values(found)[-1], [reject.line for reject in found.rejects]) == ([2, 1.5, None, 12.0], [6])


def test_am_and_pm_stay_with_their_clock_among_spaces(look):
    text = "Date Time a b\n03/14/2026 11:00:00 AM 1.5 7\n03/14/2026 01:00:00 PM 2.5 8\n"

    assert values(look(text, time=["Date", "Time"]))[1] == ["2026-03-14T13:00:00Z", 2.5, 8]


def test_a_header_with_too_few_names_is_refused(look):
    with pytest.raises(PipedeckError, match="Line 1 names 3 columns, but the rows have 4"):
        look(CLEAN.replace(".", ","))


def test_settings_override_what_is_found(look):
    text = "x:y\n1:2\n3:4\n5:6\n"

    assert values(look(text, delimiter=":", header_line=2, last_line=3)) == [[3, 4]]
    assert names(look(text, delimiter=":", header_line=0)) == ["column_1", "column_2"]


def test_code_pages(look):
    assert names(look("Höhe;°C;€\n1;2;3\n".encode("cp1252"))) == ["Höhe", "°C", "€"]
    assert names(look("Čas;Průtok\n1;2\n".encode("cp1250"), encoding="cp1250")) == ["Čas", "Průtok"]
    with pytest.raises(PipedeckError, match="cannot be decoded"):
        look("Höhe\n1\n".encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "encoding", "zone"),
    [
        ("Уровень", "cp1251", "Europe/Moscow"),
        ("Στάθμη", "cp1253", "Europe/Athens"),
        ("Průtok", "cp1250", "Europe/Prague"),
        ("Przepływ", "cp1250", "Europe/Warsaw"),
        ("Sıcaklık", "cp1254", "Europe/Istanbul"),
        ("温度", "cp932", "Asia/Tokyo"),
        ("温度", "gbk", "Asia/Shanghai"),
        ("Füllstand °C", "cp1252", "Europe/Berlin"),
        ("T °C", "cp1252", "UTC"),
    ],
)
def test_a_code_page_is_found_with_the_help_of_the_workspace_zone(look, workspace, name, encoding, zone):
    set_zone(workspace, zone)

    assert names(look(f"id;{name}\n1;2\n".encode(encoding))) == ["id", name]


@pytest.mark.parametrize(
    ("setting", "stated", "name"),
    [(None, "ISO-8859-2", "č"), ("cp1252", "ISO-8859-2", "è"), (None, "junk", "è")],
)
def test_a_charset_that_came_with_the_content_yields_only_to_the_setting(setting, stated, name):
    content = io.BytesIO(b"id,caff\xe8\n1,2\n")

    with open_document(content, "a", ReaderSettings(encoding=setting), encoding=stated) as document:
        assert next(document.read()).data.column_names == ["id", f"caff{name}"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_outranks_the_setting_meant_for_other_files(look, encoding):
    assert names(look("Čas;Průtok\n1;2\n".encode(encoding), encoding="cp1250")) == ["Čas", "Průtok"]


def test_western_words_need_no_encoding(look):
    words = (
        "Größe äöüß Precipitação Þórshöfn Jyväskylä où Città Œuf cœur Søndeå Nm³h µg/m³ ±½° “Niño” –––– nº"
        " ‰VSMOW ft³s µS/cm Èze «IRMÃ» dýrasýning Blåbær Växjö päivämäärä"
    )

    assert column(look("\n".join(["word", *words.split()]).encode("cp1252")), "word") == words.split()


@pytest.mark.parametrize("table", ["item,count\nnail,5\nbolt,6\n", "depth,temp\n1,5\n2,6\n"])
def test_a_title_of_two_cells_over_two_columns_is_not_taken_for_their_names(look, table):
    with pytest.raises(PipedeckError, match=r"line 1 \(Survey, March\) or by line 2"):
        look("Survey,March\n" + table)
    assert look("Survey,March\n" + table, header_line=2).rows == look(table).rows


def test_a_word_in_the_first_row_of_two_columns_is_no_second_header(look):
    assert names(look("name,score\nAlice,absent\nBob,5\nCy,6\nDi,7\n")) == ["name", "score"]


@pytest.mark.parametrize(
    ("zone", "hour"), [("UTC 12h", 10), ("UTC 10 min", 10), ("UTC–5", 15), ("UTC+1h", 9)]
)
def test_a_number_after_utc_is_an_offset_only_if_it_is_meant_as_one(look, zone, hour):
    found = look(CLEAN.replace("time", f"time ({zone})"), time=f"time ({zone})", timezone="+03:00")

    assert values(found)[0][0] == f"2026-03-14T{hour:02}:00:00Z"


@pytest.mark.parametrize("text", [CLEAN.replace("time", "time GMT 04:00"), "Time zone: UTC 4\n" + CLEAN])
def test_an_offset_without_a_sign_needs_a_timezone(look, text):
    with pytest.raises(PipedeckError, match=r"could be \+04:00 or -04:00"):
        look(text, time="time")
    assert values(look(text, time="time", timezone="+04:00"))[0][0] == "2026-03-14T06:00:00Z"


@pytest.mark.parametrize("time", [[], "time"])
@pytest.mark.parametrize("text", [CLEAN.replace("time", "time GMT-04:00"), "UTC offset: -04:00\n" + CLEAN])
def test_a_stated_offset_applies_whether_or_not_the_column_is_the_time(look, text, time):
    assert values(look(text, time=time))[0][0] == "2026-03-14T14:00:00Z"


def test_blocks_do_not_split_a_cell_with_line_breaks(look, monkeypatch):
    monkeypatch.setattr(lines.TextFile.block, "__defaults__", (61,))
    notes = [f"line {n}\r\nand, more" if n % 3 else "plain" for n in range(40)]
    text = "id,note\r\n" + "".join(f'{n},"{note}"\r\n' for n, note in enumerate(notes)) + "x\r\n"

    found = look(text)

    assert column(found, "note") == notes
    assert found.rejects[0].line == text.count("\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a,b\n" + b"x" * (content.LONGEST_LINE + 1), "longer than 16 MB"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
        (bytes(range(256)) * 4, "a binary file"),
        (b"%PDF-1.7\n1 0 obj\n", "a binary file"),
        (b"note, and more\n" * 3100 + CLEAN.encode() + BODY.encode() * 20, "within the first 3,000 lines"),
        (CLEAN.encode("utf-16-le"), "UTF-16 text without"),
    ],
    ids=["a long line", "cut gzip", "binary", "PDF", "a long preamble", "unmarked UTF-16"],
)
def test_refusals(look, text, message):
    with pytest.raises(PipedeckError, match=message):
        look(text)


def test_a_file_that_unpacks_too_far_is_refused(look, monkeypatch):
    monkeypatch.setattr(content, "_UNPACKED_FREELY", content.MB)

    with pytest.raises(PipedeckError, match="200 times its size"):
        look(gzip.compress(b"0" * 8 * content.MB))


WORDS = st.text('abcxyzäé ,;|"\n', min_size=1, max_size=8).map(lambda text: f"w{text}".strip())
CELLS = {
    "whole": st.integers(-(10**6), 10**6),
    "decimal": st.integers(-(10**6), 10**6).map(lambda n: (2 * n + 1) / 4),
    "word": WORDS,
}


@settings(max_examples=60)
@given(st.data())
def test_random_tables_in_random_dialects_read_back(look, data):
    kinds = data.draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=5))
    rows = data.draw(
        st.lists(st.tuples(*(CELLS[kind] | st.none() for kind in kinds)), min_size=1, max_size=8)
    )
    delimiter, mark = data.draw(st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", ",,"]))
    text = io.StringIO(
        data.draw(st.sampled_from(["", "Weir 4\n\n", "# a, b\n", "Serial: 7\nSite: A\n"])), newline=""
    )
    text.seek(0, io.SEEK_END)
    writer = csv.writer(
        text,
        delimiter=delimiter,
        lineterminator=data.draw(st.sampled_from(["\n", "\r\n"])),
        quoting=data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    writer.writerow(["time", *(f"{kind}_{at}" for at, kind in enumerate(kinds))])
    for at, row in enumerate(rows):
        cells = (str(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row)
        writer.writerow([f"2026-03-14 10:0{at}:00", *cells])

    found = look(
        text.getvalue().encode(data.draw(st.sampled_from(["utf-8", "utf-16", "cp1252"]))), time="time"
    )

    assert values(found) == [[f"2026-03-14T10:0{at}:00Z", *row] for at, row in enumerate(rows)]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_rows_after_a_cell_with_line_breaks_keep_their_line_numbers(look, end):
    rows = ["time,note", f'{T1},"a, ""b""{end}{end}c"', "2026-02-30 10:00:00,d", f'{T1},"e{end}f"']

    found = look(end.join(rows) + end, time="time")

    assert column(found, "note") == [f'a, "b"{end}{end}c', f"e{end}f"]
    assert [reject.line for reject in found.rejects] == [5]


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(look):
    found = look('id,note\n1,a\n2,"b\n3,c\n4,5" disk\n5,e\n')

    assert column(found, "id") == [1, 3, 4, 5]
    assert [reject.line for reject in found.rejects] == [3]
