"""Which column a heading fills, from one file and run to the next."""

import pytest

from store import state
from tests.support.files import look, values  # noqa: F401

FILES = {"use": "read_files", "path": "*.csv", "time": "time"}


def at(hour):
    return f"2026-01-02 {hour:02}:00"


def readings(rows):
    return [
        {name: value for name, value in row.items() if name != "time" and value is not None} for row in rows
    ]


def test_loggers_with_serial_numbers_in_their_headings_fill_one_column(deck):
    for well in (1, 2):
        deck.write(f"W{well}.csv", f'time,"Pres, kPa (LGR S/N: 2000{well})"\n{at(1)},{well}.5\n')

    rows = deck.output(FILES | {"path": "{well}.csv"})

    assert [row["Pres, kPa"] for row in rows] == [1.5, 2.5]


def test_a_known_column_keeps_its_name_when_units_are_split_or_the_logger_is_swapped(deck):
    deck.write("a.csv", f"time,Pres [kPa] (SN: 71),Temp (C)\n{at(1)},1,2\n")
    deck.run(FILES)
    deck.write("b.csv", f"time,Pres [kPa] (SN: 72),Temp (C)\n{at(2)},3,4\n")

    assert readings(deck.output(FILES | {"split_units": True})) == [{"Pres [kPa] (SN: 71)": 3, "Temp (C)": 4}]


@pytest.mark.parametrize("header", ["time,T\n,{}", "time,T ({})"])
def test_another_unit_gets_another_column_and_another_spelling_does_not(deck, header):
    deck.apply(FILES | {"split_units": True})
    found = []
    for hour, unit in enumerate(["°C", "Deg C", "°F", "degF", "°C"]):
        deck.write(f"{hour}.csv", f"{header.format(unit)}\n{at(hour)},{hour}.5\n")
        found += readings(deck.output())

    assert found == [{"T": 0.5}, {"T": 1.5}, {"T (°F)": 2.5}, {"T (°F)": 3.5}, {"T": 4.5}]
    with deck.workspace.store.read() as db:
        (remembered,) = state.by_pipeline(db, "types").values()
    assert remembered["read_files"]["T"]["unit"] == "°C"


def test_names_that_differ_only_in_case_do_not_swap(deck):
    deck.write("a.csv", f"time,t,T\n{at(1)},1,2\n")
    deck.run(FILES)
    deck.write("b.csv", f"time,T,t\n{at(2)},20,10\n")

    assert readings(deck.output()) == [{"T_2": 20, "t": 10}]


def test_a_mixed_fleet_is_remarked_on_once(deck):
    deck.apply(FILES | {"path": "{site}.csv"})
    remarks = []
    for hour in (1, 2):
        deck.write("a.csv", f"time,x\n{at(hour)},1\n")
        deck.write("b.csv", f"time,y\n{at(hour)},1\n")
        remarks.append(any("some rows lack" in line for line in deck.log(deck.run())))

    assert remarks == [True, False]


def test_a_header_that_changes_within_a_file_holds_for_the_next_runs(deck):
    def header(station, names, units):
        return f"TOA5,{station},CR6,7,os,p,1,Hourly\nTIMESTAMP,{names}\nTS,{units}\n,Smp,Smp\n"

    text = header("Dam", "x,y", "m,V") + f"{at(1)},1,2\n"
    found = []
    for added in ("", header("Weir", "y,x", "V,ft"), f"{at(2)},4,3\n", f"{at(3)},6,5\n"):
        deck.write("a.dat", text := text + added)
        found += readings(deck.output({"use": "read_files", "path": "a.dat"}))

    assert [(row["station"], row.get("x"), row.get("x (ft)"), row["y"]) for row in found] == [
        ("Dam", 1, None, 2),
        ("Weir", None, 3, 4),
        ("Weir", None, 5, 6),
    ]


@pytest.mark.parametrize(
    ("first", "later", "time", "header_line"),
    [
        ("{},1.5,2.5\n", "{},9.5,1.5,2.5\n", "column_1", 0),
        ("time,T,T\n{},1,2\n", "time,T\n{},2\n", "time", 1),
    ],
)
def test_columns_that_go_by_position_do_not_shift_unasked(deck, first, later, time, header_line):
    deck.write("a.csv", first.format(at(1)))
    deck.run(FILES | {"time": time})
    deck.write("b.csv", later.format(at(2)))

    assert "unclear which is which" in deck.run(status="failed").error
    assert deck.output(FILES | {"time": time, "header_line": header_line})


@pytest.mark.parametrize(
    ("first", "delimiter", "expected"), [("1,5", ",", 1.425), ("1,5", ";", None), ("2.000,5", ";", 1425)]
)
def test_a_point_after_decimal_commas_is_not_taken_for_thousands_unseen(deck, first, delimiter, expected):
    deck.write("a.csv", f"time;x\n{at(1)};{first}\n")
    deck.run(FILES)
    deck.write("b.csv", f"time,x\n{at(2)},1.425\n".replace(",", delimiter))

    if expected:
        assert readings(deck.output()) == [{"x": expected}]
    else:
        assert "1.425 could be 1425" in deck.run(status="failed").error


def test_the_order_of_dates_is_remembered_only_for_its_spelling(deck):
    deck.write("a.csv", "time,x\n01/14/25 01:00 PM,1\n")
    deck.run(FILES)
    deck.write("b.csv", "time,x\n02/03/25 01:00 AM,2\n")
    assert deck.output()[0]["time"].month == 2

    deck.write("c.csv", "time,x\n04/02/25 13:00,3\n")

    assert "could be 4 February 2025 or 2 April 2025" in deck.run(status="failed").error


@pytest.mark.parametrize("padding", ["", "\0" * 40], ids=["appending writer", "writer at its offset"])
def test_a_file_that_was_emptied_under_its_writer_keeps_its_columns(deck, padding):
    deck.write("a.csv", f"time,x,y\n{at(1)},1,2\n")
    deck.run(FILES)
    deck.write("a.csv", f"{padding}{at(2)},3,4\n")

    assert readings(deck.output()) == [{"x": 3, "y": 4}]
    deck.write("a.csv", f"{padding}{at(2)},3,4\n{at(4)},5,6\n")
    assert readings(deck.output()) == [{"x": 5, "y": 6}]
    deck.write("a.csv", padding + f"{at(3)},3,4,5\n")
    assert "lost its header" in deck.run(status="failed").error


def test_a_file_that_was_rotated_twice_loses_and_repeats_nothing(deck):
    def write(**hours):
        for suffix, each in hours.items():
            deck.write(
                f"log.csv{suffix[1:] and '.' + suffix[1:]}",
                "time,x\n" + "".join(f"{at(h)},{h}\n" for h in each),
            )

    write(_=[1])
    deck.run(FILES | {"path": "log.csv"})
    write(_2=[1, 2], _1=[3], _=[4])
    assert sorted(row["x"] for row in deck.output()) == [2, 3, 4]
    write(_3=[1, 2], _2=[3], _1=[4, 5], _=[6])
    assert sorted(row["x"] for row in deck.output()) == [5, 6]


@pytest.mark.parametrize(("tag", "counts"), [("deal", [2, 1]), ("item", [1, 2])])
def test_a_feed_with_one_item_has_the_columns_of_one_with_several(deck, tag, counts):
    deck.apply(
        {"use": "read_files", "path": "*.xml", "file_column": "file"}, {"use": "select", "drop": "file"}
    )
    for count in counts:
        items = f"<{tag}><title>Nail</title><price>2</price></{tag}>" * count
        deck.write(f"{count}.xml", f"<feed><title>Shop</title>{items}</feed>")

        assert deck.output() == [{"title": "Nail", "price": 2}] * count


def test_names_of_series_and_ids_that_look_like_numbers_stay_text(look):
    found = look(f"time,sensor,lot\n{at(1)},1.1,12E3\n{at(1)},1.10,120E2\n", time="time", series="sensor")

    assert [row[1:] for row in values(found)] == [["1.1", "12E3"], ["1.10", "120E2"]]


def test_numbers_among_many_markers_stay_numbers(look):
    found = look(
        "time,x\n" + "".join(f"{at(h)},{x}\n" for h, x in enumerate([0.5, *["#-1"] * 9])), time="time"
    )

    assert (found.columns[1].type, found.rejected) == ("number", 9)


@pytest.mark.parametrize(
    ("times", "rejected"),
    [
        (["2026-01-02 10:00", "1970-01-01 00:00:12", "1970-01-01 00:15"], 2),
        (["2026-01-02 10:00", "2000-01-01 00:10"], 1),
        (["2000-01-01 00:00", "2000-01-01 00:10"], 0),
        (["1969-06-01 10:10", "1970-01-01 00:10", "2026-01-02 10:00"], 0),
        (["1970-01-01", "1980-01-01", "2020-01-01"], 0),
    ],
)
def test_a_clock_that_was_never_set_is_told_from_old_readings(look, times, rejected):
    text = "time,x\n" + "".join(f"{time},1\n" for time in times)

    assert look(text, time="time").rejected == rejected
    assert look(text, time="time", earliest="1900-01-01").rejected == 0


def test_a_file_that_was_copied_aside_and_emptied_keeps_its_columns(deck):
    first = "time,x\n2026-03-14 10:00,1\n"
    deck.write("log.csv", first)
    read = {"use": "read_files", "path": "log.csv", "time": "time"}
    deck.run(read, {"use": "write_sql", "url": "sqlite:///out.db", "table": "r"})
    deck.write("log.csv.1", first + "2026-03-14 11:00,2\n")
    deck.write("log.csv", "2026-03-14 12:00,3\n2026-03-14 13:00,4\n")
    deck.run()

    assert deck.sql("select x from r") == [(1,), (2,), (3,), (4,)]
