"""Numbers such as -9999, which are no readings in one column and true ones in another."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from core.errors import PipedeckError
from core.operations.authoring.files import propose_pipeline
from tests.support.files import column, look  # noqa: F401

WRITE = {"use": "write_sql", "url": "sqlite:///out.db", "table": "r"}
READ = {"use": "read_files", "path": "log.csv", "time": "time"}


def log(*rows, header="x"):
    return f"time,{header}\n" + "".join(f"2026-03-14 10:{at:02},{row}\n" for at, row in enumerate(rows))


@pytest.mark.parametrize("fill", ["-999", "-9999.0", "9999", "-7999", "-99999", "-99.9", "9999.9", "-999.25"])
def test_a_fill_value_far_from_the_readings_is_a_reject_that_names_the_setting(look, fill):
    found = look(log(1.5, fill, -2.5), time="time")

    assert column(found, "x") == [1.5, -2.5]
    assert (
        f"x is {float(fill):g}, which may mean no reading; if so, add it to `missing`"
        in found.rejects[0].reason
    )


@pytest.mark.parametrize("cells", [(9997, 9999), (-850, -999), (-88, -99), (3, 9999, 52000), (1, 999)])
def test_a_number_within_reach_of_the_readings_is_one(look, cells):
    assert column(look(log(*cells), time="time"), "x") == list(cells)


def test_a_price_a_key_and_a_column_that_is_said_to_have_none_are_left_alone(look):
    assert not look("item,price\nnail,2\nsafe,9999\n").rejects
    assert not look(log(1, 9999), time="time", key=["time", "x"]).rejects
    assert column(look(log(1, -999), time="time", missing_in={"X": []}), "x") == [1, -999]


def test_a_parquet_file_and_a_table_with_no_time_have_them_too(look):
    content = io.BytesIO()
    pq.write_table(pa.table({"x": pa.array([1.5, -9999, float("inf")], pa.float32())}), content)

    assert look(content.getvalue()).rejected == look("depth,x\n1,2.5\n2,9999\n").rejected == 1


def test_a_later_row_is_judged_by_the_earlier_runs(deck):
    rows = ["1.5,9998", "1.6,9999", "-9999,10000"]
    deck.apply(READ, WRITE)
    for count in (1, 2, 3):
        deck.write("log.csv", log(*rows[:count], header="level,record"))
        run = deck.run()

    assert deck.sql("select level, record from r") == [(1.5, 9998), (1.6, 9999)]
    assert "level is -9999" in deck.rejected(run, "read_files")[0]["reason"]


def test_new_lists_by_column_what_may_be_true_in_another(deck):
    text = log("-9999,9999,-999,-990", "1.5,2,3,-999", header="a,b,c,d")

    source = propose_pipeline(deck.workspace, deck.write("log.csv", text), {}).pipeline["steps"][0]
    deck.run(source, WRITE)

    assert (source["missing"], source["missing_in"]) == ([-9999], {"b": [9999], "c": [-999]})
    assert deck.sql("select a, b, c, d from r") == [(None, None, None, -990), (1.5, 2, 3, -999)]


@pytest.mark.parametrize(
    ("note", "marker"),
    [("", -6999), ("Note: -1 denotes missing data\n", -1), ("No data is given as 999.\n", 999)],
)
def test_a_rare_marker_or_one_that_a_sentence_names_is_asked_about(look, note, marker):
    content = note + log(1.5, marker, -2.5)

    with pytest.raises(PipedeckError, match=f"x holds {marker}, which"):
        look(content, time="time")
    assert column(look(content, time="time", missing=marker), "x") == [1.5, None, -2.5]
    assert column(look(content, time="time", missing_in={"x": []}), "x") == [1.5, marker, -2.5]
    assert column(look(note + log(1.5, -2.5), time="time"), "x") == [1.5, -2.5]
