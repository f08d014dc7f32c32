import gzip
import json
import os
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from core.engine.reports import Trigger
from core.formats.text.lines import TextFile
from core.operations.authoring.files import peek
from core.operations.running.rejects import list_rejects, retry_rejects
from core.tables.window import Window
from tests.support.history import problems
from tests.support.sensors import resync

HEADER = "time,x\n"
UPSERT = {"use": "write_sql", "url": "sqlite:///out.db", "table": "r"}
APPEND = UPSERT | {"mode": "append"}
START = datetime(2026, 3, 14, tzinfo=UTC)


def source(path="log.csv*", **settings):
    return {"use": "read_files", "path": path, "time": "time", **settings}


def lines(start, stop, extra=""):
    return "".join(f"{START + timedelta(minutes=n):%F %R},{n}{extra}\n" for n in range(start, stop))


def append(path, text):
    with path.open("a", newline="") as file:
        file.write(text)


def stored(deck, column="x"):
    return [value for (value,) in deck.sql(f"select {column} from r order by time")]


def toa5(station, table, *values):
    rows = "".join(f'"2026-03-14 10:0{n}:00",{n},{value}\r\n' for n, value in enumerate(values))
    heading = f'"TOA5","{station}","CR6","1","OS","CPU:a","9","{table}"\r\n"TIMESTAMP","RECORD","x"\r\n'
    return heading + '"TS","RN",""\r\n"","","Avg"\r\n' + rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_only_what_was_added_is_read(deck, encoding):
    deck.write("log.csv", (HEADER + lines(0, 3)).encode(encoding))
    assert deck.run(source(), APPEND).new == 3
    assert deck.run().new == 0

    deck.write("log.csv", (HEADER + lines(0, 4) + "soon,9\n").encode(encoding))
    run = deck.run()

    assert stored(deck) == [0, 1, 2, 3]
    assert deck.rejected(run, "read_files")[0]["origin"].endswith("log.csv:6")


@pytest.mark.parametrize("seen_before", [False, True])
def test_an_unfinished_last_line_waits_for_its_end(deck, seen_before):
    path = deck.write("log.csv", HEADER + lines(0, 2))
    deck.run(source(), APPEND) if seen_before else deck.apply(source(), APPEND)
    append(path, "2026-03-14 10:00,12." + "7" * seen_before)
    deck.run()
    append(path, "5\n" if seen_before else "75\n")
    deck.run()

    assert stored(deck) == [0, 1, 12.75]


def log_ending_in(*cells):
    return HEADER + "\n".join(f"2026-03-14 10:{at:02},{cell}" for at, cell in enumerate(cells))


def write_now(deck, clock, content):
    path = deck.write("log.csv", content)
    os.utime(path, (clock.now().timestamp(),) * 2)
    return path


@pytest.mark.parametrize(
    "cells",
    [
        ("12.50", "12.7"),
        ("12.25", "12.41", "12"),
        ("1013.2", "10"),
        (21, 22, 23, 24, 2),
        ("OK", "OK", "O"),
        (1, 2, ""),
    ],
)
def test_a_last_value_that_is_shorter_than_those_above_waits_for_ten_minutes(deck, clock, cells):
    write_now(deck, clock, log_ending_in(*cells))
    assert deck.run(source(), APPEND).new == len(cells) - 1

    clock.advance("10m")

    assert deck.run().new == 1


@pytest.mark.parametrize("cells", [("12.5", "12."), (*["12.50"] * 10, "12.7")])
def test_a_value_that_stays_cut_is_a_reject_until_its_end_comes(deck, clock, cells):
    path = write_now(deck, clock, log_ending_in(*cells))
    deck.run(source(), APPEND)
    clock.advance("2h")
    run = deck.run()
    assert "ends within this line's last value" in deck.rejected(run, "read_files")[0]["reason"]

    append(path, "5\n")
    deck.run()

    assert stored(deck) == [*map(float, cells[:-1]), float(cells[-1] + "5")]


def test_a_last_line_that_looks_whole_waits_if_the_file_grows_while_it_is_watched(deck, clock, monkeypatch):
    path = write_now(deck, clock, log_ending_in(1, 2))
    monkeypatch.setattr(clock, "sleep", lambda _: append(path, "5"))

    deck.run(source(), APPEND)

    assert stored(deck) == [1]


@pytest.mark.parametrize("trigger", [Trigger.SCHEDULE, Trigger.MANUAL])
def test_a_file_that_is_uploaded_anew_waits_until_it_is_whole(deck, clock, trigger):
    content = HEADER + lines(0, 4, ".25")
    deck.write("log.csv", content)
    deck.run(source(), UPSERT)
    path = deck.write("log.csv", content[: content.index("2.25") + 1])
    os.utime(path, (clock.now().timestamp(),) * 2)
    deck.run(trigger=trigger)
    assert (stored(deck), problems(deck)) == ([0.25, 1.25, 2.25, 3.25], {})

    deck.write("log.csv", content + lines(4, 5))
    run = deck.run(trigger=Trigger.SCHEDULE)
    assert (run.new, run.changed) == (1, 0)


def test_a_number_in_json_may_end_in_a_line_break(deck):
    rows = [{"time": f"2026-03-14 10:0{n}", "x": x} for n, x in enumerate(["1", "2\r\n", "3.5\n"])]
    deck.write("log.json", json.dumps(rows))
    deck.run(source("log.json"), UPSERT)

    assert stored(deck) == [1, 2, 3.5]


def test_a_line_that_never_gets_its_end_is_read_once_the_file_is_quiet(deck, clock):
    path = deck.write("log.csv", HEADER + lines(0, 2))
    deck.run(source(), APPEND)
    append(path, lines(2, 3).rstrip())
    os.utime(path, (clock.now().timestamp(),) * 2)
    assert "waits for its end" in " ".join(deck.log(deck.run()))

    clock.advance("2h")

    assert deck.run().new == 1


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_file_that_lacks_its_last_line_end_loses_and_doubles_nothing(deck, end):
    path = deck.write("log.csv", HEADER + lines(0, 2).rstrip())
    assert deck.run(source(), APPEND).new == 2
    append(path, end + lines(2, 3).rstrip())
    deck.run()
    append(path, end)
    deck.run()

    assert stored(deck) == [0, 1, 2]


def test_a_line_that_was_read_without_its_end_is_read_again_if_it_grows(deck):
    path = deck.write("log.csv", HEADER + lines(0, 2).rstrip())
    deck.run(source(), UPSERT)
    append(path, "7\n")

    assert (deck.run().changed, stored(deck)) == (1, [0, 17])


@pytest.mark.parametrize("seed", range(4))
def test_a_file_that_arrives_in_any_pieces_ends_up_whole(deck, seed):
    rows = "".join(f'"2026-03-14 10:{n:02}:00";{n},25;"Süd; {n}"\r\n' for n in range(12))
    content = f"Weir 4\r\ntime;x;site\r\n{rows}".encode()
    cuts = sorted(random.Random(seed).sample(range(len(content) - len(rows.encode()), len(content)), 9))
    deck.apply(source(), UPSERT)
    for cut in [*cuts, len(content)]:
        deck.write("log.csv", content[:cut])
        assert deck.run().rejected == 0

    assert deck.sql("select x, site from r order by time") == [(n + 0.25, f"Süd; {n}") for n in range(12)]


@pytest.mark.parametrize("pattern", ["log.csv*", "log.csv", "*.csv"])
def test_a_rotated_file_is_finished_and_its_successor_begun(deck, pattern):
    path = deck.write("log.csv", HEADER + lines(0, 100))
    deck.run(source(pattern), APPEND)
    append(path.rename(deck.folder / "log.csv.1"), lines(100, 105))
    deck.write("log.csv", HEADER + lines(105, 115))

    assert (deck.run().new, deck.run().new) == (15, 0)
    assert stored(deck) == list(range(115))


def test_a_changed_program_loads_both_sets_once_and_announces_the_column(deck):
    path = deck.write("log.csv", HEADER + lines(0, 3))
    deck.run(source(), APPEND)
    append(path, lines(3, 5))
    path.rename(deck.folder / "log.csv.backup")
    deck.write("log.csv", "Time,X,volts\n" + lines(5, 7, ",12.5"))

    run = deck.run()

    assert stored(deck) == list(range(7))
    assert stored(deck, "volts") == [None] * 5 + [12.5] * 2
    assert "new column volts (number)" in deck.log(run)


def test_a_file_is_read_only_under_its_finished_name(deck):
    part = deck.write("in/a.csv.part", HEADER + lines(0, 2))
    assert deck.run(source("in"), APPEND).new == 0
    append(part, lines(2, 4))
    part.rename(part.with_suffix(""))

    assert deck.run().new == 4


def test_a_correction_in_the_middle_is_found_and_a_touch_reads_no_row(deck):
    path = deck.write("log.csv", HEADER + lines(0, 900))
    deck.run(source(), UPSERT)
    path.touch()
    assert deck.run().steps[0].rows_out == 0

    path.write_text(path.read_text().replace(",450\n", ",451\n") + lines(900, 901))
    run = deck.run()

    assert (run.new, run.changed) == (1, 1)


def test_unchanged_files_are_not_opened(deck):
    for n in range(5):
        deck.write(f"in/{n}.csv", HEADER + lines(n, n + 1))

    runs = deck.run(source("in/*.CSV"), UPSERT), deck.run()

    assert [run.steps[0].notes.get("files_read") for run in runs] == [5, None]


def test_numbers_a_missing_value_and_a_reject(deck):
    deck.write("log.csv", 'n,x\n1,20\n2,20.5\n3,"NAN"\n4,ERR\n')

    run = deck.run({"use": "read_files", "path": "log.csv"})

    assert [row["x"] for row in deck.rows(run)] == [20, 20.5, None]
    assert [row["x"] for row in deck.rejected(run, "read_files")] == ["ERR"]


def test_a_late_decimal_widens_and_codes_stay_text(deck, monkeypatch):
    monkeypatch.setattr(TextFile.block, "__defaults__", (500_000,))
    deck.write("log.csv", "x,id,land\n" + "1,007,NO\n" * 140_000 + "1.6,007,NO\n")

    deck.run({"use": "read_files", "path": "log.csv"}, {"use": "filter", "where": "x > 1"}, APPEND)

    assert deck.sql("select * from r") == [(1.6, "007", "NO")]


def test_types_and_the_order_of_dates_are_remembered(deck):
    deck.write("a.csv", "time;x;id\n13/03/2026;1.000,5;A1\n")
    deck.run(source("*.csv"), UPSERT)
    deck.write("b.csv", "ID;X;Time\n12;2.500;04/03/2026\n7;ERR;05/03/2026\n")

    run = deck.run()

    assert deck.rows(run) == [{"id": "12", "x": 2500, "time": datetime(2026, 3, 4, tzinfo=UTC)}]
    assert run.rejected == 1


def test_a_reject_is_retried_with_new_settings_and_its_files_offset(deck, workspace):
    deck.write("log.csv", "Time zone: UTC+02:00\n" + HEADER + lines(0, 2) + "2026-03-14 10:00,ERR\nstop\n")
    assert deck.run(source(), UPSERT).rejected == 2
    retry_rejects(workspace, "test", None)

    deck.run(source(missing="ERR"), UPSERT)

    assert (stored(deck)[-1], stored(deck, "time")[-1][11:16]) == (None, "08:00")
    assert list_rejects(workspace, "test", None, 10).total == 1


def clock_change(day, zone):
    instants = [datetime(2025, *day, tzinfo=UTC) + timedelta(minutes=10 * n) for n in range(-6, 18)]
    return [f"{at.astimezone(zone):%F %R},{int(at.timestamp())}\n" for at in instants]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "+01:00"])
@pytest.mark.parametrize("rows_a_run", [48, 6, 5, -48])
def test_every_reading_through_both_clock_changes_is_its_own_instant(deck, zone, rows_a_run):
    kept = ZoneInfo("Etc/GMT-1" if zone == "+01:00" else zone)
    rows = (clock_change((3, 30), kept) + clock_change((10, 26), kept))[:: 1 if rows_a_run > 0 else -1]
    path = deck.write("log.csv", HEADER)
    deck.apply(source(timezone=zone), UPSERT)
    for start in range(0, len(rows), abs(rows_a_run)):
        append(path, "".join(rows[start : start + abs(rows_a_run)]))
        deck.run()

    assert deck.sql("select count(*), sum(unixepoch(time) = x) from r") == [(48, 48)]


def test_a_named_part_of_the_path_is_the_series(deck):
    for station in ("01", "02"):
        deck.write(f"2026 [new]/{station}_Hourly.csv", HEADER + lines(0, 2))

    deck.run(source("2026 [new]/{station}_Hourly.csv*", file_column="file"), UPSERT)

    assert deck.sql("select station, count(*) from r group by 1") == [("01", 2), ("02", 2)]
    assert min(stored(deck, "file")).endswith("01_Hourly.csv")


def test_a_file_whose_name_is_not_utf8_is_read_once(deck):
    deck.write(os.fsdecode(b"caf\xe9.csv"), HEADER + lines(0, 2))

    assert deck.run(source("{site}.csv"), APPEND).new == 2
    assert "files_read" not in deck.run().steps[0].notes


def test_a_toa5_header_gives_the_time_and_the_series(deck):
    deck.write("a.dat", toa5("North", "Hourly"))
    assert deck.run({"use": "read_files", "path": "**/*.dat"}, UPSERT).new == 0
    for name, content in {
        "a": ("North", "Hourly", 1),
        "x/b": ("North", "Daily", 2),
        "x/y/c": ("7", "Daily", 3),
    }.items():
        deck.write(f"{name}.dat", toa5(*content))

    deck.run()

    found = deck.sql("select station, table_name, x from r order by x")
    assert found == [("North", "Hourly", 1), ("North", "Daily", 2), ("7", "Daily", 3)]


@pytest.mark.parametrize("in_one_run", [True, False])
def test_two_loggers_never_merge(deck, in_one_run):
    deck.write("a.csv", HEADER + lines(0, 3))
    deck.apply(source("*.csv"), UPSERT) if in_one_run else deck.run(source("*.csv"), UPSERT)
    deck.write("b.csv", HEADER + lines(1, 4, "5"))

    for _ in range(2):
        error = deck.run(status="failed").error
        assert "a.csv" in error and "b.csv" in error and "disagree about 2026-03-14 00:01" in error


def test_two_loggers_with_one_station_name_never_merge(deck):
    deck.write("a.dat", toa5("CR6", "Hourly", 1, 1))
    deck.write("b.dat", toa5("CR6", "Hourly", 2, 2))

    assert "disagree" in deck.run({"use": "read_files", "path": "*.dat"}, UPSERT, status="failed").error


def test_overlapping_downloads_of_one_logger_agree(deck):
    deck.write("a.csv", HEADER + lines(0, 4) + lines(3, 4, "5"))
    deck.write("b.csv", HEADER + lines(1, 4) + lines(3, 4, "5") + lines(4, 5))

    assert deck.run(source("*.csv"), UPSERT).new == 5


@pytest.mark.parametrize("target", [UPSERT, {"use": "write_files", "path": "out.parquet"}])
def test_a_reading_that_shares_its_time_with_a_later_one_is_kept_as_a_reject(deck, target):
    deck.write("a.csv", HEADER + lines(0, 9) + lines(3, 4) + lines(4, 5, "5"))

    run = deck.run(source("*.csv"), target)

    assert (run.new, [row["x"] for row in deck.rejected(run, target["use"])]) == (9, [4])
    assert deck.run(source("*.csv"), target | {"key": "time"}, name="told").rejected == 1


def test_one_unreadable_file_fails_the_run_but_holds_up_no_other(deck):
    deck.write("a.json", "[{")
    deck.write("b.txt", "name\nAda\n")
    deck.write("c.csv", HEADER + lines(0, 2))

    run = deck.run(source("*.*[nvt]"), APPEND, status="failed")
    deck.run(status="failed")

    assert "a.json: This is not valid JSON" in run.error and "1 more file" in run.error
    assert stored(deck) == [0, 1]


def test_a_missing_folder_fails_and_an_empty_one_does_not(deck):
    assert "There is no folder" in deck.run(source("in/*.csv"), status="failed").error
    (deck.folder / "in").mkdir()

    assert "no file matches in/*.csv" in deck.log(deck.run())


def test_a_pattern_that_never_matches_becomes_a_problem_but_an_emptied_folder_does_not(deck, clock):
    deck.write("in/a.txt", HEADER + lines(0, 2))
    deck.run(source("in/*.csv"), UPSERT)
    assert not problems(deck)
    clock.time += timedelta(days=1)
    deck.run()
    assert "no file has ever matched in/*.csv" in problems(deck)["no files"]["message"]
    path = deck.write("in/b.csv", HEADER + lines(0, 2))
    deck.run()
    path.unlink()
    for _ in range(2):
        clock.time += timedelta(days=9)
        deck.run()
    assert not problems(deck)


def test_a_rotated_file_that_cannot_be_read_is_a_problem(deck):
    deck.write("log.csv", HEADER + lines(0, 2))
    deck.run(source("log.csv"), UPSERT)
    deck.write("log.csv.1.gz", gzip.compress((HEADER + lines(0, 500)).encode())[:-200])
    deck.write("log.csv", HEADER + lines(500, 502))
    assert deck.run().new == 2
    assert "log.csv.1.gz" in problems(deck)["unread rows"]["message"]


def test_a_document_is_read_again_only_when_it_changes(deck):
    path = deck.write("a.json", '[{"time": "2026-03-14", "x": 1}]')
    deck.run(source("*.json"), APPEND)
    path = path.rename(deck.folder / "b.json")
    assert deck.run().new == 0

    path.write_text('[{"time": "2026-03-15", "x": 2}]')

    assert deck.run().new == 1


def test_a_step_that_needs_every_row_gets_them_on_each_run(deck):
    path = deck.write("log.csv", HEADER + lines(0, 3))
    deck.run(source(), {"use": "aggregate", "columns": {"rows": "count(*)"}})
    append(path, lines(3, 4))

    assert deck.rows(deck.run()) == [{"rows": 4}]


def test_a_backfill_reads_its_window_and_leaves_the_ledger_alone(deck):
    deck.write("a.csv", HEADER + lines(0, 5))
    deck.write("b.csv", HEADER + lines(5, 9))
    deck.run(source("*.csv"), UPSERT)
    deck.sql("delete from r")

    run = deck.run(trigger=Trigger.BACKFILL, window=Window(START, START + timedelta(minutes=2)))

    assert (stored(deck), run.steps[0].notes["files_read"]) == ([0, 1, 2], 1)
    assert deck.run().new == 0


def test_rows_written_in_the_pipeline_keep_their_types_and_gain_a_time(deck):
    rows = [{"at": "2026-03-14 10:00", "zip": "12345"}, {"at": "2099-01-01"}, {"at": "2026-03-15", "n": 1}]

    run = deck.run({"use": "rows", "rows": rows, "time": "at"})

    assert [list(row.values())[1:] for row in deck.rows(run)] == [["12345", None], [None, 1]]
    assert "max_future" in deck.rejected(run, "rows")[0]["reason"]


def test_a_toa5_file_has_its_time_in_peek_and_in_a_resync(deck):
    head = '"TOA5","BH01","CR800","1","os","prog","2","Hourly"\n"TIMESTAMP","Level"\n"TS","m"\n"","Avg"\n'
    path = deck.write("in/a.txt", head + '"2026-06-15 10:00:00",1.5\n"2099-01-01 00:00:00",2.5\n')
    seen = peek(deck.workspace, path, {})
    assert (seen.row_count, seen.rejected, seen.notes) == (1, 1, [])
    deck.apply({"use": "read_files", "path": "in"}, nightly_resync=True)
    assert resync(deck).new == 1
    deck.write("in/b.dat", "a,b\n1,2\n")
    assert "no time" in resync(deck, status="failed").error


def test_a_toa5_file_that_was_renamed_to_csv_still_has_its_key(deck):
    deck.write("a.csv", toa5("North", "Hourly", 1, 2))
    target = {"use": "write_sql", "url": "sqlite:///out.db", "table": "t"}
    assert deck.run({"use": "read_files", "path": "*.csv"}, target).new == 2
