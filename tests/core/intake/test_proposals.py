"""What `new` makes of a file."""

import pytest

from core.errors import PipedeckError
from core.operations.authoring.files import peek, propose_pipeline
from tests.support.files import workbook, zipped

START = "2026-05-14T10:00:00+00:00"


def rows(line, count=3):
    return "".join(line.format(n=n, hour=10 + n) + "\n" for n in range(count))


@pytest.fixture
def propose(deck):
    def propose(text, name="log.txt", **settings):
        path = deck.write(name, text)
        proposal = propose_pipeline(deck.workspace, path if name == "log.txt" else path.parent, settings)
        source, target = proposal.pipeline["steps"]
        return {key: value for key, value in source.items() if key not in ("use", "path")}, target.get("mode")

    return propose


@pytest.mark.parametrize(
    ("text", "time", "interval"),
    [
        ("Year,Month,Day,stamp,x\n" + rows("2026,5,14,2026-05-14 {hour}:00,1"), "stamp", "1h"),
        ("local,at,x\n" + rows("2026-05-14 12:0{n},2026-05-14T10:0{n}Z,1"), "at", "1m"),
        ("host_time,time,x\n" + rows("2026-05-14 09:00,2026-05-14 10:0{n},1.5"), "time", "1m"),
        ("updated,time,x\n" + rows("2026-05-15 10:0{n},2026-05-14 10:0{n},1"), "time", "1m"),
        ("Date;Time;x\n" + rows("14.05.2026;{hour}.00.00;1"), ["Date", "Time"], "1h"),
        ("Time;Date;x\n" + rows("{hour}:00;14.05.2026;1"), ["Date", "Time"], "1h"),
        (
            "YY MM DD hh mm .10 .20\n" + rows("26 05 14 10 0{n} 1.5 2.5"),
            ["YY", "MM", "DD", "hh", "mm_2"],
            "1m",
        ),
        ("day,month,year,hour,x\n" + rows("14,5,2026,{hour},1"), ["day", "month", "year", "hour"], "1h"),
        ("Year,DOY,hhmm,x\n" + rows("2026,134,{hour}00,1"), ["Year", "DOY", "hhmm"], "1h"),
        ("y,m,d,minute,x\n" + rows("2026,5,14,60{n},1"), ["y", "m", "d", "minute"], "1m"),
        ("time,ms,x\n" + rows("2026-05-14 10:00:00,{n}00,1"), ["time", "ms"], "0.1s"),
        ("time,ms,x\n" + rows("2026-05-14 10:0{n}:00,2{n},1"), "time", "1m"),
        ("t,x\nhours since 2026-05-14,m\n" + rows("{hour},1.5"), "t", "1h"),
        ("Start time: 2026-05-14 10:00\nTime (s),x\n" + rows("{n},1.5"), "Time (s)", "1s"),
        ("period,x\n" + rows("2026-05-14T{hour}:00/2026-05-14T{hour}:59,1"), "period", "1h"),
        ("Data;Hora UTC;x\n" + rows("2026/05/14;{hour}00 UTC;1"), ["Data", "Hora UTC"], "1h"),
        ("Date,Hour Ending,x\n" + rows("2026-05-14,{hour},1"), ["Date", "Hour Ending"], "1h"),
        ("Datum;Zeit;x\n" + rows("14. Mai 2026;{hour}.00 Uhr;1"), ["Datum", "Zeit"], "1h"),
        ("at,Fract. Sec,x\n" + rows("2026-05-14 10:00:0{n},0.{n},1"), ["at", "Fract. Sec"], "1.1s"),
        ("AAAAMMJJHH;x\n" + rows("20260514{hour};1"), "AAAAMMJJHH", "1h"),
        (rows("AB 2026 05 14 {hour} {n}.5"), [f"column_{n}" for n in (2, 3, 4, 5)], "1h"),
        (rows("101,2026,134,{hour}00,{n}.5"), [f"column_{n}" for n in (2, 3, 4)], "1h"),
    ],
)
def test_the_time_is_chosen_by_evidence(deck, propose, text, time, interval):
    source, mode = propose(text)

    times = peek(deck.workspace, deck.folder / "log.txt", source).times

    assert (source["time"], mode, times.first.isoformat(), times.interval) == (time, None, START, interval)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Date,Time,x\n" + rows("14.05.2026,{hour}:00 dop.,1"), "is not a time"),
        ("Datum;Zeit;x\n" + rows("14. kvetna 2026;{hour}:00;1"), "is not a time"),
        ("time,x\n" + rows("26.05.1{n} 10:00,1"), "could be 26 May 2010 or 10 May 2026"),
        ("time,x\n" + rows("4609{n}.5,1"), "spreadsheet's days"),
        (rows("2026,5,14,2{n},0.5", 5), "columns that have no names"),
    ],
)
def test_a_time_in_doubt_is_asked_for(propose, text, message):
    with pytest.raises(PipedeckError, match=message):
        propose(text)


def test_the_pattern_that_an_error_suggests_reads_joined_columns(propose):
    time = [f"column_{n}" for n in (1, 2, 3, 4)]

    assert propose(rows("2026,5,14,2{n},0.5", 5), time=time, time_format="%Y-%m-%d %H")[1] is None


def test_likely_missing_values_are_written_and_plausible_ones_are_not(propose):
    text = "time,x,y,signal\n2026-05-14 10:00,-999,ERR,-99\n" + rows("2026-05-14 11:0{n},{n},{n}.5,-9{n}")

    assert propose(text)[0]["missing"] == [-999, "ERR"]
    assert "missing" not in propose(text.replace("-999", "1").replace("ERR", "about 1.5"))[0]


@pytest.mark.parametrize(
    ("text", "mode"),
    [
        ("time,x,event\n2026-05-14 10:00,1.5,\n2026-05-14 10:00,,Stopped\n", "append"),
        ("time,x\n2026-05-14 10:00,1.5\n2026-05-14 10:00,1.5\n", None),
        ("depth,temp\n1.5,2.5\n2.5,2.0\n", "append"),
        ("item,price\nnail,2\nbolt,3\n", "replace"),
    ],
)
def test_only_a_list_is_ever_replaced(propose, text, mode):
    assert propose(text)[1] == mode


def test_the_files_of_a_folder_are_told_apart_by_their_labels(deck, propose):
    deck.write("in/a.csv", "Site: North\nSerial number: 1\ntime,x\n2026-05-14 10:00,1\n")

    source, mode = propose("Site: South\nSerial number: 2\ntime,x\n2026-05-14 10:00,2\n", "in/b.csv")

    assert (source["series"], source["carry"], mode) == ("serial_number", "station", None)


def test_the_files_of_two_nameless_loggers_are_not_merged(deck, propose):
    deck.write("in/a.csv", "time,x\n" + rows("2026-05-14 {hour}:00,{n}.5", 4))
    assert "series" not in propose("time,x\n" + rows("2026-05-14 {hour}:00,{n}.5", 6), "in/b.csv")[0]

    other = "time,x\n" + rows("2026-05-14 {hour}:07,{n}.7", 4)
    with pytest.raises(PipedeckError, match="different readings for one period"):
        propose(other, "in/b.csv")
    assert propose(other, "in/b.csv", series=[])[0]["series"] == []


def test_a_comma_that_could_be_either_mark_is_asked_about(propose):
    text = "time,x\n" + rows('2026-05-14 {hour}:00,"1,{n}25"')

    with pytest.raises(PipedeckError, match=r"could be 1025 or"):
        propose(text)
    assert propose(text, decimal=",")[0]["decimal"] == ","
    assert "decimal" not in propose(text + "2026-05-14 15:00,980\n")[0]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Time,x\n" + rows("{hour}:00,1.5"), "no whole date in Time"),
        ("time,rain\n2026-05-14 09:00,T\n" + rows("2026-05-14 {hour}:00,0.{n}"), "may mean a trace"),
        (
            workbook(Log=[["depth", "twice"], [1.5, "=A2*2"], [2.5, "=A3*2"]]),
            "Formulas have no stored results",
        ),
    ],
    ids=["time", "trace", "formulas"],
)
def test_what_is_left_empty_is_said(deck, text, note):
    notes = propose_pipeline(deck.workspace, deck.write("log.txt", text), {}).notes

    assert note in " ".join(notes)


def test_series_in_one_file_or_archive_are_told_apart(propose):
    taking_turns = "time,sensor,x\n" + rows("2026-05-14 {hour}:00,A,1\n2026-05-14 {hour}:30,B,2")
    archive = zipped({f"{n}.csv": f"time,x\n2026-05-14 10:00,{n}.5\n" for n in (1, 2)})

    assert (propose(taking_turns)[0]["series"], propose(archive)[0]["series"]) == ("sensor", "member")
