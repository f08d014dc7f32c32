"""Small files are parsed and typed together. That must give what each would give alone."""

import os
import random
from datetime import UTC, datetime, timedelta

import pytest

TARGET = {"use": "write_sql", "url": "sqlite:///out.db", "table": "r"}
START = datetime(2026, 3, 14, tzinfo=UTC)
PROGRAMS = [["a", "b"], ["b", "a"], ["a", "c"], ["a"]]


def write_in_order(deck, files):
    for turn, (name, text) in enumerate(files.items()):
        path = deck.write(name, text.encode())
        os.utime(path, (1_700_000_000 + turn,) * 2)


def toa5(station, columns, lines):
    heading = [
        f'"TOA5","{station}","CR6","1","OS","CPU:a","9","Min"',
        ",".join(["TIMESTAMP", *columns]),
        "TS" + ",V" * len(columns),
        ",Avg" * len(columns),
    ]
    return "\r\n".join([*heading, *lines])


@pytest.mark.parametrize("seed", range(4))
def test_each_row_keeps_its_station_columns_and_line_among_odd_files(deck, seed):
    draw, files, wanted, faulty = random.Random(seed), {}, [], []
    for number in range(40):
        station, columns, lines = f"S{number:02}", draw.choice(PROGRAMS), []
        for minute in range(draw.randrange(1, 6)):
            values = {name: draw.randrange(1000) / 4 for name in columns}
            lines.append(
                ",".join([f'"{START + timedelta(minutes=minute):%F %T}"', *map(str, values.values())])
            )
            wanted.append((station, values.get("a"), values.get("b"), values.get("c")))
            odd = draw.choice(["", "cut", "Total" + ",1" * len(columns), *[None] * 12])
            if odd is not None:
                lines.append(odd)
            if odd:
                faulty.append(f"{station}.dat:{len(lines) + 4}")
        files[f"{station}.dat"] = toa5(station, columns, lines) + draw.choice(["", "\r\n", "\r\n\r\n"])
    write_in_order(deck, files)

    run = deck.run({"use": "read_files", "path": "*.dat"}, TARGET)

    assert deck.sql("select station, a, b, c from r order by station, TIMESTAMP") == wanted
    origins = [row["origin"].rpartition("/")[2] for row in deck.rejected(run, "read_files")]
    assert sorted(origins) == sorted(faulty)


def test_the_latest_file_wins_though_another_program_lies_between(deck):
    time = '"2026-03-14 10:00:00"'
    files = {
        "1/x.dat": toa5("S", ["a"], [f"{time},1"]),
        "2/x.dat": toa5("S", ["a", "b"], [f"{time},2,5"]),
        "3/x.dat": toa5("S", ["a"], [f"{time},3"]),
    }
    write_in_order(deck, files)

    deck.run({"use": "read_files", "path": "{download}/x.dat", "series": "station"}, TARGET)

    assert deck.sql("select a, b from r") == [(3, 5)]


def test_files_with_one_header_keep_the_zones_and_units_of_their_own_preambles(deck):
    def log(station, zone, units=""):
        return f"Station: {station}\nTime zone: {zone}\ntime,level\n{units}2026-03-14 10:00,1.5\n2026-03-14 11:00,2\n"

    files = {"a.csv": log("A", "UTC+01:00"), "b.csv": log("B", "UTC-05:00"), "c.csv": log("C", "UTC", ",m\n")}
    write_in_order(deck, files)

    run = deck.run({"use": "read_files", "path": "*.csv", "time": "time", "series": "station"}, TARGET)

    firsts = deck.sql("select station, substr(min(time), 12, 5) from r group by 1")
    assert firsts == [("A", "09:00"), ("B", "15:00"), ("C", "10:00")]
    assert not deck.rejected(run, "read_files")


def test_an_edit_in_the_middle_of_a_large_file_that_has_grown_is_found_within_a_day(deck, clock):
    lines = [f"{START + timedelta(minutes=n):%F %R},{n},{'x' * 500}\n" for n in range(2200)]
    deck.write("log.csv", "time,x,note\n" + "".join(lines[:-1]))
    deck.run({"use": "read_files", "path": "log.csv", "time": "time"}, TARGET)
    lines[1000] = lines[1000].replace(",1000,", ",9000,")
    deck.write("log.csv", "time,x,note\n" + "".join(lines))
    assert deck.run().new == 1

    clock.advance(timedelta(days=1))

    assert deck.run().changed == 1
    assert deck.sql("select count(*), max(x) from r") == [(2200, 9000)]
